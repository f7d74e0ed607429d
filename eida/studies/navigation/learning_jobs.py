"""Fitting and training as jobs. Each uses one thread, so that its result does not depend on the CPU count."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numba
import torch

from eida.compute.devices import CPU
from eida.dynamics.fitted import FittedModel, create_dynamics, save_model
from eida.dynamics.recipes import fit_by_recipe
from eida.dynamics.windows import split_samples
from eida.jobs.runner import JobContext
from eida.platforms import Platform
from eida.policy.checkpoint import train_resumably
from eida.policy.recipes import Recipe
from eida.policy.training import Trainer
from eida.recordings.recording import Recording
from eida.storage.files import write_json

CURVE_FILE = "curve.json"


@dataclass(frozen=True, eq=False)
class FitJob:
    recording: Recording
    platform: Platform
    recipe: str
    seed: int
    file: Path

    def __str__(self) -> str:
        return f"The {self.recipe} fit of seed {self.seed}"

    def run(self, file: Path, context: JobContext) -> None:
        torch.set_num_threads(1)
        training, validation = split_samples(self.recording, self.platform, self.seed)
        model, curve = fit_by_recipe(
            self.recipe,
            training,
            validation,
            self.platform,
            self.seed,
            lambda fraction, _: context.report_progress(fraction),
        )
        write_json(file.with_name(CURVE_FILE), {"curve": curve})
        save_model(model, file.parent)


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """Trains one policy. `model` is None for the nominal dynamics."""

    model: FittedModel | None
    platform: Platform
    recipe: Recipe
    seed: int
    file: Path
    device: torch.device = CPU

    def __str__(self) -> str:
        return f"Training {self.file.parent.name}"

    def run(self, file: Path, context: JobContext) -> None:
        torch.set_num_threads(1)
        numba.set_num_threads(1)
        dynamics = create_dynamics(self.model, self.platform, self.device)
        trainer, checkpoint_directory = (
            Trainer(self.platform, dynamics, self.recipe, self.seed),
            file.with_name("unfinished"),
        )
        train_resumably(
            trainer,
            checkpoint_directory,
            lambda transition_count, _: context.report_progress(transition_count / self.recipe.transitions),
        )
        write_json(file.with_name(CURVE_FILE), {"curve": trainer.curve})
        trainer.policy.save(file.parent)
        shutil.rmtree(checkpoint_directory)
