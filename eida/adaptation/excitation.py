"""Sample, predict and score excitation sequences: a few seconds of reversals and steps, like a policy's."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from eida.calibration.discrete_filter import DiscreteResponse, DiscreteResponseModel
from eida.dynamics.grey_box import compute_operating_point
from eida.geometry import Array
from eida.safety.geofence import Geofence

CANDIDATE_COUNT = 128
_HOLD_RANGE_S = (0.15, 2.0)
_FORWARD_PROBABILITY, _REVERSE_FRACTION = 0.75, 0.5
_GAIN_MARGIN = 1.1
_STOPPING_S = 2.0
_MAX_NOVELTY_DISTANCE = 0.4  # As a fraction of the largest twist.
_NOISE_FRACTION = 0.05


class SequencePredictions(NamedTuple):
    """The response of each parameter variant to each sequence, until the robot has stopped.

    Attributes:
        twists: Body twists, (sequences, variants, periods, 3), in m/s and rad/s.
        operating_points: Those of the most likely variant, (sequences, periods, 5).
        recorded_operating_points: That variant's in the session so far, (periods, 5).
    """

    twists: Array
    operating_points: Array
    recorded_operating_points: Array


def sample_sequences(
    velocity_limits: Array, period_count: int, period_s: float, rng: np.random.Generator
) -> Array:
    """Return piecewise-constant commands, (CANDIDATE_COUNT, period_count, 3), with independent axes."""
    shape = (CANDIDATE_COUNT, period_count, 3)
    log_min_hold, log_max_hold = np.log(_HOLD_RANGE_S)
    end_periods = np.cumsum(
        np.ceil(np.exp(rng.uniform(log_min_hold, log_max_hold, shape)) / period_s), axis=1
    )
    segment_indices = (end_periods[:, None] <= np.arange(period_count)[:, None, None]).sum(axis=2)
    # Sampling beyond the limits puts some commands exactly on them, where policies spend much of their time.
    fractions = np.clip(rng.uniform(-1.3, 1.3, shape), -1, 1)
    fractions[..., 0] = np.abs(fractions[..., 0]) * np.where(
        rng.random(shape[:2]) < _FORWARD_PROBABILITY, 1, -_REVERSE_FRACTION
    )
    # Slower candidates stay within the geofence where faster ones do not.
    fractions[..., :2] *= rng.uniform(0.2, 1.4, (CANDIDATE_COUNT, 1, 1)).clip(max=1)
    return velocity_limits * np.take_along_axis(fractions, segment_indices, axis=1)


def predict_sequences(
    sequences: Array, past_commands: Array, parameters: Array, period_s: float
) -> SequencePredictions:
    """Simulate `sequences` for each column of `parameters`, after `past_commands`, (periods, 3)."""
    response_model, variant_count = DiscreteResponseModel(parameters, period_s), parameters.shape[1]
    state = response_model.create_rest_state(np.arange(variant_count))
    recorded_points = compute_operating_point(response_model.simulate_commands(past_commands[None], state))[0]
    response = response_model.simulate_commands(
        np.pad(sequences, ((0, 0), (0, round(_STOPPING_S / period_s)), (0, 0))), state
    )
    map_response = DiscreteResponse(*(field[::variant_count] for field in response))
    return SequencePredictions(
        response.body_twist.reshape(len(sequences), variant_count, -1, 3),
        compute_operating_point(map_response),
        recorded_points,
    )


def find_safe_sequences(
    predictions: SequencePredictions, geofence: Geofence, pose: Array, period_s: float
) -> Array:
    """Return which sequences keep the margin under every variant, scaled by `_GAIN_MARGIN`, (sequences,)."""
    dx, dy, turn = period_s * np.moveaxis(predictions.twists, -1, 0)
    headings = np.exp(1j * (pose[2] + np.cumsum(turn, axis=-1) - turn / 2))
    positions = complex(*pose[:2]) + np.cumsum(_GAIN_MARGIN * (dx + 1j * dy) * headings, axis=-1)
    return geofence.compute_min_clearance(positions, headings).min(axis=1) >= geofence.margin_m


def score_sequences(predictions: SequencePredictions) -> Array:
    """Return the acquisition score of each sequence, (sequences,).

    The score sums two terms, each normalised to [0, 1]: the posterior predictive variance of the twist, which informs
    the parameters, and the nearest-neighbour distance to the recorded operating points, which informs the residual.
    """
    max_twist = np.abs(predictions.twists).max(axis=(0, 1, 2)) + 1e-6
    variance_score = np.log1p(predictions.twists.var(axis=1) / (_NOISE_FRACTION * max_twist) ** 2).sum(
        axis=(1, 2)
    )
    scale = max_twist[[0, 1, 2, 0, 2]]
    distances = KDTree(predictions.recorded_operating_points / scale).query(
        predictions.operating_points / scale
    )[0]
    novelty = np.minimum(distances, _MAX_NOVELTY_DISTANCE).sum(axis=1)
    return variance_score / (variance_score.max() + 1e-9) + novelty / (novelty.max() + 1e-9)
