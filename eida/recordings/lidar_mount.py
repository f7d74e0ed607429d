"""A lidar's mount from its scans: hand-eye calibration of matched scans against the odometry or the commands."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eida.errors import EidaError
from eida.geometry import Array, compute_relative_pose, wrap_angle
from eida.recordings.recording import POSE, TWIST
from eida.recordings.scan_matching import ScanMatcher
from eida.recordings.scans import LidarMount, Scan
from eida.recordings.streams import TimeSeries

_WINDOW_S = 1.0
_MAX_WINDOW_COUNT, _MIN_WINDOW_COUNT = 30, 4
_MIN_SCAN_PERIOD_S = 0.09
_MIN_DISTANCE_M, _MIN_TURN_RAD = 0.03, 0.08
_MIN_CORRELATION = 0.75
_COMMAND_DELAYS_S = (0.1, 0.3, 0.6, 1.0)
_COMMAND_STEP_S = 0.02
_YAW_TOLERANCE_RAD = math.radians(10)
_MAX_POSITION_STD_M, _MAX_YAW_STD_RAD = 0.02, math.radians(2)
# On a path of constant curvature only this prior separates the position from the yaw.
_POSITION_PRIOR_STD_M = 0.5


@dataclass(frozen=True)
class MountEstimate:
    """A lidar mount estimated from the motion. A value is None if the motion does not determine it.

    Attributes:
        source: The topic of the motion.
        is_mirrored: Whether the beams run opposite to their angles, as on a lidar that is upside down.
        yaw: In rad, with its standard error `yaw_std`.
        position: `(x, y)` in m, relative to the point that the robot turns about.
    """

    source: str
    is_mirrored: bool | None
    yaw: float | None = None
    yaw_std: float = 0.0
    position: tuple[float, float] | None = None

    @property
    def precise_yaw(self) -> float | None:
        """The yaw, if it is precise enough to be used as the mount's."""
        return self.yaw if self.yaw_std < _MAX_YAW_STD_RAD else None

    def contradicts_mount(self, mount: LidarMount) -> bool:
        if self.is_mirrored is not None and self.is_mirrored != mount.upside_down:
            return True
        return (
            self.yaw is not None
            and abs(wrap_angle(self.yaw - mount.yaw)) > _YAW_TOLERANCE_RAD + 3 * self.yaw_std
        )


def estimate_mounts(
    scans: Iterable[tuple[float, Scan]], commands: TimeSeries, odometry: TimeSeries | None, upside_down: bool
) -> list[MountEstimate]:
    """Return the informative ones of two estimates: from the odometry, and from the commands.

    Args:
        scans: With their log times, in order. Their mounts are not used.
        upside_down: Assumed if the robot does not turn.
    """
    command_path = _integrate_twists(commands)
    sources: list[tuple[str, Array, Sequence[float]]] = [(commands.name, command_path, _COMMAND_DELAYS_S)]
    if odometry and odometry.has_signals(*POSE):
        pose = odometry.select_signals(POSE).drop_incomplete_messages()
        path = np.array([pose.time_s, pose.values["x"], pose.values["y"], np.unwrap(pose.values["yaw"])])
        sources.insert(0, (odometry.name, path, (0.0,)))
    spans_s, lidar_steps = _match_windows(scans, _select_windows(command_path))
    estimates = []
    for name, path, delays_s in sources if len(spans_s) >= _MIN_WINDOW_COUNT else ():
        fits = [
            _fit_mount(name, lidar_steps, _get_steps(path, spans_s - delay_s), upside_down)
            for delay_s in delays_s
        ]
        best = min(fits, key=lambda fit: (fit.yaw is None, fit.is_mirrored is None, fit.yaw_std))
        if best.yaw is not None or best.is_mirrored is not None:
            estimates.append(best)
    return estimates


def is_contradicted(mount: LidarMount, estimates: Sequence[MountEstimate]) -> bool:
    """Return whether all estimates contradict `mount`. If only one does, that estimate's source is faulty."""
    return bool(estimates) and all(estimate.contradicts_mount(mount) for estimate in estimates)


def check_mount(
    mount: LidarMount, origin: str, estimates: Sequence[MountEstimate], lidar_name: str, hint: str
) -> None:
    """Reject a mount that the scans contradict.

    It is not corrected: a robot that moves opposite to its commands and its odometry gives the same log.

    Args:
        origin: Where `mount` came from, such as `tf`.
        hint: The alternative to correcting tf, with `{yaw}` or `{yaw_deg}` for the estimated yaw.
    """
    if not is_contradicted(mount, estimates):
        return
    estimate = estimates[0]
    if estimate.yaw is None or estimate.is_mirrored == (not mount.upside_down):
        raise EidaError(
            f"{lidar_name}: the lidar's scans are mirrored. With the mount from {origin}, they turn opposite to "
            f"{estimate.source}. Correct the lidar's roll in tf or its driver's `inverted` parameter, and record again."
        )
    yaw_deg = round(math.degrees(estimate.yaw))
    raise EidaError(
        f"{lidar_name}: judged by its scans and {estimate.source}, the lidar faces {yaw_deg}°, but {origin} gives "
        f"{round(math.degrees(mount.yaw))}°. Correct its yaw in tf, which a live robot uses. "
        + hint.format(yaw=f"{estimate.yaw:.3f}", yaw_deg=yaw_deg)
    )


def _integrate_twists(commands: TimeSeries) -> Array:
    """Return the time, x, y and unwrapped yaw of a robot that follows each command until the next, (4, steps)."""
    start_s, end_s = commands.time_s[0], commands.time_s[-1] + _WINDOW_S
    step_s = max(_COMMAND_STEP_S, (end_s - start_s) / 1e6)
    time_s = np.arange(start_s, end_s, step_s)
    command_indices = np.searchsorted(commands.time_s, time_s, side="right") - 1
    vx, vy, wz = (
        np.nan_to_num(commands.values.get(name, 0 * commands.time_s))[command_indices] for name in TWIST
    )
    yaw = np.cumsum(wz) * step_s
    position = np.cumsum((vx + 1j * vy) * np.exp(1j * yaw)) * step_s
    return np.array([time_s, position.real, position.imag, yaw])


def _get_steps(path: Array, spans_s: Array) -> Array:
    """Return the pose at each span's end in the frame of its start, (spans, 3)."""
    start, end = (
        np.column_stack([np.interp(time_s, path[0], row) for row in path[1:]]) for time_s in spans_s.T
    )
    return compute_relative_pose(start, end)


def _select_windows(command_path: Array) -> Array:
    """Return the start times of windows in which the robot is commanded to move, spread over the log."""
    start_s, end_s = command_path[0, [0, -1]]
    starts_s = np.linspace(start_s, end_s, min(int((end_s - start_s) / _WINDOW_S) + 1, 100_000))
    steps = _get_steps(command_path, np.column_stack([starts_s, starts_s + _WINDOW_S]))
    starts_s = starts_s[np.abs(steps).max(axis=1) > _MIN_DISTANCE_M]
    return starts_s[np.linspace(0, len(starts_s) - 1, min(len(starts_s), _MAX_WINDOW_COUNT)).astype(int)]


def _match_windows(scans: Iterable[tuple[float, Scan]], starts_s: Array) -> tuple[Array, Array]:
    """Return the time spans, (windows, 2), and the lidar's motion in its own frame over each, (windows, 3)."""
    windows: dict[int, list[tuple[float, Scan]]] = {}
    for time_s, scan in scans:
        index = int(np.searchsorted(starts_s, time_s, side="right")) - 1
        if index >= 0 and time_s < starts_s[index] + _WINDOW_S:
            window = windows.setdefault(index, [])
            if not window or time_s - window[-1][0] > _MIN_SCAN_PERIOD_S:
                window.append((time_s, replace(scan, mount=LidarMount())))
    rows = []
    for window in windows.values():
        # No initial guess from odometry: it would depend on the mount that is being estimated.
        matcher = ScanMatcher()
        matches = [matcher.update(scan) for _, scan in window]
        if len(matches) > 1 and all(match.constrained for match in matches):
            rows.append((window[0][0], window[-1][0], *matches[-1].pose))
    table = np.reshape(rows, (-1, 5))
    return table[:, :2], table[:, 2:]


def _fit_mount(source: str, lidar_steps: Array, body_steps: Array, upside_down: bool) -> MountEstimate:
    """Solve `lidar_move = (gain * body_move + (exp(i turn) - 1) * position) * exp(-i yaw)` in complex numbers."""
    turn, body_turn = lidar_steps[:, 2], body_steps[:, 2]
    is_mirrored = None
    if np.sum((np.abs(turn) > _MIN_TURN_RAD) & (np.abs(body_turn) > _MIN_TURN_RAD)) >= _MIN_WINDOW_COUNT:
        correlation = turn @ body_turn / (np.linalg.norm(turn) * np.linalg.norm(body_turn))
        is_mirrored = bool(correlation < 0) if abs(correlation) > _MIN_CORRELATION else None
    lidar_move = lidar_steps[:, :2] @ [1, 1j]
    if upside_down if is_mirrored is None else is_mirrored:
        lidar_move, turn = lidar_move.conj(), -turn
    # The chord of an arc points along half its turn, and the scans measure the turn better.
    body_move = body_steps[:, :2] @ [1, 1j] * np.exp(0.5j * (turn - body_turn))
    is_moving = (np.abs(lidar_move) > _MIN_DISTANCE_M) & (np.abs(body_move) > _MIN_DISTANCE_M)
    if is_moving.sum() < _MIN_WINDOW_COUNT:
        return MountEstimate(source, is_mirrored)
    design = np.column_stack([body_move, np.exp(1j * turn) - 1])
    weights, scale_m = np.ones(len(design)), 0.01
    for _ in range(5):  # Cauchy weights, against wheel slip and mismatched scans.
        prior = np.diag([1e-9, (scale_m / _POSITION_PRIOR_STD_M) ** 2])
        inverse = np.linalg.inv((design.conj().T * weights) @ design + prior)
        rotation, lever = inverse @ ((design.conj().T * weights) @ lidar_move)
        errors = np.abs(lidar_move - design @ [rotation, lever])
        scale_m = max(float(np.median(errors[is_moving])), 0.002)
        weights = 1 / (1 + (errors / (3 * scale_m)) ** 2)
    rotation_std, position_std_m = scale_m * np.sqrt(inverse.diagonal().real)
    if scale_m > 0.4 * np.median(np.abs(lidar_move[is_moving])) or rotation_std > 0.5 * abs(rotation):
        return MountEstimate(source, is_mirrored)
    yaw = -float(np.angle(rotation))
    position = lever * np.exp(1j * yaw)
    return MountEstimate(
        source,
        is_mirrored,
        yaw,
        float(rotation_std / abs(rotation)),
        (float(position.real), float(position.imag)) if position_std_m < _MAX_POSITION_STD_M else None,
    )
