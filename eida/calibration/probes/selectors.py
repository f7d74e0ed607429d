"""Probe selectors. Each scores all candidates, and the strategy takes the best safe one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eida.calibration.belief import Belief
from eida.calibration.probes.probe_set import HOLD_COUNT, ProbeSet
from eida.calibration.probes.variance_reduction import (
    LOOKAHEAD_PARTICLE_COUNT,
    MAX_BRAKE_PROBABILITY,
    compute_brake_probability,
    compute_precision_gain_per_cost,
    predict_response_variances,
)
from eida.geometry import Array

COST_OFFSET_M = 0.1

# Maps the belief, the probes and a mask of the safe ones, (probes,), to their scores.
ProbeSelector = Callable[[Belief, ProbeSet, Array], Array]


@dataclass(frozen=True)
class SelectorConfig:
    """The inputs of a selector's factory.

    Attributes:
        command_fractions: The fraction of a planner's commands that is nearest to each peak, (directions, amplitudes).
        use_planner_weights: Whether the default selector favours that planner's directions.
    """

    rng: np.random.Generator
    command_fractions: Array
    use_planner_weights: bool = False


def create_variance_reduction_selector(config: SelectorConfig) -> ProbeSelector:
    """Score by precision gain per cost, among the probes that are unlikely to trigger the brake."""
    direction_fractions = config.command_fractions.sum(axis=1)
    weights = (
        direction_fractions
        if config.use_planner_weights
        else np.full(len(direction_fractions), 1 / len(direction_fractions))
    )
    untested_limits = np.ones(6, bool)

    def score_probes(belief: Belief, probes: ProbeSet, is_safe: Array) -> Array:
        brake_probabilities = compute_brake_probability(belief, probes)
        is_allowed = is_safe & (
            brake_probabilities <= max(MAX_BRAKE_PROBABILITY, brake_probabilities[is_safe].min())
        )
        scores = np.where(
            is_allowed,
            (1 - brake_probabilities) * compute_precision_gain_per_cost(belief, probes, weights),
            -np.inf,
        )
        # A Gaussian posterior can place a limit just above the largest command so far, and then never select a
        # larger one. So the extended model tests each velocity limit once.
        if belief.is_extended:
            tests_new_limit = is_allowed & (probes.velocity_limit_mask @ untested_limits)
            scores[~tests_new_limit & tests_new_limit.any()] = -np.inf
            untested_limits[probes.velocity_limit_mask[scores.argmax()]] = False
        return scores

    return score_probes


def create_information_gain_selector(
    config: SelectorConfig,
    per_metre: bool = True,
    saturation: bool = True,
    particle_count: int = LOOKAHEAD_PARTICLE_COUNT,
) -> ProbeSelector:
    """Score by expected information gain per metre, as published."""
    # Only this selector needs torch.
    from eida.calibration.baselines.information_gain import compute_probe_information_gains

    def score_probes(belief: Belief, probes: ProbeSet, is_safe: Array) -> Array:
        gains = compute_probe_information_gains(
            belief.subsample_particles(particle_count), probes, saturation
        )
        return gains / (probes.cost_m + COST_OFFSET_M) if per_metre else gains

    return score_probes


def create_gauge_selector(config: SelectorConfig) -> ProbeSelector:
    """Score by the reduction in predictive variance, weighted by the planner's commands."""

    def score_probes(belief: Belief, probes: ProbeSet, is_safe: Array) -> Array:
        _, before, after = predict_response_variances(belief, probes)
        return np.tensordot(before - after, config.command_fractions)

    return score_probes


def create_uniform_selector(config: SelectorConfig) -> ProbeSelector:
    """Select the next safe probe in a permutation of all directions and amplitudes. Each round swaps the holds."""
    peak_count = config.command_fractions.size
    peaks, first_holds = config.rng.permutation(peak_count), config.rng.integers(HOLD_COUNT, size=peak_count)
    queue = [
        index
        for round_index in range(HOLD_COUNT)
        for index in HOLD_COUNT * peaks + (first_holds + round_index) % HOLD_COUNT
    ]

    def score_probes(belief: Belief, probes: ProbeSet, is_safe: Array) -> Array:
        probe = next(index for index in queue if is_safe[index])
        queue.remove(probe)
        queue.append(probe)
        return 1.0 * (np.arange(len(is_safe)) == probe)

    return score_probes


def create_random_selector(config: SelectorConfig) -> ProbeSelector:
    return lambda belief, probes, is_safe: config.rng.random(len(is_safe))


def create_planner_selector(config: SelectorConfig) -> ProbeSelector:
    """Select the probe nearest to a sample from the planner's commands, with either hold."""
    rng = config.rng

    def score_probes(belief: Belief, probes: ProbeSet, is_safe: Array) -> Array:
        sampled_command = rng.choice(probes.peaks.reshape(-1, 3), p=config.command_fractions.ravel())
        distances = np.linalg.norm(probes.weights * (probes.peak_commands - sampled_command), axis=1)
        return 1e-3 * rng.random(len(is_safe)) - distances

    return score_probes
