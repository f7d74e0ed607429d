import numpy as np
import pytest

from eida.geometry import compute_relative_pose
from eida.platforms.platform import Footprint, LidarSettings
from eida.worlds.collision import MAX_CLEARANCE_M, build_collision_shape, compute_cylinder_clearance
from eida.worlds.scene import ExactScene
from eida.worlds.world import World


def build_scene(platform, centres, radius=0.075):
    scene = ExactScene(platform)
    scene.reset(World("test", centres, radius, np.zeros(3), np.zeros(2)))
    return scene


def cast_rays_brute_force(lidar, pose, centres, radius):
    origin = pose[:2] + np.array(
        [[np.cos(pose[2]), -np.sin(pose[2])], [np.sin(pose[2]), np.cos(pose[2])]]
    ) @ [lidar.x, lidar.y]
    angles = pose[2] + lidar.yaw + np.linspace(lidar.angle_min, lidar.angle_max, lidar.beams)
    offsets = centres - origin
    projections = np.column_stack([np.cos(angles), np.sin(angles)]) @ offsets.T
    discriminant = projections**2 - (offsets**2).sum(axis=1) + radius**2
    hits = projections - np.sqrt(np.abs(discriminant))
    return np.where((discriminant >= 0) & (hits > 0) & (hits <= lidar.range_max), hits, np.inf).min(axis=1)


@pytest.mark.parametrize("seed", range(30))
def test_scans_match_brute_force_for_any_lidar_and_mount(jackal, seed):
    rng = np.random.default_rng(seed)
    first, x, y, yaw = rng.uniform(-3, 0), *rng.uniform(-0.2, 0.2, 2), rng.uniform(-4, 4)
    span = 2 * np.pi if seed % 3 == 0 else rng.uniform(1, 6)
    lidar = LidarSettings(
        beams=rng.integers(54, 1500), angle_min=first, angle_max=first + span, range_max=5, x=x, y=y, yaw=yaw
    )
    pose, radius = rng.uniform(-10, 10, 3), rng.uniform(0.02, 0.3)
    centres = rng.uniform(-6, 6, (150, 2))
    centres = pose[:2] + centres[np.hypot(*centres.T) > radius + 0.3]
    scan = build_scene(jackal.model_copy(update={"lidar": lidar}), centres, radius).get_scan(pose)
    np.testing.assert_allclose(scan, cast_rays_brute_force(lidar, pose, centres, radius), atol=1e-6)


def test_scan_starts_on_right_and_measures_from_mount(jackal):
    scan = build_scene(jackal, [[2, 0], [0.055 - 1, -1]]).get_scan(np.zeros(3))
    assert scan[360] == pytest.approx(2 - 0.055 - 0.075, abs=1e-3)
    assert scan[0] == pytest.approx(np.sqrt(2) - 0.075, abs=1e-3)
    assert scan[-1] == np.inf


@pytest.mark.parametrize("seed", range(20))
def test_clearance_matches_densely_sampled_footprint(seed):
    rng = np.random.default_rng(seed)
    shape = build_collision_shape(Footprint(length=0.7, width=0.4, center_x=0.1))
    pose, centre = rng.uniform(-0.6, 0.6, 3) * [1, 1, 5], rng.uniform(-0.6, 0.6, 2)
    body = np.stack(np.meshgrid(np.linspace(-0.25, 0.45, 351), np.linspace(-0.2, 0.2, 201)), axis=-1)
    expected = np.linalg.norm(body - compute_relative_pose(pose, np.r_[centre, 0])[:2], axis=-1).min() - 0.075
    assert compute_cylinder_clearance(centre[None], 0.075, shape, *pose) == pytest.approx(
        min(expected, MAX_CLEARANCE_M), abs=2e-3
    )


def test_circular_footprint_clearance_is_independent_of_yaw():
    shape = build_collision_shape(Footprint(length=0.4, width=0.4, corner_radius=0.2))
    clearances = [
        compute_cylinder_clearance(np.array([[0.5, 0.0]]), 0.1, shape, 0.0, 0.0, yaw)
        for yaw in np.linspace(0, 6, 9)
    ]
    assert clearances == pytest.approx([0.2] * 9)


def test_scene_detects_corner_collision_between_poses(jackal):
    corner = np.array([[0.0, 0.309 + 0.07]])
    start_pose, end_pose = np.array([0, 0, 0.5]), np.array([0, 0, 1.15])
    assert not build_scene(jackal, corner).has_collided(end_pose)
    scene = build_scene(jackal, corner)
    assert not scene.has_collided(start_pose)
    assert scene.has_collided(end_pose)
