"""The phase of a gait that steps at a fixed frequency from the first non-zero command."""

import torch
from torch import Tensor

from eida.dynamics.windows import DynamicsSamples

# Only the start of each walk is searched, as a real gait's phase drifts.
_MAX_SEARCHED_PERIODS, _SPECTRUM_SIZE = 512, 16_384
_MAX_STRIDE_PERIODS = 25
_LAG_COUNT = 3
# A stride is detected if the peak power exceeds the median by this factor.
_MIN_PEAK_RATIO = 5.0


def advance_gait_counter(period_counts: Tensor, commands: Tensor) -> Tensor:
    """Return `period_counts`, (n,), after one more period under `commands`, (n, 3). A zero command resets it."""
    return (period_counts + 1) * commands.any(dim=1)


def count_gait_periods(samples: DynamicsSamples) -> Tensor:
    """Return the value of `advance_gait_counter` at the start of each row, (row_count,)."""
    rows = torch.arange(len(samples.commands))
    is_restart = ((samples.steps_left == 1) | ~samples.commands.any(dim=1)).roll(1)
    return rows - (rows * is_restart).cummax(dim=0).values


def estimate_stride_frequency(samples: DynamicsSamples) -> float | None:
    """Return strides per command period, or None if the response to a command change is not periodic.

    A stride shorter than two periods is found as its alias, which has the same phases at the command rate.
    """
    period_counts = count_gait_periods(samples)
    rows = samples.find_start_indices()
    rows = rows[period_counts[rows] < _MAX_SEARCHED_PERIODS]
    changes = torch.cat(
        [samples.commands[rows - k] - samples.commands[rows - k - 1] for k in range(_LAG_COUNT)], 1
    )
    responses = samples.increments[rows] - samples.increments[rows - 1]
    responses -= changes @ torch.linalg.lstsq(changes, responses, driver="gelsd").solution
    products = (changes[:, :, None] * responses[:, None]).flatten(1)
    products /= products.norm(dim=0).clamp(min=1e-9)
    products_by_period = torch.zeros(_SPECTRUM_SIZE, products.shape[1]).index_add_(
        0, period_counts[rows], products
    )
    power = torch.fft.fft(products_by_period, dim=0).abs().square().sum(dim=1)
    # Include the second harmonic, the step frequency, which alone could be mistaken for the stride frequency.
    frequency_bins = torch.arange(_SPECTRUM_SIZE // _MAX_STRIDE_PERIODS, _SPECTRUM_SIZE // 2)
    scores = power[frequency_bins] + power[2 * frequency_bins]
    best_bin = frequency_bins[scores.argmax()]
    return (
        float(best_bin / _SPECTRUM_SIZE)
        if power[best_bin] > _MIN_PEAK_RATIO * power[frequency_bins].median()
        else None
    )
