"""Predict the path of each probe, and check it against the geofence."""

from collections.abc import Sequence

import numpy as np

from eida.calibration import parameters as layout
from eida.calibration.belief import Belief
from eida.calibration.prior import build_published_prior
from eida.calibration.probes.probe_set import ProbeSet, build_probe_set
from eida.calibration.rollout import STEP_S
from eida.calibration.steady_state import compute_steady_state
from eida.compute.kernels import finite_kernel
from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms import Platform
from eida.safety.geofence import Geofence

SAFETY_QUANTILE = 0.95  # The posterior quantile of the gains and limits at which paths are predicted.


def find_safe_probes(
    geofence: Geofence, belief: Belief, probes: ProbeSet, pose: Sequence[float]
) -> tuple[Array, Array]:
    """Return which probes keep the margin from `pose`, and their final distances to the centre, both (probes,)."""
    upper_bounds = belief.estimate[: layout.SIMPLE_ROW_COUNT].copy()
    upper_bounds[: layout.DELAY_S, 0] = belief.compute_quantile(
        belief.particles[: layout.DELAY_S], SAFETY_QUANTILE
    )
    saturated = compute_steady_state(upper_bounds, probes.peak_commands)[..., 0]
    unsaturated = np.exp(upper_bounds[:3, 0]) * probes.peak_commands
    positions, headings = _predict_paths(np.array(pose), saturated, unsaturated, probes.profiles)
    offsets = positions[:, -1] - complex(*geofence.center[:2])
    is_safe = geofence.compute_min_clearance(positions, headings) >= geofence.margin_m
    return is_safe, np.linalg.norm([offsets.real, offsets.imag], axis=0)


def validate_workspace(platform: Platform) -> None:
    """Raise `EidaError` if, under the prior, some axis has no safe probe from the start pose."""
    belief = Belief.from_particles(build_published_prior(platform).sample(1000, np.random.default_rng(0)))
    probes = build_probe_set(platform)
    is_safe, _ = find_safe_probes(Geofence(platform), belief, probes, [0.0, 0.0, 0.0])
    if not probes.peak_commands[is_safe][:, platform.axes].any(axis=0).all():
        raise EidaError(
            f"{platform.name}: the workspace is too small for a probe along every axis, with its margin of "
            f"{platform.workspace.margin} m. Widen [workspace] corners in the platform file."
        )


@finite_kernel
def _predict_paths(pose: Array, saturated: Array, unsaturated: Array, profiles: Array) -> tuple[Array, Array]:
    """Return complex positions and headings, (probes, steps), from the peak twists with and without the limits.

    Dead time and lag only delay the motion along a path, so they are omitted.
    """
    positions = np.empty((len(saturated), profiles.shape[1]), np.complex128)
    headings = np.empty_like(positions)
    for probe in range(len(saturated)):
        x, y, cos, sin = pose[0], pose[1], np.cos(pose[2]), np.sin(pose[2])
        vx, vy, wz = unsaturated[probe]
        max_speed_fraction = np.hypot(saturated[probe, 0], saturated[probe, 1]) / (np.hypot(vx, vy) + 1e-12)
        max_turn_fraction = abs(saturated[probe, 2]) / (abs(wz) + 1e-12)
        for step, fraction in enumerate(profiles[probe % len(profiles)]):
            scale, turn = (
                STEP_S * min(fraction, max_speed_fraction),
                STEP_S * min(fraction, max_turn_fraction) * wz,
            )
            ahead, left = scale * vx, scale * vy
            ahead, left = ahead - turn / 2 * left, left + turn / 2 * ahead
            x, y = x + cos * ahead - sin * left, y + sin * ahead + cos * left
            # The Taylor series of a small angle avoids a sine and a cosine per step.
            step_cos, step_sin = 1 - turn**2 / 2 + turn**4 / 24, turn - turn**3 / 6
            cos, sin = cos * step_cos - sin * step_sin, sin * step_cos + cos * step_sin
            positions[probe, step], headings[probe, step] = complex(x, y), complex(cos, sin)
    return positions, headings
