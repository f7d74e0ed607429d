"""Track moving obstacles and standing people from lidar scans and odometry."""

import numpy as np

from eida.compute.kernels import kernel
from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms import Platform
from eida.tracking import association
from eida.tracking.frame_correction import SlipEstimator, apply_correction, find_mobile_returns
from eida.tracking.free_space import PROFILE, add_motion_evidence, fill_profile, select_profiles
from eida.tracking.return_labels import NO_OWNER, STATIC, ReturnLabels, collect_moving_tracks, label_beams
from eida.tracking.scan_matching import match_surfaces, sample_surfaces
from eida.tracking.segments import SEGMENT, find_segments, fit_discs
from eida.tracking.sweep import Sweep, build_sweep
from eida.tracking.track_filter import TRACK, predict_states
from eida.tracking.tracks import NO_TRACKS
from eida.worlds.lidar import build_beam_table, compute_lidar_origin

MAX_TRACK_COUNT = 96
# After a longer gap between scans the tracker starts again, and no track is extrapolated further.
MAX_SCAN_GAP_S = 1.1
_PROFILE_COUNT, _MIN_PROFILE_INTERVAL_S = 14, 0.08


class ObstacleTracker:
    """Finds discs, pairs of legs and carts within 9 m. Positions and velocities are in the odometry frame."""

    def __init__(self, platform: Platform) -> None:
        self._beams = build_beam_table(platform.lidar)
        self._beam_offsets = self._beams.spacing * np.arange(platform.lidar.beams)
        self._states, self._profiles = np.zeros(MAX_TRACK_COUNT, TRACK), np.zeros(_PROFILE_COUNT, PROFILE)
        self._segments = np.zeros(0, SEGMENT)
        self.reset()

    def reset(self) -> None:
        self._states["is_active"], self._profiles["time_s"] = False, -np.inf
        self._time_s, self._newest = -np.inf, 0
        self._tracks, self._surfaces = NO_TRACKS, np.empty((0, 4))
        self._last_scan, self._slip_estimator = b"", SlipEstimator()

    def add_scan(self, time_s: float, scan: Array, pose: Array) -> None:
        """Process ranges at the platform's beam angles, (beam_count,), measured from the body's `pose`.

        A repetition of the previous scan is skipped, and so is a scan with a pose that is not finite.
        """
        scan, pose = np.asarray(scan, float), np.asarray(pose, float)
        if scan.shape != self._beam_offsets.shape:
            raise EidaError(
                f"scan has shape {scan.shape}, but the lidar has {len(self._beam_offsets)} beams."
            )
        # A noise-free scan of a static scene also repeats. It is then processed, so that tracks stop.
        is_repeated = scan.tobytes() == self._last_scan and 0 <= time_s - self._time_s < MAX_SCAN_GAP_S / 2
        if not is_repeated and np.isfinite(pose).all():
            self._last_scan = scan.tobytes()
            x, y, heading = compute_lidar_origin(self._beams, pose)
            self.add_beams(time_s, x, y, heading + self._beam_offsets, scan, self._beams.spacing)

    def add_beams(
        self, time_s: float, x: float, y: float, bearings: Array, ranges: Array, spacing: float
    ) -> None:
        """Process a scan of any lidar at `x, y`.

        Args:
            bearings: Increasing and not wrapped, (beam_count,), in rad.
            ranges: +inf for no return and NaN for no reading, (beam_count,).
            spacing: The angle between adjacent beams, in rad.
        """
        if not 0 <= time_s - self._time_s <= MAX_SCAN_GAP_S:
            last_scan = self._last_scan
            self.reset()
            self._time_s, self._last_scan = time_s, last_scan
        states, profiles = self._states, self._profiles
        sweep, beam_indices = build_sweep(float(x), float(y), bearings, ranges, float(spacing))
        if len(self._segments) < len(ranges):
            self._segments = np.zeros(len(ranges), SEGMENT)
        segments = self._segments[: find_segments(sweep, self._segments)]
        fit_discs(sweep, segments)
        predict_states(states, float(time_s - self._time_s))
        self._correct_frame(sweep, segments, float(time_s - self._time_s))
        add_motion_evidence(
            segments, sweep, profiles, select_profiles(profiles, float(time_s)), float(time_s)
        )
        # Of a fast lidar's scans only some are kept, so that the profiles span a second.
        if self._time_s - profiles["time_s"][self._newest - 1] > _MIN_PROFILE_INTERVAL_S:
            self._newest = (self._newest + 1) % _PROFILE_COUNT
        fill_profile(profiles, self._newest, float(time_s), sweep)
        self._newest_scan = sweep, beam_indices, segments, self._associate_segments(sweep, segments, time_s)
        self._time_s, self._beam_count = time_s, len(ranges)
        self._tracks = _collect_tracks(states)

    def predict_tracks(self, time_s: float) -> Array:
        """Return the tracks at `time_s`, (track_count, 5); see `eida.tracking.tracks`."""
        tracks = self._tracks.copy()
        if len(tracks):
            tracks[:, :2] += min(max(time_s - self._time_s, -MAX_SCAN_GAP_S), MAX_SCAN_GAP_S) * tracks[:, 2:4]
        return tracks

    def label_returns(self) -> ReturnLabels:
        """Return what is known about each beam of the last call of `add_beams`."""
        sweep, beam_indices, segments, owners = self._newest_scan

        labels, identifiers = np.full(self._beam_count, STATIC), np.full(self._beam_count, NO_OWNER)
        labels[beam_indices], identifiers[beam_indices] = label_beams(
            sweep, segments, owners, self._states, self._profiles, float(self._time_s)
        )
        return ReturnLabels(float(self._time_s), labels, identifiers, collect_moving_tracks(self._states))

    def _correct_frame(self, sweep: Sweep, segments: Array, elapsed_s: float) -> None:
        """Move the tracks and the earlier scans by the static surfaces' shift in the odometry frame."""
        surfaces = sample_surfaces(sweep, find_mobile_returns(segments, self._states, len(sweep.ranges)))
        slip_m = self._slip_estimator.estimate_slip(sweep.x, sweep.y, elapsed_s)
        correction = match_surfaces(self._surfaces, surfaces, sweep.x, sweep.y, sweep.noise_m, slip_m)
        apply_correction(self._states, self._profiles, sweep.x, sweep.y, *correction)
        self._surfaces = surfaces

    def _associate_segments(self, sweep: Sweep, segments: Array, time_s: float) -> Array:
        """Update the tracks, and return the index of the track that each beam of `sweep` ends on, or -1."""
        states, profiles, owners = self._states, self._profiles, np.full(len(sweep.ranges), -1)
        costs = association.order_tracks(sweep, segments, owners, states)
        order = costs.argsort()[: np.count_nonzero(costs < np.inf)]
        association.update_tracks(sweep, segments, owners, states, order, profiles, self._newest)
        association.end_lost_tracks(states, profiles, self._newest)
        association.claim_fragments(segments, owners, states, float(time_s))
        nearest_first = segments["range_m"].argsort()
        association.start_tracks(sweep, segments, owners, states, nearest_first, profiles, self._newest)
        return owners


@kernel
def _collect_tracks(states: Array) -> Array:
    tracks, count = np.zeros((len(states), 5)), 0
    for state in states:
        if state.is_active and (state.is_moving or state.is_standing):
            tracks[count, 0], tracks[count, 1], tracks[count, 4] = state.x, state.y, state.radius
            if state.is_moving:
                tracks[count, 2], tracks[count, 3] = state.vx, state.vy
            count += 1
    return tracks[:count]
