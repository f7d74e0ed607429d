"""How well a platform's footprint contains its robot while it trots under excitation commands in MuJoCo."""

import mujoco
import numpy as np
import typer

from eida.geometry import Array, compute_relative_pose
from eida.navigation.excitation import ExcitationNavigator
from eida.platforms import load_platform
from eida.robots.mujoco import MujocoRobot
from eida.worlds.collision import CollisionShape, build_collision_shape

SAMPLE_S = 0.02


def get_spheres(model: mujoco.MjModel, data: mujoco.MjData, pose: Array) -> Array:
    """Return every sphere and both ends of every capsule, as `(x, y, radius)` in the frame of `pose`."""
    shapes = np.flatnonzero(model.geom_type != int(mujoco.mjtGeom.mjGEOM_BOX))
    half_axes = data.geom_xmat[shapes].reshape(-1, 3, 3)[:, :, 2] * model.geom_size[shapes, 1:2]
    ends = np.concatenate([data.geom_xpos[shapes] + half_axes, data.geom_xpos[shapes] - half_axes])
    return np.column_stack([compute_relative_pose(pose, ends)[:, :2], np.tile(model.geom_size[shapes, 0], 2)])


def compute_overhang(shape: CollisionShape, x: Array, y: Array, radius: Array) -> Array:
    """Return how far each sphere extends beyond the footprint, in metres."""
    excess_x, excess_y = np.abs(x - shape.center_x) - shape.half_length, np.abs(y) - shape.half_width
    to_box = np.hypot(excess_x.clip(min=0), excess_y.clip(min=0)) + np.maximum(excess_x, excess_y).clip(max=0)
    return to_box + radius - shape.rounding_radius


def main(platform: str = "go2", robots: int = 20, seconds: float = 30.0) -> None:
    description, unused = load_platform(platform), np.empty(0)
    robot, spheres = MujocoRobot(description, robots), []
    navigators = [ExcitationNavigator(description, seed) for seed in range(robots)]
    for _ in range(round(seconds / description.period_s)):
        commands = np.array([navigator.command(unused, unused, unused, unused) for navigator in navigators])
        for _ in range(round(description.period_s / SAMPLE_S)):
            for data, pose in zip(robot.mj_data, robot.step(commands, SAMPLE_S).best_pose, strict=True):
                mujoco.mj_kinematics(robot.model, data)
                spheres.append(get_spheres(robot.model, data, pose))
    x, y, radius = np.moveaxis(spheres, 2, 0)
    for name, extent in (("ahead", x), ("behind", -x), ("aside", np.abs(y))):
        median, p99, maximum = np.percentile((extent + radius).max(axis=1), [50, 99, 100])
        print(f"{name}: median {median:.2f} m, 99% {p99:.2f} m, at most {maximum:.2f} m")
    max_overhang = compute_overhang(build_collision_shape(description.footprint), x, y, radius).max(axis=1)
    inside, nearly_inside = np.mean(max_overhang <= 0), np.mean(max_overhang <= 0.02)
    print(f"inside the footprint {inside:.1%} of the time, within 2 cm {nearly_inside:.1%}")


if __name__ == "__main__":
    typer.run(main)
