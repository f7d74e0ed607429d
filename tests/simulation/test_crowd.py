import numpy as np
import pytest
import torch
from scipy import stats

from eida.dynamics.nominal import NominalDynamics
from eida.errors import EidaError
from eida.simulation.crowd import HEADING, SPEED
from eida.simulation.gymnasium_env import make_simulator
from eida.simulation.random_numbers import sample_noise, sample_uniform, seed_generator
from eida.simulation.simulator import Simulator
from eida.simulation.task import Task
from eida.simulation.training_worlds import generate_halls, generate_windows, generate_world_batch
from eida.simulation.world_batch import WorldKind, build_world_batch
from eida.tracking.tracks import RADIUS, VX
from eida.worlds.generate import WorldPurpose
from eida.worlds.grid import build_grid

TASK = Task(top_speed=1, reverse_speed=1, capped_share=0, cheap_lidar_fraction=0)
TRACKS_START = TASK.observation.sectors + TASK.observation.blind_sectors


def build_hall_simulator(platform, discs):
    """Return a robot at rest at (6, 6), heading along x, among discs of `x, y, speed along x, radius`."""
    worlds = build_world_batch(platform, generate_halls(platform, WorldPurpose.TRAINING, 1))
    worlds = worlds._replace(kinds=np.array([WorldKind.HALL]))
    simulator = Simulator(platform, NominalDynamics(platform), worlds, TASK, 1, in_order=True)
    simulator.reset(0)
    state = simulator.buffers
    state.pose[0], state.discs[0], state.estimates[0] = torch.tensor([6, 6, 0]), 0, 0
    for row, (x, y, speed, radius) in zip(state.discs[0], discs, strict=False):
        row[[0, 1, VX, RADIUS, SPEED, HEADING]] = row.new_tensor([x, y, speed, radius, speed, 0])
    return simulator


def get_forward_track_range(simulator):
    simulator.step(torch.zeros(1, 2))
    return simulator.observations[0, TRACKS_START].item()


def test_track_is_observed_after_confirmation_delay(jackal):
    simulator = build_hall_simulator(jackal, [(8, 6, 0, 0.5)])
    ranges = [get_forward_track_range(simulator) for _ in range(6)]
    assert ranges == pytest.approx([4, 4, 4, 1.5, 1.5, 1.5], abs=0.12)
    assert simulator.observations[0, : TASK.observation.sectors].min() == pytest.approx(1.5 - 0.055, abs=0.01)


def test_occluded_disc_and_disc_behind_robot_are_not_tracked(jackal):
    simulator = build_hall_simulator(jackal, [(8, 6, 0, 0.5), (10, 6, 0, 0.3), (4, 6, 0, 0.3)])
    for _ in range(6):
        simulator.step(torch.zeros(1, 2))
    assert (simulator.buffers.estimates[0, :3, RADIUS] > 0).tolist() == [True, False, False]


def test_moving_disc_collides_with_stationary_robot_after_intrusion_penalty(jackal):
    simulator, rewards = build_hall_simulator(jackal, [(4.87, 6, 1, 0.4)]), []
    while not (step := simulator.step(torch.zeros(1, 2))).collided[0] and len(rewards) < 20:
        rewards.append(step.rewards.item())
    assert len(rewards) == 4  # The gap starts at 0.5 m.
    assert np.diff(rewards) == pytest.approx(-0.1 * TASK.reward.intrusion / 3 * 0.1 / 0.5, abs=0.01)


def test_episodes_follow_world_fractions_and_people_stay_in_free_space(jackal):
    task = Task(building_fraction=0.5, hall_fraction=0.2)
    worlds = generate_world_batch(jackal, task, WorldPurpose.TRAINING, 8)
    simulator = Simulator(jackal, NominalDynamics(jackal), worlds, task, 600)
    simulator.reset(0)
    indices = simulator.buffers.world.numpy().copy()
    assert np.bincount(worlds.kinds[indices]) / 600 == pytest.approx([0.3, 0.5, 0.2], abs=0.06)
    for _ in range(20):
        simulator.step(torch.tensor([[-0.6, 0]]).expand(600, 2))
    is_in_free_space = []
    for world, discs in zip(indices, simulator.buffers.discs.numpy(), strict=True):
        for position in discs[discs[:, RADIUS] > 0, :2]:
            column, row = ((position - worlds.grid_frames[world, :2]) / 0.05).astype(int)
            cell = worlds.grid_offsets[world] + row * worlds.grid_column_counts[world] + column
            is_in_free_space.append(worlds.grid_distances[cell] > 0)
    assert len(is_in_free_space) > 1000 and np.mean(is_in_free_space) > 0.98


def test_cheap_lidar_perturbs_only_its_fraction_of_scans():
    task = Task(cheap_lidar_fraction=0.25, building_fraction=0, hall_fraction=0)
    simulator = make_simulator(400, task=task, worlds=2)
    simulator.reset(0)
    assert simulator.buffers.scan.isnan().any(dim=1).float().mean() == pytest.approx(0.25, abs=0.07)


def test_kernel_generator_has_expected_distributions():
    generator = np.zeros(1, np.int64)
    seed_generator(generator, np.float32(0))
    assert (
        stats.kstest([sample_uniform(generator, 2.0, 5.0) for _ in range(5000)], "uniform", (2, 3)).pvalue
        > 0.01
    )
    assert np.std([sample_noise(generator, 0.3) for _ in range(5000)]) == pytest.approx(0.3, rel=0.03)


@pytest.mark.parametrize("cell_m", [0.02, 0.1])
def test_windows_of_user_map_have_a_path_around_thin_wall(jackal, cell_m):
    is_solid = np.zeros((round(5 / cell_m), round(9 / cell_m)), bool)
    is_solid[: round(3.5 / cell_m), round(4.5 / cell_m)] = True
    window, _ = generate_windows(jackal, WorldPurpose.TRAINING, 2, build_grid(is_solid, 70, -20, cell_m))
    assert window.grid.cell_m == cell_m
    worlds = build_world_batch(jackal, [window])
    potential = worlds.potentials.reshape(-1, worlds.column_counts[0])
    assert np.isinf(potential[20, 5:-5]).sum() < 40 and np.isinf(potential[20, 20:-20]).any()


def test_map_without_room_is_rejected(jackal):
    with pytest.raises(EidaError, match="no free area"):
        generate_windows(jackal, WorldPurpose.TRAINING, 1, build_grid(np.zeros((8, 90), bool), 0, 0, 0.05))
