"""Dynamics from little data: samples of a calibrated interface, each with a residual that decays away from the data.

No prediction is fed back as an input, so rollouts cannot diverge, and pose noise does not bias the fit.
"""

import logging
from functools import partial

import numpy as np
import torch
from torch import Tensor

from eida.calibration import parameters as layout
from eida.calibration.calibrated_model import CalibratedModel
from eida.calibration.discrete_filter import DiscreteResponse, DiscreteResponseModel, step_response_model
from eida.calibration.prior import build_published_prior
from eida.calibration.result import Calibration
from eida.compute.devices import CPU, move_to_device
from eida.dynamics.dynamics import DynamicsOutput, Past
from eida.errors import EidaError
from eida.geometry import Array, ArrayOrTensor, get_array_module, integrate_twist
from eida.platforms import Platform

LINEAR_TERM_COUNT = 15
OPERATING_POINT_LABELS = (
    "forward speed",
    "sideways speed",
    "yaw rate",
    "change in speed",
    "change in yaw rate",
)
_REST_WIDTH_FRACTION = 0.1
_VARIANT_COUNT = 128
_GAIN_RANGE, _MAX_DELAY_S, _MAX_LAG_S = (0.5, 1.6), 0.3, 0.5
_NORMAL_QUANTILE_95 = 1.645

_logger = logging.getLogger(__name__)


def compute_operating_point(response: DiscreteResponse) -> ArrayOrTensor:
    """Return the residual's inputs, (..., 5), in the order of `OPERATING_POINT_LABELS`."""
    twist_error, twist_change = (
        response.interface_mean - response.previous_body_twist,
        response.interface_mean - response.previous_interface_mean,
    )
    return get_array_module(twist_error).concatenate(
        [response.body_twist, twist_error[..., :1], twist_change[..., 2:]], axis=-1
    )


def evaluate_radial_basis(
    operating_points: ArrayOrTensor, centres: ArrayOrTensor, widths: ArrayOrTensor
) -> ArrayOrTensor:
    """Return each Gaussian radial basis function's value in [0, 1], (..., basis_count)."""
    points, centres = operating_points / widths, centres / widths
    squared = (points**2).sum(axis=-1, keepdims=True) + (centres**2).sum(axis=1) - 2 * points @ centres.T
    return get_array_module(squared).exp(-0.5 * squared.clip(max=60))


def build_residual_features(
    response: DiscreteResponse, centres: ArrayOrTensor, widths: ArrayOrTensor
) -> ArrayOrTensor:
    """Return `LINEAR_TERM_COUNT` linear features, then the radial basis functions. At rest all are zero."""
    operating_points, array_module = compute_operating_point(response), get_array_module(widths)
    moving = -array_module.expm1(
        -((operating_points / (_REST_WIDTH_FRACTION * widths)) ** 2).sum(axis=-1, keepdims=True)
    )
    mean, end, body_twist, previous_mean, previous_body_twist = response
    linear = [
        body_twist,
        body_twist - previous_body_twist,
        mean - body_twist,
        mean - previous_mean,
        end - mean,
    ]
    return array_module.concatenate(
        [*linear, moving * evaluate_radial_basis(operating_points, centres, widths)], axis=-1
    )


def compute_calibrated_outputs(response: DiscreteResponse, period_s: float) -> ArrayOrTensor:
    """Return the pose increment per second, then the twist estimate, (..., 6), without the residual."""
    parts = integrate_twist(response.body_twist, period_s) / period_s, response.interface_end
    return get_array_module(response.interface_end).concatenate(parts, axis=-1)


def build_randomised_model(platform: Platform) -> CalibratedModel:
    """Build a model for domain randomisation, with uniform gains, dead times and time constants."""
    rng = np.random.default_rng(0)
    values = dict(zip(layout.GAIN_NAMES, rng.uniform(*_GAIN_RANGE, (3, _VARIANT_COUNT)), strict=True))
    values["delay_s"] = rng.uniform(0, _MAX_DELAY_S, _VARIANT_COUNT)
    values["lag_s"] = rng.uniform(layout.MIN_LAG_S, _MAX_LAG_S, _VARIANT_COUNT)
    return _build_parametric_model(platform, values)


def convert_calibration(calibration: Calibration, platform: Platform | None = None) -> CalibratedModel:
    """Build a model whose variants sample the calibration's intervals. Variant 0 has their means.

    An unidentified gain, dead time or time constant is sampled from the platform's prior, and an unidentified
    limit is absent. `platform` defaults to the calibration's own.
    """
    calibration.validate_platform(platform)
    if not (platform := platform or calibration.platform):
        raise EidaError(f"{calibration.source}: the calibration names no platform. Pass one (--platform).")
    gains = dict(zip(layout.GAIN_NAMES, calibration.gains, strict=True))
    means = {name: round(gain.mean, 3) for name, gain in gains.items() if gain.is_identified}
    if not means or any(gain.mean <= 0 for gain in gains.values()):
        raise EidaError(
            f"{calibration.source}: dynamics need positive gains, and the identified gains are {means}. "
            "Check that the commands and the pose use the same sign convention, and calibrate again."
        )
    if (delay_s := calibration.get_estimate("delay_s").mean) > layout.MAX_DELAY_S:
        raise EidaError(
            f"{calibration.source}: delay_s is {delay_s:.2f}, and dynamics support up to {layout.MAX_DELAY_S:g}. "
            "Check the log's timestamps."
        )
    if any(
        value.is_identified for name, value in calibration.extended_parameters.items() if "dead_zone" in name
    ):
        _logger.warning(
            "%s: dynamics from a calibration omit its dead zones. `eida adapt` and `eida fit` model them.",
            calibration.source,
        )
    rng, values = np.random.default_rng(0), {}
    prior_samples = layout.in_si_units(build_published_prior(platform).sample(_VARIANT_COUNT, rng))
    prior_samples[:, 0] = np.median(prior_samples, axis=1)
    for name, prior_values in zip(layout.PARAMETER_NAMES, prior_samples, strict=True):
        mean, low, high, unidentified_reason = gains.get(name, calibration.get_estimate(name))
        if not unidentified_reason:
            # A two-piece normal distribution reproduces an asymmetric interval.
            scores = np.r_[0, rng.standard_normal(_VARIANT_COUNT - 1)] / _NORMAL_QUANTILE_95
            samples = mean + scores * np.where(scores > 0, high - mean, mean - low)
            values[name] = samples.clip(min=layout.MIN_LAG_S if name == "lag_s" else mean / 100)
        elif not name.endswith("_limit"):
            values[name] = prior_values
    return _build_parametric_model(platform, values)


def _build_parametric_model(platform: Platform, values: dict[str, Array]) -> CalibratedModel:
    """Build a model from SI `values` by name, with the platform's stated accelerations and no residual."""
    accelerations = {
        "acceleration": platform.commands.linear_acceleration,
        "yaw_acceleration": platform.commands.yaw_acceleration,
    }
    return CalibratedModel(
        platform,
        layout.encode_grey_box_parameters({**values, **accelerations}),
        centres=np.zeros((0, len(OPERATING_POINT_LABELS)), np.float32),
        widths=np.ones(len(OPERATING_POINT_LABELS), np.float32),
        weights=np.zeros((_VARIANT_COUNT, LINEAR_TERM_COUNT, 6), np.float32),
        odometry_scales=np.ones((_VARIANT_COUNT, 3), np.float32),
        output_std=np.zeros(6, np.float32),
    )


class CalibratedDynamics:
    """A `CalibratedModel` as a `Dynamics`."""

    def __init__(self, model: CalibratedModel, device: torch.device = CPU) -> None:
        self._period_s, self._device, self.variant_count = model.platform.period_s, device, len(model.weights)
        self._response_model = DiscreteResponseModel(model.parameters, self._period_s)
        self._tables = move_to_device(self._response_model.tables, device)
        axis_mask = np.isin(np.arange(3), model.platform.axes)
        on_device = partial(torch.as_tensor, dtype=torch.float32, device=device)
        self._radial_basis = on_device(model.centres), on_device(model.widths)
        self._weights = on_device(model.weights).mT.contiguous()
        self._odometry_scales = on_device(model.odometry_scales * axis_mask)
        self.increment_std = on_device(self._period_s * model.output_std[:3])
        self.twist_std = on_device(axis_mask * model.output_std[3:])
        self.reset(Past.at_rest(1, device))

    def reset(self, past: Past) -> None:
        """Reset every robot to variant 0, and replay its past commands."""
        commands = past.commands.flip(1) if past.history is None else past.history[:, :, 2]
        self.state = torch.as_tensor(
            self._response_model.create_rest_state(np.zeros(len(commands))), device=self._device
        )
        for past_commands in commands.unbind(1):
            step_response_model(self._tables, self.state, past_commands)

    def step(self, commands: Tensor) -> DynamicsOutput:
        variants, response = self.state[:, 0].long(), step_response_model(self._tables, self.state, commands)
        weighted = self._weights.index_select(0, variants).mul_(
            build_residual_features(response, *self._radial_basis)[:, None]
        )
        increment, twist = (compute_calibrated_outputs(response, self._period_s) + weighted.sum(dim=2)).chunk(
            2, dim=1
        )
        odometry_scales = self._odometry_scales.index_select(0, variants)
        return DynamicsOutput(
            self._period_s * increment, odometry_scales * twist, commands.new_zeros(len(commands))
        )
