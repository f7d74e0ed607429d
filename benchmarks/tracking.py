"""The obstacle tracker against ground truth: `python -m benchmarks.tracking [--runs N] [--beams N] [SCENE...]`.

An obstacle counts as visible with 4 returns within 8 m (4 m if it stands). Recall counts those that have been
visible for 0.4 s. A track is false if no obstacle is within 0.5 m of its centre.
"""

import argparse
import time
from collections import defaultdict

import numpy as np

from benchmarks._tracking_scenes import SCENES, Frame, ScriptedScene, Sensors
from eida.geometry import Array
from eida.platforms import Platform, load_platform
from eida.tracking.tracker import ObstacleTracker

SENSORS = {
    "clean": Sensors(),
    "skidding": Sensors(noise_m=0.01, skids=True),
    "cheap": Sensors(scan_period_s=0.2, noise_m=0.03, dropout_fraction=0.1),
    "cheap, late": Sensors(scan_period_s=0.2, noise_m=0.03, dropout_fraction=0.1, latency_s=0.15, skids=True),
}
_DURATION_S, _SETTLING_S, _MATCH_DISTANCE_M, _MIN_SPEED = 10.0, 0.4, 0.5, 0.35


def convert_tracks_to_world(tracks: Array, frame: Frame) -> tuple[Array, Array]:
    """Return the tracks' positions and velocities in the world frame, as complex numbers."""
    rotation = np.exp(1j * (frame.true_pose[2] - frame.odometry_pose[2]))
    offsets = tracks[:, 0] + 1j * tracks[:, 1] - complex(*frame.odometry_pose[:2])
    return complex(*frame.true_pose[:2]) + rotation * offsets, rotation * (tracks[:, 2] + 1j * tracks[:, 3])


def measure_run(
    platform: Platform, kind: str, number: int, sensors: Sensors, samples: dict[str, list]
) -> None:
    """Track one scene, and append the values of each metric to `samples`."""
    tracker, is_standing = ObstacleTracker(platform), kind.startswith("standing")
    visible_since_s, confirmed = {}, set()
    for frame in ScriptedScene(platform, kind, number).generate_frames(sensors, _DURATION_S):
        started_s = time.process_time()
        tracker.add_scan(frame.time_s, frame.scan, frame.odometry_pose)
        tracks = tracker.predict_tracks(frame.time_s)
        samples["time_ms"].append(1000 * (time.process_time() - started_s))
        positions, velocities = convert_tracks_to_world(tracks, frame)
        distances = np.abs(np.subtract.outer(frame.obstacles[:, 0] + 1j * frame.obstacles[:, 1], positions))
        is_false = distances.min(axis=0, initial=np.inf) > _MATCH_DISTANCE_M
        samples["false_moving"].append(np.count_nonzero(is_false & (velocities != 0)))
        samples["false_standing"].append(np.count_nonzero(is_false & (velocities == 0)))
        for index, (x, y, vx, vy, _) in enumerate(frame.obstacles):
            is_in_range = np.hypot(*(x, y) - frame.true_pose[:2]) < (4 if is_standing else 8)
            if (
                frame.return_counts[index] < 4
                or not is_in_range
                or not (is_standing or np.hypot(vx, vy) > _MIN_SPEED)
            ):
                visible_since_s.pop(index, None)
                continue
            visible_s = frame.time_s - visible_since_s.setdefault(index, frame.time_s)
            is_found = distances[index].min(initial=np.inf) < _MATCH_DISTANCE_M
            if is_found and index not in confirmed:
                confirmed.add(index)
                samples["confirmation_s"].append(visible_s)
            if visible_s > _SETTLING_S - 1e-6:
                samples["recall"].append(is_found)
                if is_found:
                    samples["position_m"].append(distances[index].min())
                    samples["velocity"].append(abs(velocities[distances[index].argmin()] - complex(vx, vy)))


def format_percentiles(values: list[float], high: int = 90) -> str:
    return "{:.2f}, {:.2f}".format(*np.percentile(values, [50, high])) if values else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", choices=list(SCENES))
    parser.add_argument("--sensors", nargs="+", choices=list(SENSORS), default=list(SENSORS))
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--first-run", type=int, default=0)
    parser.add_argument("--beams", type=int, default=720)
    arguments, platform = parser.parse_args(), load_platform("jackal")
    platform = platform.model_copy(
        update={"lidar": platform.lidar.model_copy(update={"beams": arguments.beams})}
    )
    print(
        "| Scene | Sensors | Recall | Confirmation (s) | Position error (m) | Velocity error (m/s) "
        "| False moving, standing per scan | Time (ms) |"
    )
    for kind in arguments.scenes or SCENES:
        for name in arguments.sensors:
            samples: dict[str, list] = defaultdict(list)
            for number in range(arguments.first_run, arguments.first_run + arguments.runs):
                measure_run(platform, kind, number, SENSORS[name], samples)
            cells = [
                f"{np.mean(samples['recall']):.1%}" if samples["recall"] else "",
                *(format_percentiles(samples[key]) for key in ("confirmation_s", "position_m", "velocity")),
                f"{np.mean(samples['false_moving']):.3f}, {np.mean(samples['false_standing']):.3f}",
                format_percentiles(samples["time_ms"], 99),
            ]
            print(f"| {kind} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
