"""95% percentile bootstrap intervals, over sessions or worlds."""

import numpy as np

from eida.geometry import Array

RESAMPLE_COUNT = 2000


def compute_mean_interval(values: Array) -> dict[str, float] | None:
    """Return `mean`, `low` and `high`, or None if `values` is empty."""
    if not len(values):
        return None
    return {"mean": float(values.mean()), **_compute_percentile_bounds(_resample_means(values))}


def compute_ratio_interval(values: Array, references: Array) -> dict[str, float]:
    """Return the `ratio` of the means, `low` and `high`. The two arrays are resampled in pairs."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = _resample_means(values) / _resample_means(references)
        return {"ratio": float(values.mean() / references.mean()), **_compute_percentile_bounds(ratios)}


def _resample_means(values: Array) -> Array:
    """Return the means of the resamples. The seed is fixed, so arrays of equal length are resampled in pairs."""
    return values[np.random.default_rng(0).integers(len(values), size=(RESAMPLE_COUNT, len(values)))].mean(
        axis=1
    )


def _compute_percentile_bounds(resampled: Array) -> dict[str, float]:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return {"low": float(low), "high": float(high)}
