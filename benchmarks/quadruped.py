"""Measure a walking robot: how it tracks, how often it stays upright while probed, and how fast it runs."""

import itertools
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import psutil
import typer

from eida.geometry import Array, compose_poses, compute_relative_pose, integrate_twist
from eida.platforms import Platform, load_platform
from eida.robots.interface import TICK_S, VelocityInterfaceWrapper, sample_interface
from eida.robots.mujoco import MujocoRobot
from isaac_tasks.robot import IsaacRobot

DIRECTIONS = np.array([signs for signs in itertools.product((-1, 0, 1), repeat=3) if any(signs)])
RAMP_S, REST_S = 0.4, 0.3
WORKSPACE_HALF_WIDTH = 2.5

QuadrupedRobot = MujocoRobot | IsaacRobot


def get_cpu_time_s() -> float:
    """Return the CPU time of this process and its children, which include Isaac Lab's worker."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def measure_tracking(robot: QuadrupedRobot, platform: Platform) -> None:
    """Hold each direction at 0.25, 1 and 1.3 times the velocity limits, and print the tracking errors."""
    fractions = (0.25, 1.0, 1.3)
    commands = np.concatenate([fraction * DIRECTIONS * platform.velocity_limits for fraction in fractions])
    robot.reset(np.zeros((robot.n, 3)), seed=0)
    pose, travelled = robot.step(commands, 1.5).best_pose, np.zeros_like(commands)
    for _ in range(200):
        last, pose = pose, robot.step(commands, TICK_S).best_pose
        travelled += compute_relative_pose(last, pose)
    weights = platform.noise.axis_weights
    errors = np.linalg.norm(weights * (travelled / 2 - commands), axis=1)
    errors /= np.linalg.norm(weights * commands, axis=1)
    for fraction, row in zip(fractions, errors.reshape(len(fractions), -1), strict=True):
        print(
            f"{fraction:g} of the velocity limits: median error {np.median(row):.1%}, worst {row.max():.1%}"
        )
    stopped = robot.step(0 * commands, 2.0)
    drift = compute_relative_pose(stopped.best_pose, robot.step(0 * commands, 2.0).best_pose)
    print(f"{stopped.flagged.sum()} fell; 2 s after a stop, the largest drift in 2 s: ", end="")
    print(f"{1000 * np.hypot(*drift[:, :2].T).max():.1f} mm")


def run_random_probes(robot: QuadrupedRobot, platform: Platform, seconds: float, seed: int) -> Array:
    """Run random probes through interfaces sampled from the prior. Return which robots fell, (n,)."""
    rng, n, velocity_limits = np.random.default_rng(seed), robot.n, platform.velocity_limits
    wrapped = VelocityInterfaceWrapper(robot, [sample_interface(platform, rng) for _ in range(n)], brake=True)
    pose = wrapped.reset(np.zeros((n, 3)), seed).best_pose
    peaks, durations_s, elapsed_s = np.zeros((n, 3)), np.zeros(n), np.full(n, REST_S)
    for _ in range(round(seconds / TICK_S)):
        for index in np.flatnonzero(elapsed_s >= durations_s + REST_S):
            peaks[index], durations_s[index] = sample_probe(pose[index], velocity_limits, rng)
            elapsed_s[index] = 0
        ramp = np.clip(np.minimum(elapsed_s, durations_s - elapsed_s) / RAMP_S, 0, 1)
        pose = wrapped.step(peaks * (1 - np.cos(np.pi * ramp))[:, None] / 2, TICK_S).best_pose
        elapsed_s += TICK_S
    return robot.step(np.zeros((n, 3)), TICK_S).flagged


def sample_probe(pose: Array, velocity_limits: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """Sample a peak twist and a duration that do not lead out of the workspace."""
    while True:
        peak = rng.choice(DIRECTIONS) * velocity_limits * rng.choice([0.25, 0.5, 0.75, 1.0])
        hold_s = rng.choice([0.6, 1.2])
        end = compose_poses(pose, integrate_twist(peak, RAMP_S + hold_s))
        if np.abs(end[:2]).max() < max(WORKSPACE_HALF_WIDTH, np.abs(pose[:2]).max()):
            return peak, 2 * RAMP_S + hold_s


def main(
    measure: Literal["tracking", "probing"],
    robot: Literal["mujoco", "isaac"] = "mujoco",
    platform: str = "b2",
    terrain: str = "floor",
    gait: Path | None = None,
    sessions: Annotated[int, typer.Option(min=1, help="Robots probed at once.")] = 100,
    seconds: Annotated[float, typer.Option(min=TICK_S, help="The length of a probing session.")] = 10.0,
    seed: int = 0,
) -> None:
    loaded_platform = load_platform(platform)
    n = 3 * len(DIRECTIONS) if measure == "tracking" else sessions
    with closing(
        (IsaacRobot if robot == "isaac" else MujocoRobot)(loaded_platform, n, terrain, gait)
    ) as quadrupeds:
        if measure == "tracking":
            measure_tracking(quadrupeds, loaded_platform)
            return
        quadrupeds.step(np.zeros((n, 3)), TICK_S)
        started_s = get_cpu_time_s()
        fallen = run_random_probes(quadrupeds, loaded_platform, seconds, seed)
        rate = n * seconds / TICK_S / (get_cpu_time_s() - started_s)
        print(f"{n - fallen.sum()} of {n} upright after {seconds:g} s; {rate:,.0f} robot-steps a CPU second")


if __name__ == "__main__":
    typer.run(main)
