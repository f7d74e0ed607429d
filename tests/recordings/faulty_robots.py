"""Generators of robots that drop, block, ignore or steer their commands, on top of `synthetic`."""

import numpy as np

from tests.recordings.synthetic import (
    TICK_S,
    TRUTH,
    Run,
    draw_step_commands,
    integrate_poses,
    simulate_twists,
)


def draw_levels(vx_levels, wz_levels, seconds=90, seed=0):
    """Return commands at 100 Hz, (ticks, 3), that hold random pairs of these levels for 1.5 to 3.5 s."""
    rng = np.random.default_rng(seed)
    levels = np.column_stack(
        [rng.choice(vx_levels, seconds), np.zeros(seconds), rng.choice(wz_levels, seconds)]
    )
    levels[0] = 0
    return np.repeat(levels, 10 * rng.integers(15, 36, seconds), axis=0)[: 100 * seconds]


def build_expiring_run(message_ticks, timeout_s, interface=TRUTH, seed=0, noise=0.02, acceleration=np.inf):
    """Return a run whose commands arrive at `message_ticks`, and are dropped after `timeout_s`."""
    ticks = np.arange(6000)
    latest = message_ticks[np.searchsorted(message_ticks, ticks, "right") - 1]
    commands = draw_step_commands(60, seed)[latest]
    active_commands = commands * (ticks - latest < round(timeout_s / TICK_S))[:, None]
    motion = simulate_twists(active_commands, interface)
    for tick in ticks[1:] if np.isfinite(acceleration) else ():
        change = motion[tick] - motion[tick - 1]
        motion[tick] = motion[tick - 1] + change.clip(-acceleration * TICK_S, acceleration * TICK_S)
    return Run.simulate(commands, motion=motion, noise=noise, seed=seed)


def build_blocked_reverse_run(commands, distance_m, interface=TRUTH, noise=0.02):
    """Return a run in which the robot reverses `distance_m` at most before it must drive forward again."""
    executed, reversed_m = commands.copy(), 0.0
    for tick, vx in enumerate(commands[:, 0]):
        reversed_m = 0.0 if vx > 0 else reversed_m - vx * interface.gain_x * TICK_S
        if reversed_m > distance_m:
            executed[tick, 0] = 0
    return Run.simulate(commands, motion=simulate_twists(executed, interface), noise=noise)


def build_dead_zone_run(commands, sizes, subtracted, interface=TRUTH, noise=0.02):
    """Return a run with dead zones. `sizes` is per axis, (3,), or forward and reverse, (2, 3)."""
    limits = np.where(commands > 0, *np.broadcast_to(sizes, (2, 3)))
    executed = (
        commands - commands.clip(-limits, limits) if subtracted else commands * (np.abs(commands) > limits)
    )
    return Run.simulate(commands, motion=simulate_twists(executed, interface), noise=noise)


def build_rounded_echo_run(commands, resolution_m, latency_s=0.0, interface=TRUTH):
    """Return a run with a measured heading, and a position that integrates the vx command and is rounded."""
    motion = simulate_twists(commands, interface)
    motion[:, 0] = np.r_[np.zeros(round(latency_s / TICK_S)), commands[:, 0]][: len(commands)]
    poses = integrate_poses(motion)
    poses[:, :2] = np.round(poses[:, :2] / resolution_m) * resolution_m
    # The reported speed is the rounded position, differenced over 0.2 s.
    displacements = poses[:, :2] - np.vstack([np.repeat(poses[:1, :2], 20, axis=0), poses[:-20, :2]])
    motion[:, 0] = (
        displacements[:, 0] * np.cos(poses[:, 2]) + displacements[:, 1] * np.sin(poses[:, 2])
    ) / 0.2
    return Run(commands, motion, poses)


def build_car_run(commands, wheelbase_m, max_steering, steers_by_angle, interface=TRUTH, noise=0.02):
    """Return a bicycle model's run. cmd_wz is a steering angle, or a yaw rate that a controller turns into one."""
    vx, _, wz = commands.T
    angles = wz if steers_by_angle else np.arctan(wheelbase_m * wz / np.where(vx == 0, np.inf, vx))
    actuated = np.column_stack([vx, 0 * vx, angles.clip(-max_steering, max_steering)])
    motion = simulate_twists(actuated, interface.model_copy(update={"gain_yaw": 1.0}))
    motion[:, 2] = motion[:, 0] * np.tan(motion[:, 2]) / wheelbase_m
    return Run.simulate(commands, motion=motion, noise=noise)
