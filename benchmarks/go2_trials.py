"""Predict a real Go2's steady velocity, leaving out one of its three directories of trials at a time.

The trials are CalibAgent's (EurekaZang and contributors, CC BY 4.0), under `EIDA_REAL_LOGS/go2_trials`, and so is
the score. A trial's velocity is a Huber mean of the constant twists from its first steady pose to each later one;
the RMSE is pooled over the axes. The first two lines printed reproduce their 0.0661 and 0.0291.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from eida.calibration.offline.identification import identify_parameters
from eida.calibration.response_map import ResponseMap
from eida.geometry import Array, compute_relative_pose
from eida.recordings.logs import read_logs
from eida.recordings.recording import COMMAND, Recording

BUDGETS = (10, 15, 30)
RANDOM_DRAWS = 20


def estimate_steady_velocity(rows: pd.DataFrame) -> Array:
    poses, time_s = rows[["pose_x", "pose_y", "pose_yaw"]].to_numpy(), rows["timestamp"].to_numpy()
    dx, dy, turn = compute_relative_pose(poses[0], poses[1:]).T
    travel = (dx + 1j * dy) * np.exp(-0.5j * turn) / np.sinc(turn / (2 * np.pi))
    twists = np.column_stack([travel.real, travel.imag, turn]) / (time_s[1:] - time_s[0])[:, None]
    centre = np.median(twists, axis=0)
    for _ in range(20):
        residuals = np.abs(twists - centre)
        weights = np.minimum(1, 1.5 * 1.4826 * np.median(residuals, axis=0) / np.maximum(residuals, 1e-12))
        centre = np.average(twists, axis=0, weights=weights)
    return centre


def read_trials(directory: Path) -> pd.DataFrame:
    """Read each trial's last attempt: its directory, file, command and velocity."""
    files = {
        (file.parent.name, file.stem.partition("_attempt")[0]): file
        for file in sorted(directory.glob("*/*.csv"))
    }
    trials = []
    for (session, _), file in files.items():
        steady = pd.read_csv(file).query("phase == 'measure'")
        trials.append((session, file, steady[COMMAND].mean().to_numpy(), estimate_steady_velocity(steady)))
    return pd.DataFrame(trials, columns=["session", "file", "command", "velocity"])


def fit_response_map(recording: Recording) -> ResponseMap:
    """Fit the response map that `eida calibrate --from-log` saves."""
    return ResponseMap.from_fits(identify_parameters(recording).fits)


def compute_held_out_residuals(trials: pd.DataFrame, random_draws: int = RANDOM_DRAWS) -> dict[str, Array]:
    """Return, by method, every trial's residual when its directory was held out."""
    residuals: dict[str, list[Array]] = {}
    rng = np.random.default_rng(0)
    for session, held_out in trials.groupby("session"):
        training = trials[trials["session"] != session]
        commands, test_commands = np.stack(training["command"]), np.stack(held_out["command"])
        affine = np.linalg.lstsq(np.c_[commands, np.ones(len(commands))], np.stack(training["velocity"]))[0]
        predictions = {
            "uncalibrated": [test_commands],
            "coupled affine, all 122 trials": [np.c_[test_commands, np.ones(len(test_commands))] @ affine],
            "eida, all 122 trials": [
                fit_response_map(read_logs(list(training["file"]))).predict(test_commands)
            ],
        }
        max_commands = np.abs(commands).max(axis=0)
        ideal_map = ResponseMap(np.sign(max_commands), max_commands)
        order = ideal_map.select_informative_commands(commands, max(BUDGETS))
        selections = {f"eida, {count} chosen trials": [order[:count]] for count in BUDGETS}
        if random_draws:
            selections["eida, 15 random trials"] = [
                rng.permutation(len(training))[:15] for _ in range(random_draws)
            ]
        for name, draws in selections.items():
            maps = [fit_response_map(read_logs(list(training["file"].iloc[draw]))) for draw in draws]
            predictions[name] = [response.predict(test_commands) for response in maps]
        for name, values in predictions.items():
            residuals.setdefault(name, []).append(
                np.concatenate(np.array(values) - np.stack(held_out["velocity"]))
            )
    return {name: np.concatenate(values) for name, values in residuals.items()}


def main() -> None:
    if "EIDA_REAL_LOGS" not in os.environ:
        sys.exit("Set EIDA_REAL_LOGS to the directory that holds go2_trials.")
    for name, residuals in compute_held_out_residuals(
        read_trials(Path(os.environ["EIDA_REAL_LOGS"]) / "go2_trials")
    ).items():
        print(f"{name:32} RMSE {np.sqrt(np.mean(residuals**2)):.4f}")


if __name__ == "__main__":
    main()
