"""The posterior of a `DiscreteResponseModel`'s parameters given a session, as an ensemble of Markov chains."""

import numpy as np

from eida.adaptation.resampling import ResampledSession
from eida.calibration import parameters as layout
from eida.calibration.error_estimation import estimate_autocorrelation_time
from eida.geometry import Array
from eida.platforms import Platform

CHAIN_COUNT = 96
_PARAMETER_COUNT = len(layout.GREY_BOX_PARAMETER_NAMES)
# The prior is uniform in these ranges, in log space for all but the delay.
_PRIOR_RANGES = np.log(
    [*[(0.1, 5)] * 3, (0.05, 50), (0.05, 50), (1, 1), (0.01, 2), (0.3, 200), (0.5, 200), (0.5, 200)]
)
_PRIOR_RANGES[layout.DELAY_S] = 0, layout.MAX_DELAY_S
_NOISE_FLOOR = 0.005  # m/s
_RESTART_COST_GAP = 20.0  # In nats, relative to the best chain.
_PRIOR_MOVE_PROBABILITY, _CROSSOVER_PROBABILITY = 0.25, 0.4


class McmcEnsemble:
    """Differential-evolution MCMC.

    Attributes:
        parameters: (rows, CHAIN_COUNT), in order of decreasing likelihood.
    """

    def __init__(self, platform: Platform, rng: np.random.Generator) -> None:
        self._platform, self._rng = platform, rng
        self.parameters = self._sample_prior()
        self.parameters[:3] = rng.normal(0, 0.5, (3, CHAIN_COUNT)).clip(*_PRIOR_RANGES[0])

    def advance_chains(self, session: ResampledSession, move_count: int) -> None:
        """Move every chain `move_count` times, by differential evolution or by resampling one row from the prior.

        Resampling mixes a limit that the data have not reached, which differential evolution would leave unchanged.
        """
        rng, chains = self._rng, self.parameters
        rows_per_sample = np.full(3, 5.0)
        costs = self._compute_costs(chains, session, rows_per_sample)
        for move in range(move_count):
            order = np.argsort(costs)
            if move == move_count // 2:
                rows_per_sample = 1 + estimate_autocorrelation_time(
                    self._compute_residuals(chains[:, order[:1]], session)[0]
                )
                costs = self._compute_costs(chains, session, rows_per_sample)
            # Only the worst chains restart from better ones, so that the ensemble does not collapse early.
            worst = order[-CHAIN_COUNT // 12 :]
            worst = worst[costs[worst] > costs.min() + _RESTART_COST_GAP]
            donors = rng.choice(order[: CHAIN_COUNT // 2], len(worst))
            chains[:, worst], costs[worst] = chains[:, donors], costs[donors]
            proposed = self._sample_proposals(chains)
            proposed_costs = self._compute_costs(proposed, session, rows_per_sample)
            accepted = proposed_costs < costs + rng.exponential(size=CHAIN_COUNT)
            chains[:, accepted], costs[accepted] = proposed[:, accepted], proposed_costs[accepted]
        self.parameters = chains[:, np.argsort(costs)]

    def _sample_proposals(self, chains: Array) -> Array:
        rng = self._rng
        differences = chains[:, rng.permutation(CHAIN_COUNT)] - chains[:, rng.permutation(CHAIN_COUNT)]
        steps = rng.uniform(0.1, 1, CHAIN_COUNT) * differences + rng.normal(0, 0.003, chains.shape)
        evolved = chains + steps * (rng.random(chains.shape) < _CROSSOVER_PROBABILITY)
        resampled = np.where(
            np.arange(_PARAMETER_COUNT)[:, None] == rng.integers(_PARAMETER_COUNT, size=CHAIN_COUNT),
            self._sample_prior(),
            chains,
        )
        proposed = np.where(rng.random(CHAIN_COUNT) < _PRIOR_MOVE_PROBABILITY, resampled, evolved)
        return np.where(
            (proposed >= _PRIOR_RANGES[:, :1]) & (proposed <= _PRIOR_RANGES[:, 1:]), proposed, chains
        )

    def _sample_prior(self) -> Array:
        return self._rng.uniform(_PRIOR_RANGES[:, :1], _PRIOR_RANGES[:, 1:], (_PARAMETER_COUNT, CHAIN_COUNT))

    def _compute_residuals(self, chains: Array, session: ResampledSession) -> Array:
        """Return the weighted twist residuals, (chains, usable rows, 3), in m/s."""
        predicted = session.simulate_response(chains).body_twist
        residuals = (predicted - session.outputs[:, :3].astype(np.float32))[:, session.usable_mask]
        return residuals * self._platform.noise.axis_weights.astype(np.float32)

    def _compute_costs(self, chains: Array, session: ResampledSession, rows_per_sample: Array) -> Array:
        """Return the negative log likelihood, (chains,), with each axis's noise marginalised."""
        residuals = self._compute_residuals(chains, session)
        variances = (
            np.einsum("cra,cra->ca", residuals, residuals) / max(residuals.shape[1], 1) + _NOISE_FLOOR**2
        )
        return np.log(variances, dtype=float) @ (residuals.shape[1] / rows_per_sample) / 2
