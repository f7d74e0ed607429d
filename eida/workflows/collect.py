"""`eida collect`."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from eida.backends.config import MotionConfirmation, RosConfig
from eida.backends.resolution import RobotLike, parse_robot, prepare_environments, resolve_robot
from eida.backends.ros import RosConnector
from eida.calibration.probes.workspace import validate_workspace
from eida.collection.live import LiveCollector
from eida.errors import EidaError, SafetyStopError, SimulatorError, reject_parameters, validate_ranges
from eida.progress import ProgressCallback, bind_progress
from eida.recordings.recording import FILE_NAME, Recording
from eida.recordings.tables import read_table
from eida.reports import recording as report
from eida.workflows.inputs import SEED_RANGE, PlatformLike, PolicyLike, describe_source, resolve_platform
from eida.workflows.navigator_factory import limit_torch_threads, load_policy
from eida.workflows.outputs import OutputDirectory, log_result, open_output, reject_output_in_shadow_mode

if TYPE_CHECKING:
    from eida.policy.exported import ExportedPolicy
    from eida.policy.policy import Policy

_SHADOW_DURATION_S = 15.0
# Steering keeps this much more clearance than the safety stop, which would end the recording.
_STEERING_MARGIN_M = 0.2
_logger = logging.getLogger(__name__)


def collect_recording(
    platform: PlatformLike,
    robot: RobotLike,
    *,
    duration_s: float,
    policy: PolicyLike | None = None,
    worker_count: int | None = None,
    seed: int = 0,
    confirm_motion: MotionConfirmation | None = None,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
) -> Recording | None:
    """Record a robot under random excitation and under a policy, in generated worlds or in its workspace.

    Args:
        platform: A `Platform`, its TOML file, or "jackal", "go2" or "b2".
        robot: A backend's name, a `RobotConfig`, a `RosConfig`, or your own `Robot` with `n == 1`, which is
            stopped afterwards and left open.
        duration_s: The robot time to record, from 6 to 360,000.
        policy: A policy, its directory or ONNX file, or "shipped". It drives for 80% of the time.
        worker_count: The number of simulators that run at once. By default one per CPU.
        seed: Seeds every random draw; the same seed gives the same result in simulation.
        confirm_motion: Called with a description of a ROS robot's topics and planned motion. The robot moves
            only if this is given and returns True. Other robots do not call it.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.

    Returns:
        The recording. In shadow mode the robot does not move, and the result is None.

    Raises:
        EidaError: If a safety check stops a ROS robot. The same call resumes from `output_directory`.
    """
    validate_ranges(
        duration_s=(duration_s, 6, 360_000), worker_count=(worker_count, 1, 256), seed=(seed, *SEED_RANGE)
    )
    platform, robot = resolve_platform(platform), parse_robot(robot)
    reject_output_in_shadow_mode(robot, output_directory, overwrite)
    if isinstance(robot, RosConfig):
        reject_parameters("on a ROS robot. It counts simulators.", worker_count=worker_count)
        validate_workspace(platform)
    loaded_policy, policy_hash = load_policy(policy, platform) if policy else (None, None)
    resolved = resolve_robot(robot, platform, "worlds", seed, confirm_motion)
    connector = resolved.target if isinstance(resolved.target, RosConnector) else None
    if connector and connector.shadow_log:
        with TemporaryDirectory(prefix="eida-") as directory:
            shadow_duration_s = min(duration_s, _SHADOW_DURATION_S)
            collector = _create_collector(connector, loaded_policy, seed, Path(directory))
            _run_collector(collector, connector, loaded_policy, shadow_duration_s, on_progress)
        _logger.info(
            "The commands are in %s. The robot got none, so there is no recording.", connector.shadow_log
        )
        return None
    if not connector:
        from eida.collection.simulated import collect_simulated_recording  # It needs torch.

        create_environment, worker_count = prepare_environments(resolved, platform, worker_count)
    settings = {
        "platform": platform.model_dump(),
        **resolved.settings,
        "minutes": round(duration_s / 60, 12),
        "policy": policy_hash,
        "seed": seed,
    }
    with (
        limit_torch_threads(),
        open_output(
            output_directory, overwrite, "collect", settings, [FILE_NAME], [resolved.interface_file]
        ) as run,
    ):
        if not run.finished:
            if connector:
                collector = _create_collector(connector, loaded_policy, seed, run.temporary_directory)
                try:
                    _run_collector(collector, connector, loaded_policy, duration_s, on_progress)
                except (SafetyStopError, SimulatorError) as error:
                    raise EidaError(
                        f"Stopped: {error} {_save_partial_recording(collector, run.directory)}"
                    ) from error
                except KeyboardInterrupt:
                    _logger.warning("Interrupted. %s", _save_partial_recording(collector, run.directory))
                    raise
                recording = collector.recording
            else:
                recording = collect_simulated_recording(
                    loaded_policy.navigator if loaded_policy else None,
                    create_environment,
                    platform,
                    duration_s,
                    seed,
                    run.temporary_directory,
                    worker_count,
                    bind_progress(on_progress, "Recording", duration_s),
                )
            assert recording
            recording.save(run.directory / FILE_NAME)
            summary = {
                "robot_time_s": recording.duration_s,
                "rows": len(recording.table),
                "groups": recording.table["group"].nunique(),
                "notes": recording.notes,
            }
            inputs = {
                "Policy": describe_source(policy) if policy else None,
                "Velocity interface": resolved.interface_file,
            }
            report.write_recording_report(run, platform, recording, summary, inputs)
            run.finalize_outputs(summary)
        log_result(run, output_directory, report.format_key_metrics, *run.read_summary().get("notes", ()))
        return read_table(run.directory / FILE_NAME)


def _create_collector(
    connector: RosConnector, policy: Policy | ExportedPolicy | None, seed: int, directory: Path
) -> LiveCollector:
    if policy is None:
        return LiveCollector(connector.platform, None, {"excitation": 1.0}, seed, directory)
    from eida.dynamics.windows import FAMILY_WEIGHTS  # It needs torch.

    return LiveCollector(connector.platform, policy.navigator(), FAMILY_WEIGHTS, seed, directory)


def _run_collector(
    collector: LiveCollector,
    connector: RosConnector,
    policy: Policy | ExportedPolicy | None,
    duration_s: float,
    on_progress: ProgressCallback | None,
) -> None:
    motion_plan = f"low speed first, then random commands for {duration_s / 60:g} min"
    sector_count = policy.recipe.task.observation.sectors if policy else 0
    with limit_torch_threads(), connector.open_robot(motion_plan, sector_count) as robot:
        collector.record_runs(
            robot,
            duration_s,
            connector.stop_distance_m + _STEERING_MARGIN_M,
            bind_progress(on_progress, "Recording", duration_s),
            not connector.shadow_log,
        )


def _save_partial_recording(collector: LiveCollector, directory: Path) -> str:
    """Save what was recorded, and return the sentence that says where it is."""
    if (recording := collector.recording) is None:
        return "Nothing was recorded."
    recording.save(path := directory / FILE_NAME)
    return f"The {recording.duration_s:.0f} s so far are in {path}, and the same command resumes from them."
