"""`eida train`."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from eida.compute.devices import open_device
from eida.dynamics import fitted
from eida.dynamics.dynamics import Dynamics
from eida.dynamics.grey_box import CalibratedModel
from eida.errors import EidaError, validate_ranges
from eida.navigation.observation import ObservationBuilder
from eida.platforms import Platform
from eida.policy.adaptation_recipe import build_adaptation_recipe, resolve_response_bounds
from eida.policy.checkpoint import train_resumably
from eida.policy.policy import FILE_NAME, Policy
from eida.policy.recipes import Recipe, load_recipe
from eida.policy.training import Trainer
from eida.progress import ProgressCallback, bind_progress
from eida.reports import training as report
from eida.reports.tensorboard import TENSORBOARD_DIRECTORY, write_events
from eida.safety.response_bounds import ResponseBounds
from eida.simulation.training_worlds import generate_windows
from eida.storage.files import validate_settings
from eida.storage.runs import RunDirectory
from eida.workflows.inputs import SEED_RANGE, PlatformLike, describe_source, resolve_platform
from eida.workflows.outputs import OutputDirectory, RunResult, log_result, open_output
from eida.worlds.generate import WorldPurpose
from eida.worlds.map_file import MapFile, read_map_file


@dataclass(frozen=True, eq=False)
class TrainingResult(RunResult):
    """The result of `train_policy`.

    Attributes:
        summary: The contents of `summary.json`.
        output_directory: Where the run's files are, or None if none were kept.
        policy: The trained policy.
    """

    policy: Policy = field(repr=False)


def train_policy(
    platform: PlatformLike,
    dynamics: fitted.DynamicsSource | Dynamics,
    *,
    recipe: str | Path | Recipe = "default",
    transition_count: int | None = None,
    map_file: str | Path | None = None,
    device: str = "cpu",
    seed: int = 0,
    output_directory: OutputDirectory = None,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
) -> TrainingResult:
    """Train a navigation policy with SAC, in generated worlds.

    Args:
        platform: A `Platform`, its TOML file, or "jackal", "go2" or "b2".
        dynamics: How the simulated robot moves: "nominal", "randomised", a result's `model`, a `Calibration`,
            the output directory of one of those, or your own `Dynamics` on `device`. A run on your own
            `Dynamics` is never resumed, because it has no content to hash.
        recipe: "default", "static", "published", a TOML file of changes to the default, or a `Recipe`.
        transition_count: The number of simulated transitions to train on. By default the recipe's.
        map_file: A map_server YAML file. Half of the episodes in buildings then take place in that map.
        device: "cpu", or "cuda" for an NVIDIA GPU.
        seed: Seeds every random draw; the same seed gives the same result in simulation.
        output_directory: Where the report and the other files are written, and an unfinished run is resumed.
            "auto" is a directory under `runs/` that is named after the settings. By default no file is kept.
        overwrite: Replace an earlier run in `output_directory`, once this one has finished.
        on_progress: Called with a `ProgressUpdate` as the work advances.

    Returns:
        The policy, and the learning curve in `summary["curve"]`.
    """
    validate_ranges(seed=(seed, *SEED_RANGE))
    platform, torch_device = resolve_platform(platform), open_device(device)
    resolved_recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    ObservationBuilder(
        resolved_recipe.task.observation, platform, 1
    )  # Rejects more sectors than lidar beams.
    inputs = {"Dynamics": describe_source(dynamics), "Recipe": describe_source(recipe)}
    user_map = read_map_file(Path(map_file)) if map_file else None
    if user_map:
        if not resolved_recipe.task.building_fraction:
            raise EidaError("`map_file` has no effect with this recipe, whose task.building_fraction is 0.")
        generate_windows(platform, WorldPurpose.TRAINING, 1, user_map.grid)  # Rejects a map without room.
        inputs["Map"] = str(map_file)
    dynamics_hash, bounds = uuid.uuid4().hex, None
    if isinstance(dynamics, fitted.DynamicsSource):
        model = fitted.resolve_model(dynamics, platform)
        if isinstance(model, CalibratedModel) and recipe == "default":
            resolved_recipe = build_adaptation_recipe(model, resolved_recipe)
        elif isinstance(model, CalibratedModel) and recipe == "static":
            resolved_recipe = build_adaptation_recipe(model)
        dynamics_hash, bounds = fitted.hash_dynamics(dynamics), resolve_response_bounds(dynamics, model)
        dynamics = fitted.create_dynamics(model, platform, torch_device)
    if transition_count is not None:
        content = {**resolved_recipe.model_dump(), "transitions": transition_count}
        resolved_recipe = validate_settings(Recipe, content, "`transition_count`")
    with run_training(
        platform,
        dynamics,
        dynamics_hash,
        resolved_recipe,
        bounds,
        seed,
        inputs,
        output_directory,
        overwrite,
        on_progress,
        user_map,
    ) as run:
        return TrainingResult(
            *log_result(run, output_directory, report.format_key_metrics), Policy.load(run.directory)
        )


@contextmanager
def run_training(
    platform: Platform,
    dynamics: Dynamics,
    dynamics_hash: str,
    recipe: Recipe,
    bounds: ResponseBounds | None,
    seed: int,
    inputs: Mapping[str, Any],
    output_directory: OutputDirectory,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
    user_map: MapFile | None = None,
) -> Iterator[RunDirectory]:
    """Train or resume, and yield the finished run. The policy stores `bounds`, and the report names `inputs`."""
    settings = {
        "platform": platform.model_dump(),
        "dynamics": dynamics_hash,
        "recipe": recipe.model_dump(),
        "seed": seed,
        **({"map": user_map.content_hash} if user_map else {}),
    }
    with open_output(
        output_directory, overwrite, "train", settings, [FILE_NAME, TENSORBOARD_DIRECTORY]
    ) as run:
        if not run.finished:
            report_progress = bind_progress(on_progress, "Training", recipe.transitions)
            report_progress(0, "generating worlds (the first run also compiles for a few minutes)")
            trainer = Trainer(platform, dynamics, recipe, seed, user_map=user_map.grid if user_map else None)
            train_resumably(
                trainer,
                run.temporary_directory,
                report_progress,
                lambda: write_events(run.directory, "train", trainer.curve, "transitions"),
            )
            replace(trainer.policy, calibration=bounds).save(run.directory)
            summary = {**trainer.curve[-1], "curve": trainer.curve}
            report.write_training_report(run, platform, summary, inputs)
            run.finalize_outputs(summary)
        yield run
