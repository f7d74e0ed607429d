"""Training recipes: the default, one for static worlds, and that of the published method."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, ValidationInfo, model_validator

from eida.errors import EidaError
from eida.navigation.observation import NO_TRACK_FEATURES, ObservationSettings
from eida.simulation.task import STATIC_TASK, Reward, Task
from eida.storage.bounds import STORED_FILE_CONTEXT, bound_length, bound_value
from eida.storage.files import Settings, read_toml

MAX_TRANSITIONS = 1_000_000_000
# An update keeps several arrays of this many floats for each network.
_MAX_ACTIVATION_COUNT = 2**25


class SacSettings(Settings):
    """The hyperparameters of soft actor-critic.

    Attributes:
        hidden: The hidden layer widths of the actor and of each critic.
        return_steps: The number of rewards in a multi-step return.
        entropy_weight: The initial entropy coefficient; constant unless `learn_entropy_weight`.
        actor_every: The number of critic updates per actor update.
        target_rate: The Polyak averaging rate of the target critics.
        average_rate: The Polyak averaging rate of the saved actor; 1 disables averaging.
        normalise_inputs: Whether the first layers learn as if their inputs were standardised. β is then fixed.
    """

    hidden: Annotated[tuple[Annotated[int, bound_value(1, 2048)], ...], bound_length(1, 8)] = (128, 128, 128)
    batch: Annotated[int, bound_value(1, 65_536)] = 256
    discount: float = Field(0.98, gt=0, lt=1)
    return_steps: Annotated[int, bound_value(1, 100)] = 4
    learning_rate: Annotated[float, bound_value(1e-8, 1)] = 1.2e-3
    entropy_weight: Annotated[float, bound_value(1e-8, 100)] = 0.05
    learn_entropy_weight: bool = False
    actor_every: Annotated[int, bound_value(1, 1000)] = 2
    target_rate: float = Field(0.01, gt=0, le=1)
    average_rate: float = Field(0.005, gt=0, le=1)
    normalise_inputs: bool = True

    @model_validator(mode="after")
    def _check_activation_count(self, info: ValidationInfo) -> Self:
        if info.context != STORED_FILE_CONTEXT and self.batch * sum(self.hidden) > _MAX_ACTIVATION_COUNT:
            raise ValueError(
                f"batch × the sum of hidden must be at most {_MAX_ACTIVATION_COUNT:,}, "
                f"not {self.batch:,} × {sum(self.hidden):,}"
            )
        return self


class Recipe(Settings):
    """All settings of a training run.

    Attributes:
        transitions: The total number of transitions.
        robots: The number of parallel environments.
        updates_per_step: The number of gradient updates after each step of all environments.
        replay_capacity: The replay buffer's size, in transitions.
        random_transitions: The number of transitions with uniformly random actions before learning starts.
        final_learning_share: The learning rate decays linearly to this fraction of its initial value.
        initial_collision_fraction: The collision penalty grows linearly from this fraction of its value, over the first
            tenth of the transitions. With all of it from the start, the policy first learns to stand still.
        initial_entropy_factor: The entropy weight falls linearly from this multiple, over the first 30% of them.
        reflect: Whether half of each batch is reflected left to right, if the robot is symmetric.
        worlds: The number of generated worlds of static clutter. Buildings and halls are added in proportion.
    """

    task: Task = Task()
    sac: SacSettings = SacSettings()
    transitions: int = Field(3_500_000, ge=1, le=MAX_TRANSITIONS)
    robots: Annotated[int, bound_value(1, 65_536)] = 256
    updates_per_step: Annotated[int, bound_value(1, 10_000)] = 4
    replay_capacity: int = Field(1_000_000, ge=1000, le=20_000_000)
    random_transitions: Annotated[int, bound_value(0, MAX_TRANSITIONS)] = 10_000
    final_learning_share: float = Field(0.1, gt=0, le=1)
    initial_collision_fraction: float = Field(0.2, ge=0, le=1)
    initial_entropy_factor: Annotated[float, bound_value(1, 1000)] = 3.0
    reflect: bool = True
    worlds: int = Field(800, ge=1, le=20_000)

    @model_validator(mode="after")
    def _check_replay_capacity(self) -> Self:
        if self.replay_capacity // self.robots <= self.sac.return_steps:
            raise ValueError(
                "replay_capacity must be more than robots × sac.return_steps: at least "
                f"{self.robots * (self.sac.return_steps + 1):,}, not {self.replay_capacity:,}"
            )
        return self


_UNLIMITED = 1000.0
PUBLISHED_RECIPE = Recipe(
    task=Task(
        observation=ObservationSettings(
            blind_sectors=0,
            range_max=30.0,
            lookaheads=(1.5,),
            whole_goal=True,
            context=False,
            trail_probes=0,
            commands=0,
            **NO_TRACK_FEATURES,
        ),
        reward=Reward(
            progress=2, rewarded_speed=_UNLIMITED, goal=10, collision=10, time=0, roughness=0, closeness=0
        ),
        top_speed=_UNLIMITED,
        reverse_speed=_UNLIMITED,
        margin=0,
        goal_radius=0.4,
        building_fraction=0,
        hall_fraction=0,
        cheap_lidar_fraction=0,
        allow_for_slowness=False,
        unguided_share=0.5,
        capped_share=0,
        episode_s=40,
        turn_backs_per_s=0,
        retry_share=0,
        residual_noise=0,
        gain_std=0,
    ),
    sac=SacSettings(
        hidden=(128, 128, 128, 128),
        batch=512,
        discount=0.99,
        # Unspecified in the publication. With 1, the fitted Jackal's lag hides the value of an action.
        return_steps=4,
        learning_rate=3e-4,
        entropy_weight=0.2,
        learn_entropy_weight=True,
        actor_every=1,
        target_rate=0.005,
        average_rate=1,
        normalise_inputs=False,
    ),
    transitions=2_000_000,
    final_learning_share=1,
    initial_collision_fraction=1,
    initial_entropy_factor=1,
    reflect=False,
)
STATIC_RECIPE = Recipe(
    task=STATIC_TASK,
    sac=SacSettings(entropy_weight=0.03, normalise_inputs=False),
    transitions=3_000_000,
    initial_collision_fraction=1,
    initial_entropy_factor=1,
    reflect=False,
)
RECIPES = {"default": Recipe(), "static": STATIC_RECIPE, "published": PUBLISHED_RECIPE}


def load_recipe(name_or_file: Path | str) -> Recipe:
    """Return a recipe by name, or read one from a TOML file of overrides to the default."""
    if name_or_file in RECIPES:
        return RECIPES[str(name_or_file)]
    if not Path(name_or_file).is_file():
        raise EidaError(f"{name_or_file}: no such recipe. Give one of {', '.join(RECIPES)}, or a TOML file.")
    return read_toml(Path(name_or_file), Recipe)
