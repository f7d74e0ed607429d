"""The methods that the navigation study compares, with their seed and trial counts."""

from dataclasses import dataclass
from itertools import product

from eida.errors import EidaError
from eida.policy.recipes import PUBLISHED_RECIPE, Recipe


@dataclass(frozen=True)
class NavigationMethod:
    """A learned or classical navigator in the study.

    Attributes:
        recipe: The training recipe; None for a classical planner, which `name` selects.
        fit_recipe: The fitting recipe; None for the nominal dynamics.
        ablation_cell: Its motion, history and feedback, if it is in the ablation table.
    """

    name: str
    recipe: Recipe | None = None
    fit_recipe: str | None = None
    seed_count: int = 1
    trial_count: int = 1
    ablation_cell: tuple[str, str, str] | None = None

    @property
    def guidance_modes(self) -> tuple[bool, ...]:
        """The values of `guided` to evaluate. A classical planner always needs the global path."""
        return (True, False) if self.recipe else (True,)


_NAMED_CELLS = {("fitted", "history", "arx"): "published", ("nominal", "no-history", "command"): "nominal"}


def _build_ablation_method(motion: str, history: str, feedback: str) -> NavigationMethod:
    """Return the published recipe with these components. Two cells are also in the main comparison."""
    cell, task = (motion, history, feedback), PUBLISHED_RECIPE.task
    all_nominal = (motion, feedback) == ("nominal", "command")
    changes = {
        "observation": task.observation.model_copy(
            update={"velocities": 1} if history == "no-history" else {}
        ),
        "motion": "model" if all_nominal or motion == "fitted" else motion,
        "feedback": "model" if all_nominal or feedback == "arx" else feedback,
    }
    return NavigationMethod(
        name=_NAMED_CELLS.get(cell, "_".join(cell)),
        recipe=PUBLISHED_RECIPE.model_copy(update={"task": task.model_copy(update=changes)}),
        fit_recipe=None if all_nominal else "published",
        seed_count=3 if cell in _NAMED_CELLS else 1,
        ablation_cell=cell,
    )


_CELLS = [
    *product(("fitted", "nominal"), ("history", "no-history"), ("arx", "command")),
    ("fitted", "history", "pose"),
]
NAVIGATION_METHODS = {
    method.name: method
    for method in (
        NavigationMethod("default", Recipe(), "default", seed_count=3, trial_count=3),
        *(_build_ablation_method(*cell) for cell in _NAMED_CELLS),
        NavigationMethod("rwm-u", PUBLISHED_RECIPE, "rwm-u", seed_count=3),
        NavigationMethod("dwa"),
        NavigationMethod("eband"),
        *(_build_ablation_method(*cell) for cell in _CELLS if cell not in _NAMED_CELLS),
    )
}
COMPARED_METHODS = ("default", "published", "nominal", "rwm-u", "dwa", "eband")


def select_methods(
    names: list[str], seed_count: int | None, trial_count: int | None, transition_count: int | None
) -> list[NavigationMethod]:
    """Return the named methods, or all, in table order. A given count overrides every method's default."""
    requested = {name.lower() for name in names} or set(NAVIGATION_METHODS)
    if unknown := sorted(requested - set(NAVIGATION_METHODS)):
        raise EidaError(f"{unknown[0]}: no such method. Give any of {', '.join(NAVIGATION_METHODS)}.")
    overrides = {"transitions": transition_count} if transition_count else {}
    return [
        NavigationMethod(
            name,
            method.recipe.model_copy(update=overrides) if method.recipe else None,
            method.fit_recipe,
            seed_count if seed_count and method.recipe else method.seed_count,
            trial_count or method.trial_count,
            method.ablation_cell,
        )
        for name, method in NAVIGATION_METHODS.items()
        if name in requested
    ]
