"""The training loop of every fit: a one-cycle learning rate schedule that keeps the best model."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

LearningCurve = list[dict[str, float]]
_VALIDATION_INTERVAL = 100


def run_training_loop(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    update_count: int,
    compute_loss: Callable[[int], Tensor],
    compute_metrics: Callable[[], dict[str, Tensor]],
    on_progress: Callable[[float, str], None],
    criterion: str = "validation_rollout_loss",
    max_gradient_norm: float = 1.0,
) -> LearningCurve:
    """Train `model`, restore its weights with the lowest `criterion`, and return the learning curve.

    Args:
        optimiser: Its learning rate is the peak of the schedule.
        compute_loss: Returns the loss of the update with the given index.
        compute_metrics: Returns one row of the learning curve, including `criterion`.
    """
    (group,) = optimiser.param_groups
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, group["lr"], update_count, pct_start=0.1)
    curve: LearningCurve = []
    for update in range(update_count + 1):
        if update % _VALIDATION_INTERVAL == 0 or update == update_count:
            with torch.no_grad():
                row = {"update": update, **{name: float(value) for name, value in compute_metrics().items()}}
            if all(row[criterion] < earlier[criterion] for earlier in curve):
                best_state, best_error = copy.deepcopy(model.state_dict()), row[criterion]
            curve.append(row)
            on_progress(
                update,
                f"validation error {row[criterion]:.2g} (best {best_error:.2g}; the best model is kept)",
            )
        if update < update_count:
            optimiser.zero_grad()
            compute_loss(update).backward()
            nn.utils.clip_grad_norm_(group["params"], max_gradient_norm)
            optimiser.step()
            schedule.step()
    model.load_state_dict(best_state)
    return curve
