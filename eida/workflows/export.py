"""`eida export`."""

import logging
from pathlib import Path

from eida.calibration.ros_parameter_export import (
    WheelMultipliers,
    format_ros1_parameters,
    format_ros2_parameters,
)
from eida.errors import EidaError, reject_parameters
from eida.storage.files import write_text
from eida.workflows.inputs import (
    CalibrationLike,
    PolicyLike,
    load_calibration_summary,
    load_exported_policy,
    validate_output_file,
)

_logger = logging.getLogger(__name__)


def export_policy(policy: PolicyLike, path: str | Path, *, overwrite: bool = False) -> Path:
    """Write a policy as one ONNX file, which drives a robot without torch.

    Args:
        policy: A policy, the output directory of `train_policy` or `adapt_policy`, or "shipped".
        path: The file to write. It must end in `.onnx`.
        overwrite: Replace an existing file that has other contents.

    Returns:
        `path`.
    """
    exported = load_exported_policy(policy)
    exported.save(output_file := validate_output_file(path, (".onnx",), overwrite, exported.to_bytes()))
    _logger.info(
        "Wrote %s, a policy for %s. Run it with `eida drive %s`.", path, exported.platform.name, path
    )
    return output_file


def export_controller_parameters(
    calibration: CalibrationLike,
    path: str | Path,
    *,
    multipliers: tuple[float, float, float] | None = None,
    controller: str | None = None,
    ros1: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write a calibration as a YAML file of parameters for Nav2 and `diff_drive_controller`.

    Args:
        calibration: A `Calibration`, or the output directory of a calibration or of `adapt_policy`.
        path: The file to write. It must end in `.yaml` or `.yml`.
        multipliers: The left radius, right radius and wheel separation multipliers that the controller had
            during the calibration. With them, the file has corrected ones.
        controller: The controller's name, with `multipliers`. By default "diff_drive_controller".
        ros1: Write only the multipliers, for ROS 1.
        overwrite: Replace an existing file that has other contents.

    Returns:
        `path`.

    Raises:
        EidaError: If the robot is car-like, or `multipliers` is given and the calibration has no ground truth.
    """
    if multipliers and not (len(multipliers) == 3 and all(0.01 <= value <= 100 for value in multipliers)):
        raise EidaError("`multipliers` takes three numbers from 0.01 to 100. They are 1 1 1 if you set none.")
    loaded, current = (
        load_calibration_summary(calibration),
        WheelMultipliers(*multipliers) if multipliers else None,
    )
    loaded.validate_platform()
    if not current and not ros1:
        reject_parameters(
            "without `multipliers`, as no parameter of the controller is set.", controller=controller
        )
    controller = controller or "diff_drive_controller"
    if not ros1:
        text = format_ros2_parameters(loaded, current, controller)
    elif current:
        text = format_ros1_parameters(loaded, current, controller)
    else:
        raise EidaError("`ros1` needs `multipliers` LEFT RIGHT SEPARATION. They are 1 1 1 if you set none.")
    write_text(output_file := validate_output_file(path, (".yaml", ".yml"), overwrite, text.encode()), text)
    return output_file
