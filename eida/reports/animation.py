"""Animate a trial as an SVG image with SMIL, which needs no script and which GitHub plays in a README."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from markupsafe import Markup
from scipy.ndimage import uniform_filter1d

from eida.geometry import Array
from eida.platforms.platform import Footprint
from eida.reports import svg
from eida.reports.trial_records import TrialRecord

MAX_EXCERPT_S = 60.0
MAX_ANIMATED_DISCS = 100
_AFTER_CRITICAL_S = 10.0
_MAX_LOOP_S, _FINAL_PAUSE_S, _LABEL_PERIOD_S = 30.0, 2.0, 0.4
_MAX_KEYFRAMES, _MAX_MAP_PIXELS = 300, 1600
# The view is this high, or more for a large robot, whatever the route's length.
_VIEW_HEIGHT_M, _VIEW_HEIGHT_RADII = 9.0, 20.0
_CAMERA_SMOOTHING_S = 4.0


def render_animation(
    record: TrialRecord,
    footprint: Footprint,
    size: tuple[int, int] = (1200, 900),
    max_excerpt_s: float = MAX_EXCERPT_S,
    has_legend: bool = False,
) -> Markup:
    """Return a looping SVG of `size` units, whose view follows the robot.

    A trial longer than `max_excerpt_s` is cut to an excerpt that contains `record.critical_index`.
    """
    indices = _select_keyframes(record, max_excerpt_s)
    duration_s = float(record.times_s[indices[-1]] - record.times_s[indices[0]])
    period_s = duration_s / (len(indices) - 1) if duration_s else _FINAL_PAUSE_S
    playback_rate = max(math.ceil(duration_s / _MAX_LOOP_S), 1)
    last_keyframe = len(indices) - 1
    indices = np.pad(indices, (0, math.ceil(_FINAL_PAUSE_S * playback_rate / period_s)), "edge")
    poses, view_size = record.poses[indices], np.array(size)
    scale = size[1] / max(_VIEW_HEIGHT_M, _VIEW_HEIGHT_RADII * footprint.outer_radius)
    camera = _compute_camera_positions(poses[:, :2], view_size / scale, period_s)
    canvas = svg.Canvas(
        camera.min(axis=0) - view_size / scale / 2, camera.max(axis=0) + view_size / scale / 2, scale
    )
    points, view_centres = canvas.project_points(poses), canvas.project_points(camera)
    lengths = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    # SMIL cannot change a text, so the labels form a column that scrolls in discrete steps.
    label_keyframes = [*range(0, last_keyframe, math.ceil(_LABEL_PERIOD_S / period_s)), last_keyframe]
    return svg.render_svg(
        "animation.svg",
        size=size,
        scale=scale,
        title=f"World {record.world.name}, trial {record.result['trial']}: {record.result['outcome']}",
        loop_s=round((len(indices) - 1) * period_s / playback_rate, 3),
        playback_rate=playback_rate,
        map=svg.build_map_layer(canvas, record.world, _MAX_MAP_PIXELS),
        route=svg.build_route_layer(canvas, record.world),
        camera=svg.format_points(view_size // 2 - view_centres, ";"),
        trail=svg.format_points(points),
        trail_offsets=np.rint(lengths[-1] - lengths).astype(int).tolist(),
        footprint=footprint,
        positions=svg.format_points(points, ";"),
        headings=np.rint(-np.degrees(np.unwrap(poses[:, 2]))).astype(int).tolist(),
        discs=list(_build_disc_tracks(record, indices, canvas, view_centres, view_size)),
        labels=[_format_label(record, indices[keyframe]) for keyframe in label_keyframes],
        label_times=_format_key_times(np.array(label_keyframes), len(indices)),
        contact=svg.project_contact_point(canvas, record, footprint),
        contact_times=_format_key_times(np.array([0, last_keyframe]), len(indices)),
        has_legend=has_legend,
    )


def _select_keyframes(record: TrialRecord, max_excerpt_s: float) -> Array:
    """Return equally spaced rows. They are counted back from the last one, so that a contact is exact."""
    times_s = record.times_s
    end_s = min(
        max(times_s[record.critical_index] + _AFTER_CRITICAL_S, times_s[0] + max_excerpt_s), times_s[-1]
    )
    rows = np.flatnonzero((times_s >= end_s - max_excerpt_s) & (times_s <= end_s))
    return rows[:: -math.ceil(len(rows) / _MAX_KEYFRAMES)][::-1]


def _compute_camera_positions(positions: Array, view_size_m: Array, period_s: float) -> Array:
    """Return the view's centres, (keyframe_count, 2). The view is fixed along an axis where the path fits in it."""
    lower, upper = positions.min(axis=0), positions.max(axis=0)
    inset = np.minimum(view_size_m / 4, (upper - lower) / 2)
    smoothed = uniform_filter1d(
        positions.clip(lower + inset, upper - inset),
        math.ceil(_CAMERA_SMOOTHING_S / period_s),
        axis=0,
        mode="nearest",
    )
    return smoothed.clip(positions - view_size_m / 3, positions + view_size_m / 3)


def _build_disc_tracks(
    record: TrialRecord, indices: Array, canvas: svg.Canvas, view_centres: Array, view_size: Array
) -> Iterator[dict[str, Any]]:
    """Yield the keyframes of the discs that come nearest to the robot. An absent disc has a radius of 0."""
    times_s = record.times_s[indices]
    samples = record.obstacles[record.obstacles["t"].isin(times_s)]
    keyframes = np.searchsorted(times_s, samples["t"].to_numpy())
    discs = canvas.project_discs(samples[["x", "y", "radius"]].to_numpy(float))
    is_visible = (np.abs(discs[:, :2] - view_centres[keyframes]) < view_size / 2 + discs[:, 2:]).all(axis=1)
    distances = np.linalg.norm(discs[:, :2] - canvas.project_points(record.poses[indices])[keyframes], axis=1)
    labels = samples["obstacle"].to_numpy()
    nearest_first = labels[is_visible][np.argsort(distances[is_visible])]
    for label in list(dict.fromkeys(nearest_first.tolist()))[:MAX_ANIMATED_DISCS]:
        track, track_times_s = discs[labels == label], times_s[keyframes[labels == label]]
        rows = np.searchsorted(track_times_s, times_s).clip(max=len(track) - 1)
        radii = np.where(track_times_s[rows] == times_s, track[rows, 2], 0)
        changes = np.flatnonzero(np.diff(radii, prepend=-1))
        yield {
            "positions": svg.format_points(track[rows, :2], ";"),
            "radii": radii[changes].tolist(),
            "radius_times": _format_key_times(changes, len(indices)),
        }


def _format_key_times(keyframes: Array, keyframe_count: int) -> str:
    return ";".join(f"{fraction:.4g}" for fraction in keyframes / (keyframe_count - 1))


def _format_label(record: TrialRecord, index: int) -> str:
    label = f"{record.times_s[index]:.1f} s · {record.speeds[index]:.2f} m/s"
    clearance_m = record.path["person_clearance_m"].iat[index]
    return label if np.isnan(clearance_m) else f"{label} · nearest person {max(clearance_m, 0):.2f} m"
