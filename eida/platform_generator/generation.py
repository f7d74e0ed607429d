"""Combine detected values, overrides and prompts into a validated platform file."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from eida.errors import EidaError
from eida.platform_generator import questions
from eida.platform_generator.builder import PlatformFileBuilder, SourcedValue
from eida.platform_generator.detected_values import DetectedValues
from eida.platforms.platform import MIN_BEAMS, Footprint, PlannerSettings, Platform
from eida.recordings.read_options import LogReadOptions
from eida.ros.config import RosGraphConfig
from eida.storage.files import validate_settings

if TYPE_CHECKING:
    from eida.recordings.log_paths import LogPathsLike

_CLEARANCE_M = 0.06
# A long robot needs clearance to rotate. This is the B2's outer radius divided by its inscribed radius.
_OUTER_PER_INSCRIBED = 1.45
_FROM_SCANS = SourcedValue(None, "derived from the scans")
_UNPROMPTED_FIELDS = {"rate": "commands.rate_hz", "command_timeout": "commands.timeout_s"}


class PlatformFile(NamedTuple):
    """A generated platform, its commented TOML text, and the prompts that took their defaults unasked."""

    platform: Platform
    toml: str
    assumed_prompts: list[questions.PlatformPrompt]


def generate_platform_file(
    name: str,
    overrides: Mapping[str, float | None],
    *,
    logs: LogPathsLike | None = None,
    options: LogReadOptions | None = None,
    ros_config: RosGraphConfig | None = None,
    prompter: questions.Prompter | None = None,
) -> PlatformFile:
    """Generate a platform from `logs`, from the live robot in `ros_config`, or from neither.

    Args:
        overrides: Values that take precedence over detected ones, by `PlatformPrompt.keyword`, `rate` or
            `command_timeout`. None is ignored.
        options: How to read `logs`. Its topics are stored in the platform.
        prompter: Asks for the remaining values. Without it, a missing required value raises `EidaError`.
    """
    keywords = [*(prompt.keyword for prompt in questions.PROMPTS), *_UNPROMPTED_FIELDS]
    if unknown := sorted(overrides.keys() - keywords):
        raise EidaError(
            f"Unknown platform value(s): {', '.join(unknown)}. Valid names: {', '.join(keywords)}."
        )
    if logs and ros_config:
        raise EidaError("Give logs or --live, and not both.")
    resolver, options = questions.PromptResolver(overrides, prompter), options or LogReadOptions()
    detected = DetectedValues()
    # Imported on demand, because a drive-only install has no pandas or SciPy.
    if logs:
        from eida.platform_generator.logs import detect_log_values

        detected = detect_log_values(logs, options)
    elif ros_config:
        from eida.platform_generator.live import detect_live_values

        detected = detect_live_values(ros_config)
    builder = PlatformFileBuilder(name)
    builder.field_values = _resolve_field_values(detected, resolver)
    resolver.require_complete()
    _add_derived_fields(builder.field_values, detected)
    builder.field_values |= {
        field: SourcedValue(float(value), "given")
        for keyword, field in _UNPROMPTED_FIELDS.items()
        if (value := overrides.get(keyword)) is not None
    }
    builder.set_topics(options.topics)
    return PlatformFile(builder.build_platform(), builder.format_toml(), resolver.assumed_prompts)


def _resolve_field_values(
    detected: DetectedValues, resolver: questions.PromptResolver
) -> dict[str, SourcedValue]:
    resolve, values = resolver.resolve_value, dict(detected.field_values)
    from_scans = _FROM_SCANS if detected.scans else None
    if resolver.resolve_is_round():
        values["footprint.length"] = values["footprint.width"] = diameter = resolve(questions.DIAMETER)
        values["footprint.corner_radius"] = SourcedValue(_get_number(diameter) / 2, "half the diameter")
    else:
        values["footprint.length"], values["footprint.width"] = (
            resolve(questions.LENGTH),
            resolve(questions.WIDTH),
        )
    for field, prompt in questions.PROMPTS_BY_FIELD.items():
        values[field] = resolve(
            prompt, values.get(field, from_scans if prompt is questions.LIDAR_RANGE else None)
        )
    if (yaw := resolve(questions.LIDAR_YAW, values.get("lidar.yaw"))) is not values.get("lidar.yaw"):
        yaw_deg = _get_number(yaw)
        values["lidar.yaw"] = SourcedValue(round(math.radians(yaw_deg), 5), f"{yaw_deg:g}°, {yaw.source}")
    fov = resolve(questions.LIDAR_FOV, from_scans)
    if fov is not _FROM_SCANS and (fov_deg := _get_number(fov)) > 0:
        beam_count = max(round(2 * fov_deg), MIN_BEAMS)
        half_angle = round(math.radians(fov_deg) / 2 * (1 - 1 / beam_count), 5)
        values["lidar.beams"] = SourcedValue(beam_count, "two per degree; real beams are resampled by angle")
        values["lidar.angle_min"] = SourcedValue(-half_angle, f"{fov_deg:g}° of view, {fov.source}")
        values["lidar.angle_max"] = SourcedValue(half_angle, fov.source)
    return {"commands.rate_hz": SourcedValue(10, "the rate that training is tuned for")} | values


def _add_derived_fields(values: dict[str, SourcedValue], detected: DetectedValues) -> None:
    """Add the fields that depend on the footprint: the planner's radii and the lidar's field of view."""
    dimensions = {
        key: values[field].value for key in Footprint.model_fields if (field := f"footprint.{key}") in values
    }
    footprint = validate_settings(Footprint, dimensions, "footprint")
    for key, radius in compute_planner_settings(footprint).model_dump(exclude_unset=True).items():
        values[f"planner.{key}"] = SourcedValue(radius, "from the footprint")
    if detected.scans:
        from eida.platform_generator.field_of_view import detect_field_of_view  # It compiles a kernel.

        x, y, yaw = (_get_number(values[f"lidar.{key}"]) for key in ("x", "y", "yaw"))
        scans = [replace(scan, mount=replace(scan.mount, x=x, y=y, yaw=yaw)) for scan in detected.scans]
        origin = (
            "the log" if values["lidar.yaw"] is detected.field_values.get("lidar.yaw") else "--lidar-yaw-deg"
        )
        hint = "For this log, give --lidar-yaw-deg {yaw_deg}."
        if detected.mount_estimates:  # Only logs give any, and this import needs SciPy.
            from eida.recordings.lidar_mount import check_mount

            check_mount(scans[-1].mount, origin, detected.mount_estimates, detected.scan_topic, hint)
        for field, value in detect_field_of_view(
            scans, detected.scan_topic, footprint, detected.has_rotated
        ).items():
            if values.get(field, _FROM_SCANS) is _FROM_SCANS:
                values[field] = value


def compute_planner_settings(footprint: Footprint) -> PlannerSettings:
    """Return radii for which a path fits the robot, and clears its corners where space allows."""
    inscribed = max(footprint.width / 2 + _CLEARANCE_M, footprint.outer_radius / _OUTER_PER_INSCRIBED)
    inflation = max(inscribed + _CLEARANCE_M, footprint.outer_radius)
    return PlannerSettings(
        inscribed_radius=round(min(inscribed, 3), 3), inflation_radius=round(min(inflation, 3), 3)
    )


def _get_number(sourced: SourcedValue) -> float:
    assert isinstance(sourced.value, int | float)
    return sourced.value
