"""The steady-state response to a command, learned from a log: gains and limits, plus a residual.

The residual is a Bayesian linear regression on families of features. Each family's prior variance is learned from
the evidence, so a linear robot or a short log gives a nearly linear map.
"""

from dataclasses import asdict, dataclass, field
from itertools import combinations, product
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from eida.calibration.dead_zones import DeadZones
from eida.calibration.offline.least_squares import LogFit, saturate_twists
from eida.calibration.parameters import validate_twists
from eida.errors import EidaError
from eida.geometry import Array
from eida.recordings.recording import TWIST
from eida.recordings.windows import LogWindows
from eida.storage.files import Settings
from eida.storage.weights import load_weights, save_weights

FILE_NAME = "response.safetensors"
# Each feature's family: coupling, a gain per sign, products of two axes, curvature, and drift while moving.
_FAMILIES = np.repeat([0, 1, 2, 3, 4], [3, 3, 3, 3, 1])
# Prior standard deviations, as fractions of an axis's peak speed.
_FEATURE_STD, _NOISE_STD = 0.05, 0.05
_GAIN_STD = 0.3
_PRIOR_FAMILY_VARIANCES = np.full(_FAMILIES.max() + 1, _FEATURE_STD**2)
_MAX_CHUNK_S = 4.0
_MOVING_FRACTION = 0.1
_MAX_EXTRAPOLATION_FACTOR = 2.0


class _ResponseMapHeader(Settings):
    pass


@dataclass(frozen=True)
class ResponseMap:
    """Twists and commands are `(vx, vy, wz)` in the body frame.

    Attributes:
        gains, max_commands: Each axis's gain and largest logged command, (3,). Both are 0 for an unidentified axis.
        limits: Of the speed and the yaw rate, (2,).
        weights: Of the features, (feature_count, 3).
        covariances: Of each axis's weights, in units of its noise variance, (3, feature_count, feature_count).
        dead_zones: They apply to a command first.
    """

    gains: Array
    max_commands: Array
    limits: Array = field(default_factory=lambda: np.full(2, np.inf))
    weights: Array = field(default_factory=lambda: np.zeros((len(_FAMILIES), 3)))
    covariances: Array = field(default_factory=lambda: _build_prior_covariances())
    dead_zones: DeadZones = field(default_factory=DeadZones)

    @staticmethod
    def from_fits(fits: list[LogFit]) -> ResponseMap:
        windows, gains, limits = fits[0].windows, np.zeros(3), np.full(2, np.inf)
        for fit in fits:
            gains[fit.axes], limits[fit.axes[0] // 2] = fit.gains, fit.limit
        dead_zones = fits[0].dead_zones
        max_commands = np.where(
            gains != 0, dead_zones.restore_magnitudes(np.abs(windows.commands).max(axis=0)), 0
        )
        linear_map = ResponseMap(gains, max_commands, limits)
        features = linear_map._compute_features(windows.commands)
        inlier_mask = np.all([fit.inlier_mask for fit in fits], axis=0)
        regressions = {}
        for fit in fits:
            filtered = fit.apply_delay_and_lag(features)
            chunks = _WindowChunks(windows, filtered[:, :3], inlier_mask)
            for index, axis in enumerate(fit.axes):
                regressions[axis] = (
                    chunks.pool_windows(filtered),
                    chunks.pool_windows(fit.residuals[:, [index]])[:, 0] / linear_map._peak_speeds[axis],
                )
        weights, covariances = np.zeros_like(linear_map.weights), _build_prior_covariances()
        for axis, (mean, covariance) in _fit_regressions(regressions).items():
            weights[:, axis], covariances[axis] = mean * linear_map._peak_speeds[axis], covariance
        return ResponseMap(gains, max_commands, limits, weights, covariances, dead_zones)

    @staticmethod
    def load(path: str | Path) -> ResponseMap:
        """Read the output directory of `eida calibrate --from-log`, or its response file."""
        path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
        if not path.is_file():
            raise EidaError(f"{path}: no response map here. Make one with `eida calibrate --from-log`.")
        arrays = load_weights(path, _ResponseMapHeader)[1]
        stored = {
            name: arrays.pop(f"dead_zone_{name}")
            for name in ("sizes", "kinds")
            if f"dead_zone_{name}" in arrays
        }
        return ResponseMap(max_commands=arrays.pop("tops"), **arrays, dead_zones=DeadZones(**stored))

    def save(self, path: Path) -> None:
        arrays = asdict(self)
        arrays["tops"] = arrays.pop("max_commands")
        dead_zones = {f"dead_zone_{name}": array for name, array in arrays.pop("dead_zones").items()}
        save_weights(
            path, _ResponseMapHeader(), arrays | dead_zones if self.dead_zones.sizes.any() else arrays
        )

    def predict(self, command: ArrayLike) -> Array:
        """Return the steady-state twist for `command`, (..., 3), which must be within twice `max_commands`."""
        commands = validate_twists(command)
        rows = commands.reshape(-1, 3)
        is_out_of_range = (np.abs(rows) > _MAX_EXTRAPOLATION_FACTOR * self.max_commands).any(axis=0)
        if is_out_of_range.any():
            axis = int(is_out_of_range.argmax())
            raise EidaError(
                f"The {TWIST[axis]} command {np.abs(rows[:, axis]).max():.3g} is outside the logged range, "
                f"±{self.max_commands[axis]:.3g}. Record larger commands, and calibrate again."
            )
        rows = self.dead_zones.compute_effective_commands(rows)
        twists = self._apply_gains_and_limits(rows) + self._compute_features(rows) @ self.weights
        return twists.reshape(commands.shape)

    def suggest_commands(self, count: int = 5) -> Array:
        """Return the commands to record next, (count, 3), from a grid over the logged range."""
        fractions = np.array(list(product((-1, -0.5, 0, 0.5, 1), repeat=3)))
        candidates = np.unique(fractions * self.max_commands + 0.0, axis=0)
        return candidates[self.select_informative_commands(candidates, count)]

    def select_informative_commands(self, candidates: Array, count: int) -> list[int]:
        """Return `count` row indices of `candidates`, chosen greedily to reduce the total predictive variance."""
        features = self._compute_features(self.dead_zones.compute_effective_commands(candidates))
        covariances, chosen = self.covariances[self.gains != 0], list[int]()
        gram_matrix = features.T @ features
        for _ in range(min(count, len(candidates))):
            cross_covariances = features @ covariances
            predictive_variances = 1 + (cross_covariances * features).sum(axis=2)
            variance_reductions = (
                ((cross_covariances @ gram_matrix) * cross_covariances).sum(axis=2) / predictive_variances
            ).sum(axis=0)
            variance_reductions[chosen] = -np.inf
            chosen.append(best := int(variance_reductions.argmax()))
            covariances = (
                covariances
                - cross_covariances[:, best, :, None]
                * cross_covariances[:, best, None]
                / predictive_variances[:, best, None, None]
            )
        return chosen

    @property
    def _peak_speeds(self) -> Array:
        """Each axis's peak speed in the log, (3,)."""
        return np.minimum(np.abs(self.gains) * self.max_commands, self.limits[[0, 0, 1]])

    def _apply_gains_and_limits(self, commands: Array) -> Array:
        twists = self.gains * commands
        speeds = np.column_stack([np.hypot(*twists.T[:2]), np.abs(twists[:, 2])])
        return saturate_twists(twists, speeds[:, [0, 0, 1]], self.limits[[0, 0, 1]])

    def _compute_features(self, commands: Array) -> Array:
        """Return the features, (command_count, feature_count). Each is within about ±1, and all are 0 at rest."""
        normalised = self._apply_gains_and_limits(commands) / np.maximum(self._peak_speeds, 1e-12)
        moving = np.minimum(np.linalg.norm(normalised, axis=1, keepdims=True) / _MOVING_FRACTION, 1)
        products = np.column_stack([first * second for first, second in combinations(normalised.T, 2)])
        # The offsets make these nearly orthogonal to the linear and constant features.
        by_sign, curved = np.abs(normalised) - moving / 2, normalised * (np.abs(normalised) - 3 / 4)
        return np.hstack([normalised, by_sign, products, curved, moving])


class _WindowChunks:
    """Groups of consecutive windows with similar commands. Their errors are correlated, so each is one sample."""

    def __init__(self, windows: LogWindows, normalised: Array, inlier_mask: Array) -> None:
        self._used_mask = inlier_mask & (np.linalg.norm(normalised, axis=1) > _MOVING_FRACTION / 2)
        starts_s, ends_s = windows.spans_s[:, self._used_mask]
        self._lengths_s, self._start_indices = ends_s - starts_s, [0]
        directions = normalised[self._used_mask] / np.linalg.norm(
            normalised[self._used_mask], axis=1, keepdims=True
        )
        for index, direction in enumerate(directions):
            first = self._start_indices[-1]
            if starts_s[index] - starts_s[first] > _MAX_CHUNK_S or direction @ directions[first] < 0.8:
                self._start_indices.append(index)

    def pool_windows(self, values: Array) -> Array:
        """Return each chunk's mean, scaled so that all have the noise variance of a full-length chunk."""
        lengths_s = np.add.reduceat(self._lengths_s, self._start_indices)
        sums = np.add.reduceat(values[self._used_mask] * self._lengths_s[:, None], self._start_indices)
        return sums / np.sqrt(lengths_s * _MAX_CHUNK_S)[:, None]


def _compute_feature_variances(axis: int, family_variances: Array) -> Array:
    variances = family_variances[_FAMILIES]
    variances[axis] = _GAIN_STD**2
    return variances


def _build_prior_covariances() -> Array:
    variances = [_compute_feature_variances(axis, _PRIOR_FAMILY_VARIANCES) for axis in range(3)]
    return np.array(variances)[:, None] * np.eye(len(_FAMILIES)) / _NOISE_STD**2


def _fit_regressions(regressions: dict[int, tuple[Array, Array]]) -> dict[int, tuple[Array, Array]]:
    """Return each axis's weights and their covariance over its noise variance, by MacKay's fixed-point iteration.

    The axes share their families' variances, and each starting value counts as one measurement.
    """
    family_variances = _PRIOR_FAMILY_VARIANCES
    noise_variances = dict.fromkeys(regressions, _NOISE_STD**2)
    posteriors = {}
    for _ in range(30):
        squared_norms, counts = _PRIOR_FAMILY_VARIANCES.copy(), np.ones(len(family_variances))
        for axis, (features, residuals) in regressions.items():
            variances = _compute_feature_variances(axis, family_variances)
            covariance = np.linalg.inv(features.T @ features + np.diag(noise_variances[axis] / variances))
            mean = covariance @ features.T @ residuals
            determinedness = 1 - noise_variances[axis] * np.diag(covariance) / variances
            noise_variances[axis] = (np.square(residuals - features @ mean).sum() + _NOISE_STD**2) / (
                len(residuals) - determinedness.sum() + 1
            )
            shrinkage_mask = np.arange(len(mean)) != axis
            squared_norms += np.bincount(_FAMILIES, shrinkage_mask * mean**2)
            counts += np.bincount(_FAMILIES, shrinkage_mask * determinedness)
            posteriors[axis] = mean, covariance
        family_variances = squared_norms / counts
    return posteriors
