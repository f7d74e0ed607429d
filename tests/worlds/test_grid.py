import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from eida.geometry import compose_poses
from eida.platforms import load_platform
from eida.safety.footprint_distance import sample_outline
from eida.worlds.buildings import generate_building
from eida.worlds.collision import MAX_CLEARANCE_M, build_collision_shape, compute_grid_clearance
from eida.worlds.generate import WorldPurpose
from eida.worlds.grid import build_grid, cast_ray

ORIGIN = np.array([-3.0, 1.5])


def sample_grid(rng, cell_m, fill):
    return build_grid(rng.random((60, 80)) < fill, *ORIGIN, cell_m)


def get_solid_corners(grid):
    """Return the lower-left corner of each solid cell."""
    return (grid.origin_x, grid.origin_y) + grid.cell_m * np.argwhere(grid.distances == 0)[:, ::-1]


def test_distances_match_scipy():
    is_solid = np.random.default_rng(0).random((700, 600)) < 2e-6
    distances = build_grid(is_solid, 0, 0, 0.05).distances
    expected = ndimage.distance_transform_cdt(np.pad(~is_solid, 1))
    assert expected.max() > 255
    np.testing.assert_array_equal(distances, np.minimum(expected, 255))


@pytest.mark.parametrize(("cell_m", "fill"), [(0.05, 0.002), (0.1, 0.02), (0.023, 0.2)])
def test_ray_matches_intersection_with_every_cell(cell_m, fill):
    rng = np.random.default_rng(1)
    grid = sample_grid(rng, cell_m, fill)
    corners = get_solid_corners(grid)
    for angle in [0, np.pi / 2, np.pi, -np.pi / 2, *rng.uniform(-np.pi, np.pi, 400)]:
        start = ORIGIN + cell_m * rng.uniform(0, (80, 60))
        direction = np.array([np.cos(angle), np.sin(angle)])
        with np.errstate(divide="ignore"):
            crossings = (np.stack([corners, corners + cell_m]) - start) / direction
        entries, exits = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
        expected = max(entries[(entries <= exits) & (exits > 0)].min(), 0)
        assert cast_ray(grid, *start, *direction, 2.5) == pytest.approx(
            expected if expected <= 2.5 else np.inf
        )


def test_ray_from_outside_grid_has_zero_range():
    assert cast_ray(sample_grid(np.random.default_rng(0), 0.05, 0), 50.0, -50.0, 1.0, 0.0, 5.0) == 0


@pytest.mark.parametrize("name", ["jackal", "go2"])
def test_clearance_matches_distance_between_sampled_outlines(name):
    rng, shape = np.random.default_rng(2), build_collision_shape(load_platform(name).footprint)
    grid = sample_grid(rng, 0.1, 0.006)
    corners, outline = get_solid_corners(grid), sample_outline(shape, 0.004)
    cell_points = np.mgrid[0:0.1:21j, 0:0.1:21j].reshape(2, -1).T
    solid_points, collision_count = KDTree((corners[:, None] + cell_points).reshape(-1, 2)), 0
    for _ in range(150):
        pose = np.r_[ORIGIN + rng.uniform(0, (8, 6)), rng.uniform(-np.pi, np.pi)]
        # Scaled copies of the outline find a cell that lies wholly inside the footprint.
        points = np.vstack([scale * outline for scale in (1, 0.8, 0.6, 0.4, 0.2)])
        points = compose_poses(pose, np.c_[points, np.zeros(len(points))])[:, :2]
        expected = solid_points.query(points, distance_upper_bound=MAX_CLEARANCE_M)[0].min()
        clearance = compute_grid_clearance(grid, shape, *pose)
        assert max(clearance, 0) == pytest.approx(min(expected, MAX_CLEARANCE_M), abs=0.005)
        collision_count += clearance < 0
    assert 20 < collision_count < 130


@pytest.mark.parametrize("number", range(3))
def test_generated_building_is_reproducible_and_mostly_connected(jackal, number):
    grid, repeated, other = (
        generate_building(jackal, purpose, number)
        for purpose in (WorldPurpose.TRAINING, WorldPurpose.TRAINING, WorldPurpose.EVALUATION)
    )
    assert np.array_equal(grid.distances, repeated.distances)
    assert not np.array_equal(grid.distances, other.distances)
    fits = grid.cell_m * ndimage.distance_transform_edt(grid.distances) > jackal.planner.inscribed_radius
    areas = np.bincount(ndimage.label(fits)[0].ravel())[1:]
    assert areas.max() > 0.8 * areas.sum()
