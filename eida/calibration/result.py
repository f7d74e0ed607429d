"""A finished calibration, from probing, from logs or from adaptation.

Driving reads its summary, so this module imports torch, pandas and scipy only on demand.
"""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, FiniteFloat

from eida.calibration.parameter_estimate import ParameterEstimate
from eida.calibration.parameters import DIRECTION_SIGNS, GAIN_NAMES, validate_twists
from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms.platform import NoiseSettings, Platform
from eida.recordings.car_like import build_car_like_error
from eida.recordings.ground_truth import is_independent_reference
from eida.safety.response_bounds import ResponseBounds
from eida.storage.files import read_json, validate_settings, write_json
from eida.storage.manifest import SUMMARY

if TYPE_CHECKING:
    from eida.calibration.posterior_io import Posterior

FILE_NAME = "calibration.safetensors"
_DEFAULT_REASON = "the commands did not excite it enough"
# The inverse searches over commands as fractions of their largest magnitudes.
_COMMAND_PENALTY = (
    0.003  # Among commands with the same response, as beyond a limit, this selects the smallest.
)
_FINITE_DIFFERENCE_STEP = 1e-3
_START_FRACTIONS = np.linspace(-0.9, 0.9, 7)


class _StoredInterval(BaseModel):
    mean: FiniteFloat
    low: FiniteFloat
    high: FiniteFloat


class _CalibrationRunSettings(BaseModel):
    platform: Platform | None = None
    robot: str | None = None
    terrain: str | None = None
    topics: dict[str, str | None] = {}


class _CalibrationSummary(BaseModel):
    """The keys of `summary.json` that are interpreted. Older summaries lack those that default to None."""

    command: Literal["calibrate", "adapt"] = "calibrate"
    settings: _CalibrationRunSettings = Field(default_factory=_CalibrationRunSettings)
    parameters: dict[str, _StoredInterval | None]
    extended_parameters: dict[str, _StoredInterval | None] = {}
    not_identified: dict[str, str] = {}
    kinematics: Literal["differential", "holonomic", "car_like"] | None = None
    ground_truth: bool | None = None
    used: dict[str, list[str]] | None = None

    def build_estimates(self, intervals: dict[str, _StoredInterval | None]) -> dict[str, ParameterEstimate]:
        return {
            name: ParameterEstimate(**interval.model_dump())
            if interval
            else ParameterEstimate(unidentified_reason=self.not_identified.get(name, _DEFAULT_REASON))
            for name, interval in intervals.items()
        }

    @property
    def has_ground_truth(self) -> bool:
        if self.ground_truth is False:
            return False
        if self.settings.robot == "ros":
            topics = self.settings.topics
            return is_independent_reference(topics.get("reference"), topics.get("odometry"))
        if self.ground_truth is None and self.used is not None:
            references, odometry = self.used.get("reference", []), self.used.get("odometry") or [""]
            return bool(references) and all(
                is_independent_reference(name, odometry[0]) for name in references
            )
        return True  # A simulated robot reports its true pose.


class Calibration:
    """One robot's velocity interface. Commands and twists are `(vx, vy, wz)` in the body frame, in m/s and rad/s.

    Attributes:
        platform: None if logs were calibrated without one.
        terrain: None unless `eida calibrate` probed the robot.
        posterior: The model behind `predict`. None if only the summary was loaded.
        summary: The content of `summary.json`.
        source: Names the calibration in errors.
        parameters: The gains, limits, dead time and time constant, and after adaptation the accelerations.
        extended_parameters: Dead zones, gains per direction and couplings, if they were estimated.
        kinematics: `differential`, `holonomic` or `car_like`. None if the data do not show it.
        has_ground_truth: Whether motion was measured independently of the wheel odometry.
    """

    def __init__(
        self,
        platform: Platform | None,
        terrain: str | None,
        posterior: Posterior | None,
        summary: Mapping[str, Any] | None = None,
        source: str | Path = "calibration",
    ) -> None:
        """Without a `summary`, the parameters are derived from `posterior`."""
        if summary is None:
            from eida.calibration.posterior_io import summarize_posterior

            summary = summarize_posterior(posterior, platform)
        stored = validate_settings(_CalibrationSummary, summary, source)
        self.platform, self.terrain = platform or stored.settings.platform, terrain or stored.settings.terrain
        self.posterior, self.summary, self.source = posterior, {**summary, "command": stored.command}, source
        self.parameters = stored.build_estimates(stored.parameters)
        self.extended_parameters = stored.build_estimates(stored.extended_parameters)
        self.kinematics, self.has_ground_truth = stored.kinematics, stored.has_ground_truth

    @staticmethod
    def load(path: str | Path, *, summary_only: bool = False) -> Calibration:
        """Read the output directory of `eida calibrate` or `eida adapt`, or its posterior file, into memory.

        With `summary_only`, torch, pandas and scipy are not needed, and there is no `posterior` to predict with.
        """
        path = Path(path)
        summary_path = (path.parent if path.is_file() else path) / SUMMARY
        summary = read_json(summary_path) if summary_path.is_file() else {}
        is_finished = summary.get("command") in ("calibrate", "adapt")
        platform = terrain = posterior = None
        if not summary_only:
            from eida.calibration.posterior_io import load_posterior

            platform, terrain, posterior = load_posterior(path, summary.get("command") == "adapt")
        if not is_finished and posterior is None:
            raise EidaError(f"{path}: no finished run of `eida calibrate` or `eida adapt` here.")
        return Calibration(platform, terrain, posterior, summary if is_finished else None, path)

    def save(self, path: str | Path) -> None:
        """Write the posterior and the summary into a directory, or only the posterior to a `.safetensors` file."""
        from eida.calibration.posterior_io import save_posterior

        save_posterior(Path(path), self.platform, self.terrain, self._get_posterior())
        if Path(path).suffix != ".safetensors":
            write_json(Path(path) / SUMMARY, self.summary)

    def predict(self, command: ArrayLike) -> Array:
        """Return the steady-state twist for `command`, (..., 3)."""
        return self._get_posterior().predict(validate_twists(command))

    def command_for(self, twist: ArrayLike) -> Array:
        """Return the command whose steady-state twist is nearest to `twist`, (..., 3).

        The command is within the platform's velocity limits, and for a log within the logged command range.
        """
        return np.apply_along_axis(self._solve_command, -1, validate_twists(twist))

    def get_estimate(self, name: str) -> ParameterEstimate:
        """Return a parameter or an extended parameter. One that was never estimated is unidentified."""
        estimates = self.parameters | self.extended_parameters
        return estimates.get(name, ParameterEstimate(unidentified_reason="it was not estimated"))

    @property
    def gains(self) -> list[ParameterEstimate]:
        """One gain per axis. Where directions differ, x has the forward gain, and y and yaw the mean of both."""
        gains = [self.get_estimate(name) for name in GAIN_NAMES]
        for axis, name in enumerate(GAIN_NAMES):
            directions = DIRECTION_SIGNS if axis else ["forward"]
            directional = np.mean([self.get_estimate(f"{name}_{side}")[:3] for side in directions], axis=0)
            if gains[axis].is_identified and np.isfinite(directional).all():
                gains[axis] = ParameterEstimate(*directional.tolist())
        return gains

    def validate_platform(self, platform: Platform | None = None) -> None:
        """Raise `EidaError` if the robot is car-like, or if it was calibrated as a platform other than `platform`."""
        if self.kinematics == "car_like":
            raise build_car_like_error(self.source)
        if platform and self.platform and self.platform.name != platform.name:
            raise EidaError(
                f"{self.source}: this calibration is of {self.platform.name}, not of {platform.name}. "
                f"Calibrate {platform.name}, or select the platform {self.platform.name}."
            )

    def compute_response_bounds(self, platform: Platform) -> ResponseBounds:
        """Return the safety layer's bounds for `platform`. A parameter that is not identified gives no bound."""
        self.validate_platform(platform)
        # Only adaptation excites acceleration limits, so only there does an unidentified one mean that there is none.
        return ResponseBounds.from_intervals(
            {
                name: estimate.interval
                for name, estimate in (self.parameters | self.extended_parameters).items()
                if estimate.is_identified or self.summary["command"] == "adapt"
            }
        )

    def _get_posterior(self) -> Posterior:
        if self.posterior is None:
            raise EidaError(
                f"{self.source}: the posterior file is missing, or was skipped with summary_only=True."
            )
        return self.posterior

    def _solve_command(self, target: Array) -> Array:
        from scipy.optimize import least_squares

        from eida.calibration.response_map import ResponseMap

        if not target.any():
            return np.zeros(3)
        max_commands = self.platform.velocity_limits if self.platform else np.full(3, np.inf)
        if isinstance(self.posterior, ResponseMap):
            max_commands = np.minimum(max_commands, self.posterior.max_commands)
        basis = np.diag(max_commands)[max_commands > 0]
        weights = (self.platform.noise if self.platform else NoiseSettings()).axis_weights

        def compute_residuals(fractions: Array) -> Array:
            return np.hstack(
                [weights * (self.predict(fractions @ basis) - target), _COMMAND_PENALTY * fractions]
            )

        def compute_jacobian(fractions: Array) -> Array:
            steps = _FINITE_DIFFERENCE_STEP * np.eye(len(basis))
            differences = compute_residuals(fractions + steps) - compute_residuals(fractions - steps)
            return differences.T / (2 * _FINITE_DIFFERENCE_STEP)

        # The gradient is zero in a dead zone and beyond a limit, so the search has several starts.
        grid = np.array(list(product(_START_FRACTIONS, repeat=len(basis))))
        starts = [*grid[np.argsort(np.square(compute_residuals(grid)).sum(axis=1))[:3]], np.zeros(len(basis))]
        fits = [least_squares(compute_residuals, start, compute_jacobian, bounds=(-1, 1)) for start in starts]
        return min(fits, key=lambda fit: fit.cost).x @ basis
