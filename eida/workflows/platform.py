"""`eida platform new`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from eida.backends.config import RosConfig
from eida.errors import reject_parameters
from eida.platform_generator.generation import generate_platform_file
from eida.platform_generator.questions import Prompter
from eida.platforms import Platform
from eida.progress import ProgressCallback
from eida.recordings.read_options import ReadKeywords, build_read_options
from eida.storage.files import write_text
from eida.workflows.inputs import validate_output_file

_logger = logging.getLogger(__name__)


def generate_platform(
    logs: str | Path | Sequence[str | Path] | None = None,
    *,
    robot: RosConfig | None = None,
    path: str | Path | None = None,
    name: str | None = None,
    overwrite: bool = False,
    prompter: Prompter | None = None,
    on_progress: ProgressCallback | None = None,
    **overrides: Any,
) -> Platform:
    """Describe a robot from its logs, from its live topics, or from given values. No robot moves.

    Args:
        logs: Bags or tables of the robot as it drives. They give its topics, velocity limits and lidar.
        robot: A running ROS robot to read those from, in place of `logs`.
        path: A `.toml` file to write the platform to. Each value in it has a comment that names its source.
        name: The platform's name. By default the stem of `path`, or "robot".
        overwrite: Replace `path` if it exists.
        prompter: Asks for missing values, with `ask_is_round()` and `ask_value(prompt)`. Without one, a missing
            value takes its default or raises `EidaError`.
        on_progress: Called with a `ProgressUpdate` as the work advances.
        **overrides: Values that take precedence over detected ones, in SI units unless the name ends in `_deg`:
            `length` and `width`, or `diameter`; `center_x`; `max_vx`, `max_vy`, `max_wz`; `linear_acceleration`,
            `yaw_acceleration`; `rate`; `command_timeout`; `lidar_fov_deg`, `lidar_range`, `lidar_x`, `lidar_y`,
            `lidar_yaw_deg`. Also the topic and column keywords of `read_logs`.

    Returns:
        The platform.
    """
    output_file = validate_output_file(path, (".toml",), overwrite) if path else None
    read_keywords = {
        key: overrides.pop(key, None) or getattr(robot, key, None) for key in ReadKeywords.__annotations__
    }
    if not logs:
        reject_parameters("without a LOG.", columns=read_keywords["columns"] or None)
        if (reference := read_keywords["reference"]) and Path(reference).is_file():
            reject_parameters("without a LOG: a file of poses belongs to one log.", reference=reference)
    options, graph = build_read_options(on_progress=on_progress, **read_keywords), None
    if robot:
        from eida.backends.ros import build_graph_config

        graph = replace(build_graph_config(robot, options.topics), command_from_file=False)
    if name is None:
        name = output_file.stem if output_file else "robot"
    generated = generate_platform_file(
        name, overrides, logs=logs, options=options, ros_config=graph, prompter=prompter
    )
    if output_file:
        write_text(output_file, generated.toml)
    _logger.info(generated.toml)
    if assumed := [f"{prompt.option} {prompt.default:g}" for prompt in generated.assumed_prompts]:
        _logger.info("Assumed: %s.", ", ".join(assumed))
    return generated.platform
