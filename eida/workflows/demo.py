"""`eida demo`."""

import logging
from dataclasses import replace

from eida.progress import ProgressCallback
from eida.reports import demo as report
from eida.storage.files import read_json
from eida.storage.runs import REPORT, SUMMARY
from eida.workflows.collect import collect_recording
from eida.workflows.evaluate import EvaluationResult, evaluate_navigator
from eida.workflows.fit import fit_dynamics
from eida.workflows.outputs import OutputDirectory, open_output
from eida.workflows.train import train_policy

RECORDING_MINUTES = 3
TRANSITION_COUNT = 1_200_000
WORLDS = "generated:0:40"
_logger = logging.getLogger(__name__)


def run_demo(
    *,
    seed: int = 0,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
) -> EvaluationResult:
    """Record, fit, train and evaluate on the built-in model robot, in about 3 minutes.

    Args:
        seed: Seeds every random draw; the same seed gives the same result in simulation.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.

    Returns:
        The evaluation stage's result. Its `output_directory` is the demo's, with a subdirectory per stage.
    """
    settings = {"minutes": RECORDING_MINUTES, "transitions": TRANSITION_COUNT, "worlds": WORLDS, "seed": seed}
    with open_output(output_directory, overwrite, "demo", settings, report.STAGES) as run:
        stages = recording, dynamics, policy, evaluation = [run.directory / stage for stage in report.STAGES]
        _logger.info("1/4 Record a Jackal-sized robot with unknown gains, velocity limits and dead time.")
        collect_recording(
            "jackal",
            "model",
            duration_s=60 * RECORDING_MINUTES,
            seed=seed,
            output_directory=recording,
            on_progress=on_progress,
        )
        _logger.info("\n2/4 Fit its dynamics to the recording.")
        fit_dynamics(recording, "jackal", seed=seed, output_directory=dynamics, on_progress=on_progress)
        _logger.info("\n3/4 Train a policy on the fitted dynamics.")
        train_policy(
            "jackal",
            dynamics,
            transition_count=TRANSITION_COUNT,
            seed=seed,
            output_directory=policy,
            on_progress=on_progress,
        )
        _logger.info(
            "\n4/4 Evaluate the policy on that robot, in generated worlds that it was not trained in."
        )
        result = evaluate_navigator(
            policy,
            "model",
            worlds=WORLDS,
            trial_count=1,
            seed=seed,
            output_directory=evaluation,
            on_progress=on_progress,
        )
        if not run.finished:
            report.write_demo_report(run, [read_json(stage / SUMMARY) for stage in stages])
            run.finalize_outputs({key: result.summary[key] for key in report.RESULT_KEYS})
        _logger.info("\nAll four stages: %s", run.directory / REPORT)
        return replace(result, output_directory=None if output_directory is None else run.directory)
