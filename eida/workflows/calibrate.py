"""`eida calibrate --robot`."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from eida.backends.config import MotionConfirmation, RobotConfig
from eida.backends.resolution import RobotLike, open_robot, parse_robot, resolve_robot
from eida.backends.ros import RosConnector
from eida.calibration import result
from eida.calibration.loop import record_session, run_sessions
from eida.calibration.methods import METHODS, get_calibration_method
from eida.calibration.probes import selectors
from eida.calibration.probes.command_distribution import read_commands
from eida.calibration.probes.workspace import validate_workspace
from eida.calibration.session import Session
from eida.errors import reject_parameters, validate_ranges
from eida.progress import ProgressCallback, bind_progress
from eida.recordings.recording import FILE_NAME
from eida.reports import calibration as report
from eida.storage.files import hash_files
from eida.workflows.inputs import SEED_RANGE, PlatformLike, resolve_platform
from eida.workflows.outputs import OutputDirectory, log_result, open_output, reject_output_in_shadow_mode
from eida.workflows.summaries.probing import summarize_probing

_SHADOW_DURATION_S = 10
# The methods that weight probes by a planner's commands.
_PLANNER_METHODS = [
    name
    for name, method in METHODS.items()
    if method.selector
    in (
        selectors.create_variance_reduction_selector,
        selectors.create_gauge_selector,
        selectors.create_planner_selector,
    )
]
_logger = logging.getLogger(__name__)


def calibrate_robot(
    platform: PlatformLike,
    robot: RobotLike,
    *,
    method: str = "default",
    max_duration_s: float = 240,
    planner_commands: str | Path | None = None,
    terrain: str | None = None,
    device: str = "cpu",
    seed: int = 0,
    confirm_motion: MotionConfirmation | None = None,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
) -> result.Calibration | None:
    """Probe a robot until its gains, velocity limits, dead time and time constant are identified.

    Args:
        platform: A `Platform`, its TOML file, or "jackal", "go2" or "b2".
        robot: A backend's name, a `RobotConfig`, a `RosConfig`, or your own `Robot` with `n == 1`, which is
            stopped afterwards and left open.
        method: How probes are selected: "default", "published", or another method of the calibration study.
        max_duration_s: The robot time after which probing stops without convergence, from 1 to 600.
        planner_commands: A table of your planner's commands. Accuracy in their directions is weighted most.
        terrain: "floor" or "stairs", stored with the calibration. By default the `RobotConfig`'s, or "floor".
        device: "cpu", or "cuda" for an NVIDIA GPU.
        seed: Seeds every random draw; the same seed gives the same result in simulation.
        confirm_motion: Called with a description of a ROS robot's topics and planned motion. The robot moves
            only if this is given and returns True. Other robots do not call it.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.

    Returns:
        The calibration. In shadow mode the robot does not move, and the result is None.

    Raises:
        EidaError: If a safety check stops the robot. `output_directory` keeps the recording so far.
    """
    validate_ranges(max_duration_s=(max_duration_s, 1, 600), seed=(seed, *SEED_RANGE))
    platform, robot = resolve_platform(platform), parse_robot(robot)
    reject_output_in_shadow_mode(robot, output_directory, overwrite)
    calibration_method, rng = get_calibration_method(method), np.random.default_rng(seed)
    if method not in _PLANNER_METHODS:
        reject_parameters(
            f"with `method={method!r}`. It needs one of {', '.join(_PLANNER_METHODS)}.",
            planner_commands=planner_commands,
        )
    validate_workspace(platform)
    commands = read_commands(Path(planner_commands)) if planner_commands else None
    if isinstance(robot, RobotConfig):
        robot = replace(robot, terrain=(terrain := terrain or robot.terrain))
    resolved, terrain = resolve_robot(robot, platform, "probing", seed, confirm_motion), terrain or "floor"
    shadow_log = resolved.target.shadow_log if isinstance(resolved.target, RosConnector) else None
    duration_s = min(max_duration_s, _SHADOW_DURATION_S) if shadow_log else max_duration_s
    motion_plan = f"low-speed probes first, for at most {duration_s} s"
    if shadow_log:
        with _use_device(device), open_robot(resolved, platform, motion_plan) as opened:
            session = Session(platform, calibration_method, rng, duration_s, False, commands, robot=opened)
            step_count = sum(1 for _ in run_sessions(opened, [session], seed))
        _logger.info(
            "%d commands are in %s. The robot got none, so there is no calibration.", step_count, shadow_log
        )
        return None
    settings = {
        "platform": platform.model_dump(),
        **resolved.settings,
        "terrain": terrain,
        "selector": method,
        "planner_commands": hash_files(Path(planner_commands)) if planner_commands else None,
        "max_seconds": max_duration_s,
        "seed": seed,
    }
    outputs, interface_file = [FILE_NAME, result.FILE_NAME], resolved.interface_file
    with (
        _use_device(device),
        open_output(output_directory, overwrite, "calibrate", settings, outputs, [interface_file]) as run,
    ):
        if not run.finished:
            with open_robot(resolved, platform, motion_plan) as opened:
                session = Session(platform, calibration_method, rng, duration_s, True, commands, robot=opened)
                report_progress = bind_progress(on_progress, "Calibrating", 1)
                recording = record_session(opened, session, seed, run.directory / FILE_NAME, report_progress)
            calibration = result.Calibration(platform, terrain, session.belief)
            calibration.save(run.directory / result.FILE_NAME)
            summary = summarize_probing(platform, session, recording)
            inputs = {"Velocity interface": interface_file, "Planner commands": planner_commands}
            report.write_calibration_report(run, calibration, session, recording, summary, inputs)
            run.finalize_outputs(summary)
        summary = run.read_summary()
        details = report.format_parameters(summary), *summary.get("notes", ())
        log_result(run, output_directory, report.format_key_metrics, *details)
        return result.Calibration.load(run.directory)


def _use_device(device: str) -> AbstractContextManager[None]:
    if device == "cpu":
        return nullcontext()  # Calibration on the CPU never imports torch.
    from eida.compute.devices import open_device
    from eida.compute.simd import use_rollout_device

    return use_rollout_device(open_device(device))
