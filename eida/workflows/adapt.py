"""`eida adapt`."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from eida.adaptation.fitting import fit_session
from eida.adaptation.session import create_adaptation_session
from eida.backends.config import MotionConfirmation
from eida.backends.resolution import RobotLike, open_robot, resolve_robot
from eida.calibration.loop import record_session
from eida.calibration.probes.workspace import validate_workspace
from eida.calibration.result import Calibration
from eida.compute.devices import open_device
from eida.dynamics import fitted
from eida.errors import EidaError, validate_ranges
from eida.evaluation import success_prediction
from eida.platforms import Platform
from eida.policy.adaptation_recipe import build_adaptation_recipe, compute_response_bounds
from eida.policy.exported import ExportedPolicy
from eida.policy.policy import Policy
from eida.policy.policy_io import POLICY_SUBDIRECTORY
from eida.progress import ProgressCallback, bind_progress
from eida.recordings.logs import read_logs
from eida.recordings.recording import FILE_NAME
from eida.reports import adaptation as report
from eida.reports.calibration import format_parameters
from eida.storage.files import read_json, write_json
from eida.storage.runs import RunDirectory
from eida.workflows.inputs import SEED_RANGE, PlatformLike, resolve_platform
from eida.workflows.outputs import OutputDirectory, RunResult, log_result, open_output
from eida.workflows.summaries.adaptation import summarize_adaptation
from eida.workflows.train import run_training

_PROBED_FILE = "probed.json"  # Marks the recording as complete, so that a rerun does not move the robot.
_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class AdaptationResult(RunResult):
    """The result of `adapt_policy`.

    Attributes:
        summary: The contents of `summary.json`.
        output_directory: Where the run's files are, or None if none were kept.
        policy: The policy that was trained for the robot.
        model: The robot's fitted dynamics, which every `dynamics` parameter accepts.
        calibration: The robot's gains, velocity limits, dead time and time constant.
        predicted_success_rate: The policy's success rate on `model`, in generated worlds like BARN's.
    """

    policy: Policy = field(repr=False)
    model: fitted.FittedModel = field(repr=False)
    calibration: Calibration = field(repr=False)
    predicted_success_rate: float


def adapt_policy(
    platform: PlatformLike,
    robot: RobotLike,
    *,
    duration_s: float = 60,
    excitation: Literal["active", "random"] = "active",
    transition_count: int | None = None,
    device: str = "cpu",
    seed: int = 0,
    confirm_motion: MotionConfirmation | None = None,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
) -> AdaptationResult:
    """Probe a robot, fit its dynamics, and train a policy for it. A resumed run does not move the robot again.

    Args:
        platform: A `Platform`, its TOML file, or "jackal", "go2" or "b2".
        robot: A backend's name, a `RobotConfig`, a `RosConfig`, or your own `Robot` with `n == 1`, which is
            stopped afterwards and left open.
        duration_s: The longest probing time, from 10 to 3600.
        excitation: "active" selects the most informative safe command sequence each time, and "random" any.
        transition_count: The number of simulated transitions to train on. By default 2.5 million.
        device: "cpu", or "cuda" for an NVIDIA GPU.
        seed: Seeds every random draw; the same seed gives the same result in simulation.
        confirm_motion: Called with a description of a ROS robot's topics and planned motion. The robot moves
            only if this is given and returns True. Other robots do not call it.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.

    Returns:
        The policy, the fitted model, and the predicted success rate.

    Raises:
        EidaError: If a safety check stops the robot, or its response is outside what the model can represent.
    """
    validate_ranges(
        duration_s=(duration_s, 10, 3600),
        transition_count=(transition_count, 1, 10**9),
        seed=(seed, *SEED_RANGE),
    )
    if excitation not in ("active", "random"):
        raise EidaError(f"`excitation` must be active or random, not {excitation!r}.")
    if getattr(robot, "shadow", False) or getattr(robot, "shadow_log", None):
        raise EidaError("`adapt_policy` has no shadow mode: it needs the robot's response.")
    platform, torch_device, is_active = (
        resolve_platform(platform),
        open_device(device),
        excitation == "active",
    )
    resolved = resolve_robot(robot, platform, "probing", seed, confirm_motion)
    validate_workspace(platform)
    settings = {
        "platform": platform.model_dump(),
        **resolved.settings,
        "seconds": duration_s,
        "active": is_active,
        "transitions": transition_count,
        "seed": seed,
    }
    outputs = [FILE_NAME, fitted.DIRECTORY_NAME, POLICY_SUBDIRECTORY]
    with open_output(
        output_directory, overwrite, "adapt", settings, outputs, [resolved.interface_file]
    ) as run:
        if not run.finished:
            if not (run.temporary_directory / _PROBED_FILE).exists():
                start_s = time.perf_counter()
                motion_plan = f"low-speed probes first, then reversals and fast changes, for {duration_s} s"
                with open_robot(resolved, platform, motion_plan) as opened:
                    rng = np.random.default_rng(seed)
                    session = create_adaptation_session(platform, rng, duration_s, opened, is_active)
                    report_progress = bind_progress(on_progress, "Probing", 1)
                    record_session(opened, session, seed, run.directory / FILE_NAME, report_progress)
                write_json(run.temporary_directory / _PROBED_FILE, {"wall_s": time.perf_counter() - start_s})
            _logger.info("Probing has finished. The robot is not needed again.")
            _fit_and_train(
                run, platform, transition_count, seed, torch_device, resolved.interface_file, on_progress
            )
        summary, directory = log_result(run, output_directory, report.format_key_metrics)
        if directory:
            _logger.info("Policy: %s", directory / POLICY_SUBDIRECTORY)
        return AdaptationResult(
            summary,
            directory,
            Policy.load(run.directory),
            fitted.load_model(run.directory),
            Calibration.load(run.directory),
            summary["predicted_success_rate"],
        )


def _fit_and_train(
    run: RunDirectory,
    platform: Platform,
    transition_count: int | None,
    seed: int,
    device: torch.device,
    interface_file: Path | None,
    on_progress: ProgressCallback | None,
) -> None:
    """Finish a run that has its recording. The fit is deterministic and takes seconds, so a rerun repeats it."""
    start_s, policy_directory = time.perf_counter(), run.directory / POLICY_SUBDIRECTORY
    try:
        recording = read_logs([run.directory / FILE_NAME])
        fit = fit_session(recording, platform, seed)
    except EidaError:
        if run.manifest.overwrite:  # Repeating the command must probe again, not resume from rejected data.
            (run.temporary_directory / _PROBED_FILE).unlink()
        raise
    parameters = fit.summarize_parameters()
    _logger.info("\n".join([format_parameters({"parameters": parameters}), *recording.notes]))
    if not (run.directory / fitted.DIRECTORY_NAME / fitted.FILE_NAME).exists():
        fitted.save_model(fit.model, run.directory / fitted.DIRECTORY_NAME)
    recipe = build_adaptation_recipe(fit.model)
    recipe = recipe.model_copy(update={"transitions": transition_count or recipe.transitions})
    wall_s = read_json(run.temporary_directory / _PROBED_FILE)["wall_s"] + time.perf_counter() - start_s
    dynamics, dynamics_hash = fitted.as_dynamics(fit.model, device), fitted.hash_dynamics(run.directory)
    with run_training(
        platform,
        dynamics,
        dynamics_hash,
        recipe,
        compute_response_bounds(fit.model),
        seed,
        {"Dynamics": "fitted by eida adapt"},
        policy_directory,
        on_progress=on_progress,
    ) as training:
        training_summary = training.read_summary()
    start_s = time.perf_counter()
    prediction = success_prediction.predict_success(
        ExportedPolicy.load(policy_directory).navigator(),
        fit.model,
        bind_progress(on_progress, "Predicting the success rate", success_prediction.PREDICTION_WORLD_COUNT),
    )
    wall_s += training_summary["wall_s"] + time.perf_counter() - start_s
    summary = summarize_adaptation(recording, fit, parameters, prediction, wall_s)
    inputs = {"Velocity interface": interface_file}
    report.write_adaptation_report(run, recording, fit, prediction, training_summary, summary, inputs)
    run.finalize_outputs(summary)
