import numpy as np
import pytest
import torch

from eida.dynamics.nominal import NominalDynamics
from eida.navigation.observation import ObservationSettings
from eida.platforms import load_platform
from eida.policy.recipes import PUBLISHED_RECIPE
from eida.policy.symmetry import build_reflection, is_symmetric
from eida.simulation.task import Task
from eida.worlds.scene import ExactScene
from eida.worlds.world import World


def observe_drive(platform, settings, side):
    """Return the last observation of a drive through one scene, reflected if `side` is -1."""
    rng, signs, observations = np.random.default_rng(0), np.array([1, side, side]), []
    scene, pose = ExactScene(platform), np.zeros(3)
    scene.reset(World("posts", rng.uniform(-2, 2, (12, 2)) * signs[:2], 0.2, pose, [5, 2 * side]))
    tracks = np.c_[rng.uniform(-2, 2, (3, 4)) * np.tile(signs[:2], 2), np.full(3, 0.3)]

    def record_observation(batch):
        observations.append(batch[0].copy())
        return signs * rng.uniform(-0.3, 0.3, (1, 3))

    navigator = Task(observation=settings).build_navigator(platform, record_observation, False, 0.8)
    for _ in range(12):
        twist = signs * rng.uniform(0, 0.5, 3)
        pose = pose + 0.1 * twist
        navigator.command_with_tracks(scene.get_scan(pose), pose, twist, np.array([5.0, 2 * side]), tracks)
    return observations[-1]


@pytest.mark.parametrize("name", ["jackal", "go2"])
@pytest.mark.parametrize("settings", [ObservationSettings(sectors=30), PUBLISHED_RECIPE.task.observation])
def test_reflection_matches_observation_of_reflected_scene(name, settings):
    platform = load_platform(name)
    lidar = platform.lidar.model_copy(update={"beams": 10 * settings.sectors})
    platform = platform.model_copy(update={"lidar": lidar})
    observation, reflected = (observe_drive(platform, settings, side) for side in (1, -1))
    columns, signs = build_reflection(settings, platform)
    row = signs * np.r_[observation, np.ones(len(platform.axes))][columns]
    assert row[: len(observation)] == pytest.approx(reflected, abs=1e-4)
    assert row[len(observation) :].tolist() == [1] + [-1] * (len(platform.axes) - 1)


def test_robot_that_veers_or_has_offset_lidar_is_not_symmetric(jackal):
    class VeeringDynamics(NominalDynamics):
        def step(self, commands):
            return super().step(commands + 0.1 * commands[:, :1] * torch.tensor([0, 0, 1]))

    offset = jackal.model_copy(update={"lidar": jackal.lidar.model_copy(update={"y": 0.1})})
    assert is_symmetric(jackal, NominalDynamics(jackal))
    assert not is_symmetric(jackal, VeeringDynamics(jackal))
    assert not is_symmetric(offset, NominalDynamics(offset))
