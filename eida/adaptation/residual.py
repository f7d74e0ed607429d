"""Fit the residual of the response model in a session, by Bayesian linear regression."""

import numpy as np
from scipy.linalg import block_diag

from eida.adaptation.resampling import ResampledSession
from eida.calibration.error_estimation import estimate_autocorrelation_time
from eida.dynamics.grey_box import (
    LINEAR_TERM_COUNT,
    CalibratedModel,
    build_residual_features,
    compute_calibrated_outputs,
    compute_operating_point,
)
from eida.geometry import Array
from eida.platforms import Platform

ODOMETRY_STD = 0.03
_RBF_PAIR_COUNT = 40
# The sign changes of a twist and of an operating point when left and right are swapped.
_TWIST_MIRROR_SIGNS, _POINT_MIRROR_SIGNS = np.array([1, -1, -1]), np.array([1, -1, -1, 1, -1])
_ASYMMETRY_FRACTION = 0.05  # Of the prior's standard deviation, for terms that break left-right symmetry.
_RBF_WIDTH = 1.0  # In standard deviations of the data.
_MIN_RBF_WIDTH = 0.1  # Of the largest twist in the data.
_LINEAR_STD = 0.3
_RBF_STDS = (0.001, 0.01, 0.03, 0.1, 0.3)  # m/s
_FOLD_COUNT, _BLOCK_S = 6, 2.0


def fit_residual(
    session: ResampledSession, parameters: Array, platform: Platform, rng: np.random.Generator
) -> tuple[CalibratedModel, Array]:
    """Return a model with a variant per column of `parameters`, and the first variant's predictions, (rows, 6).

    Each row of the predictions comes from a residual that was fitted without that row's fold.
    """
    period_s, usable, variant_count = session.period_s, session.usable_mask, parameters.shape[1]

    def build_regression(variant: int) -> tuple[Array, Array]:
        """Return one variant's features and residuals. Those of all variants may not fit in memory."""
        response = session.simulate_response(parameters[:, [variant]])
        residuals = session.outputs - compute_calibrated_outputs(response, period_s)[0]
        return build_residual_features(response, centres, widths)[0].astype(float), residuals

    map_response = session.simulate_response(parameters[:, :1])
    centres, widths = _place_radial_basis_functions(compute_operating_point(map_response)[0, usable])
    features, residuals = build_regression(0)
    folds = _CrossValidation(features, usable, period_s)
    held_out_predictions, hyperparameters = np.empty_like(session.outputs), []
    for output, unit in enumerate(np.tile(1 / platform.noise.axis_weights, 2)):
        priors = [_build_prior_factor(unit * std, _TWIST_MIRROR_SIGNS[output % 3]) for std in _RBF_STDS]
        errors = [folds.compute_held_out_residuals(residuals[:, output], prior) for prior in priors]
        best = int(np.argmin([np.square(error[usable]).sum() for error in errors]))
        held_out_predictions[:, output] = session.outputs[:, output] - errors[best]
        hyperparameters.append((priors[best], _estimate_effective_std(errors[best][usable])))
    weights = rng.standard_normal((6, variant_count, features.shape[1])).transpose(1, 2, 0)
    for variant in range(variant_count):
        features, residuals = (array[usable] for array in build_regression(variant))
        gram, moments = features.T @ features, features.T @ residuals
        for output, (prior_factor, noise_std) in enumerate(hyperparameters):
            mean, factor = _solve_posterior(gram, moments[:, output], prior_factor, noise_std)
            weights[variant, :, output] = mean + factor @ weights[variant, :, output] if variant else mean
    scales = np.vstack([np.ones(3), rng.normal(1, ODOMETRY_STD, (variant_count - 1, 3))])
    output_std = (session.outputs - held_out_predictions)[usable].std(axis=0)
    arrays = (array.astype(np.float32) for array in (centres, widths, weights, scales, output_std))
    return CalibratedModel(platform, parameters, *arrays), held_out_predictions


def _place_radial_basis_functions(operating_points: Array) -> tuple[Array, Array]:
    """Return centres from farthest-point sampling, followed by their mirror images, and the widths."""
    widths = np.maximum(
        _RBF_WIDTH * operating_points.std(axis=0), _MIN_RBF_WIDTH * np.abs(operating_points).max()
    )
    chosen, distances = [], np.linalg.norm(operating_points / widths, axis=1)
    for _ in range(_RBF_PAIR_COUNT):
        chosen.append(operating_points[distances.argmax()])
        for centre in (chosen[-1], _POINT_MIRROR_SIGNS * chosen[-1]):
            distances = np.minimum(distances, np.linalg.norm((operating_points - centre) / widths, axis=1))
    return np.vstack([chosen, _POINT_MIRROR_SIGNS * np.array(chosen)]), widths


def _build_prior_factor(rbf_std: float, sign: int) -> Array:
    """Return a square root of the weights' prior covariance, for an output that mirroring multiplies by `sign`."""
    linear = np.where(np.resize(_TWIST_MIRROR_SIGNS, LINEAR_TERM_COUNT) == sign, 1, _ASYMMETRY_FRACTION)
    pair = np.array([[1, _ASYMMETRY_FRACTION], [sign, -sign * _ASYMMETRY_FRACTION]])
    return block_diag(np.diag(_LINEAR_STD * linear), rbf_std * np.kron(pair, np.eye(_RBF_PAIR_COUNT)))


class _CrossValidation:
    """A regression's rows, assigned to folds in blocks of `_BLOCK_S`."""

    def __init__(self, features: Array, usable: Array, period_s: float) -> None:
        folds = (np.arange(len(usable)) * period_s // _BLOCK_S) % _FOLD_COUNT
        self._features, self._usable = features, usable
        self._fold_masks = [folds == fold for fold in np.unique(folds)]
        self._fold_inputs = [features[usable & mask] for mask in self._fold_masks]
        grams = np.array([x.T @ x for x in self._fold_inputs])
        self._other_grams = grams.sum(0) - grams

    def compute_held_out_residuals(self, targets: Array, prior_factor: Array) -> Array:
        """Return each row's residual when its fold is held out, (rows,)."""
        errors, usable, fold_masks = targets, self._usable, self._fold_masks
        moments = np.array(
            [x.T @ targets[usable & mask] for x, mask in zip(self._fold_inputs, fold_masks, strict=True)]
        )
        for _ in range(2):  # The first pass estimates the noise.
            noise_std, errors = _estimate_effective_std(errors[usable]), targets.copy()
            for mask, gram, moment in zip(
                fold_masks, self._other_grams, moments.sum(0) - moments, strict=True
            ):
                errors[mask] -= (
                    self._features[mask] @ _solve_posterior(gram, moment, prior_factor, noise_std)[0]
                )
        return errors


def _estimate_effective_std(errors: Array) -> float:
    return max(float(np.sqrt(np.square(errors).mean() * estimate_autocorrelation_time(errors))), 1e-4)


def _solve_posterior(
    gram: Array, moment: Array, prior_factor: Array, noise_std: float
) -> tuple[Array, Array]:
    """Return the weights' mean, and a square root of their covariance, from `XᵀX` and `Xᵀy`."""
    precision = prior_factor.T @ gram @ prior_factor / noise_std**2 + np.eye(len(prior_factor))
    factor = prior_factor @ np.linalg.inv(np.linalg.cholesky(precision)).T
    return factor @ (factor.T @ moment) / noise_std**2, factor
