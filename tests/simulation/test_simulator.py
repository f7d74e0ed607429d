import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env as gymnasium_check
from stable_baselines3 import SAC
from stable_baselines3.common.env_checker import check_env as sb3_check

from eida.dynamics.nominal import NominalDynamics
from eida.geometry import compute_relative_pose
from eida.navigation.observation import ObservationSettings
from eida.simulation.gymnasium_env import NavigationEnv, copy_to_numpy, make_simulator, step_simulator
from eida.simulation.sb3_env import NavigationVecEnv
from eida.simulation.simulator import Simulator, SimulatorStep
from eida.simulation.task import STATIC_TASK, Reward, Task
from eida.simulation.world_batch import build_world_batch
from eida.worlds.scene import ExactScene
from eida.worlds.world import World

MAX_FORWARD_ACTION = np.array([[1.0, 0.0]])


def build_simulator(platform, centres, **task):
    world = World("test", centres, 0.075, [0, 0, 0], [5, 0])
    disabled = dict.fromkeys(("gain_std", "unguided_share", "capped_share", "allow_for_slowness"), 0)
    deterministic_task = Task(**STATIC_TASK.model_dump() | disabled | task)
    simulator = Simulator(
        platform,
        NominalDynamics(platform),
        build_world_batch(platform, [world]),
        deterministic_task,
        1,
        in_order=True,
    )
    simulator.reset(seed=0)
    return simulator, world


def apply_action(simulator, action):
    return SimulatorStep(*step_simulator(simulator, np.array(action, float)))


def get_observation(simulator):
    return copy_to_numpy(simulator.observations)[0]


def get_pose(simulator):
    return copy_to_numpy(simulator.buffers.pose)[0]


def run_episode(simulator, action):
    steps = [apply_action(simulator, action)]
    while not steps[-1].ended[0]:
        steps.append(apply_action(simulator, action))
    return steps


def test_reward_sums_weighted_progress_and_goal_bonus(jackal):
    reward = Reward(progress=2, rewarded_speed=9, goal=10, time=0, roughness=0)
    simulator, _ = build_simulator(jackal, [[2, 2]], reward=reward)
    steps = run_episode(simulator, MAX_FORWARD_ACTION)
    assert steps[-1].reached[0]
    assert sum(result.rewards[0] for result in steps) == pytest.approx(
        2 * get_pose(simulator)[0] + 10, abs=0.15
    )


def test_episode_ends_on_collision_or_time_limit(jackal):
    simulator, _ = build_simulator(jackal, [[2, 0]], top_speed=0.5, episode_s=5, margin=0)
    assert run_episode(simulator, MAX_FORWARD_ACTION)[-1].collided[0]
    assert get_pose(simulator)[0] == pytest.approx(2 - 0.075 - 0.229 + 0.025, abs=0.025)
    simulator.reset()
    standing = run_episode(simulator, np.zeros((1, 2)))
    assert (len(standing), standing[-1].truncated[0], standing[-1].terminated[0]) == (50, True, False)


@pytest.mark.parametrize("task_settings", [{"top_speed": 0.3}, {"capped_share": 1, "speed_caps": (0.3, 0.3)}])
def test_progress_reward_is_scaled_for_slow_or_capped_robot(jackal, task_settings):
    simulator, _ = build_simulator(jackal, [[2, 2]], allow_for_slowness=True, **task_settings)
    rewards = [apply_action(simulator, MAX_FORWARD_ACTION).rewards[0] for _ in range(40)]
    assert get_pose(simulator)[0] == pytest.approx(0.3 * 4, abs=0.01)
    assert np.mean(rewards[1:]) == pytest.approx(0.1 * (2 * 1.2 - 1), abs=0.02)


@pytest.mark.parametrize("guided", [True, False])
def test_navigator_observation_matches_training_observation(jackal, guided):
    simulator, world = build_simulator(
        jackal,
        [[1.6, -0.15], [1.2, 1], [0, -1]],
        observation=ObservationSettings(),
        unguided_share=not guided,
        beams_per_sector=13,
    )
    scene, observed, rng = ExactScene(jackal), [], np.random.default_rng(0)
    scene.reset(world)
    command = twist = np.zeros((1, 3))

    def record_observation(observations):
        observed.append(observations[0].copy())
        return command

    navigator = simulator.task.build_navigator(jackal, record_observation, guided, None)
    for _ in range(8):
        action, pose = rng.uniform(-0.5, 0.5, (1, 2)), get_pose(simulator)
        command = np.array([[0.55 + 0.85 * action[0, 0], 0, np.pi / 3 * action[0, 1]]])
        navigator.command(scene.get_scan(pose), pose, twist[0], world.goal)
        difference = np.abs(observed[-1] - get_observation(simulator))
        assert np.percentile(difference[:66], 85) < 0.01  # A few sectors hit an edge in only one scan.
        guidance_start = simulator.task.observation.range_count + 1
        assert difference[66:guidance_start].max() < 1e-5
        assert difference[guidance_start:][:6].max() < 0.12  # The maps differ by a cell or two.
        assert difference[guidance_start + 6 :].max() < 1e-5
        apply_action(simulator, action)
        twist = command


def test_blind_sector_memory_tracks_obstacle_position(jackal):
    simulator, _ = build_simulator(jackal, [[0.5, 0.4]], top_speed=0.5, reverse_speed=0.5)
    for action in [[1, 0]] * 20 + [[0, -0.5]] * 6:
        apply_action(simulator, [action])
    observation = get_observation(simulator)
    x, y, _ = compute_relative_pose(get_pose(simulator), np.array([0.5, 0.4, 0])) - [0.055, 0, 0]
    assert observation[:54].min() == 4
    assert observation[54:66].min() == pytest.approx(np.hypot(x, y) - 0.075, abs=0.05)
    assert 135 + 7.5 * (observation[54:66].argmin() + 0.5) == pytest.approx(
        np.degrees(np.arctan2(y, x)) % 360, abs=10
    )
    simulator.reset()
    assert get_observation(simulator)[54:66].min() == 1.5


def test_history_is_newest_first_and_cleared_on_reset(jackal):
    settings = ObservationSettings(velocities=3, commands=1)
    simulator, _ = build_simulator(jackal, [[2, 2]], observation=settings, top_speed=1, reverse_speed=1)
    for speed in (0.2, 0.4):
        apply_action(simulator, [[speed, 0]])
    observation = get_observation(simulator)
    assert observation[-8:] == pytest.approx([0.2, 0, 0.1, 0, 0, 0, 0.2, 0])
    simulator.reset()
    assert not get_observation(simulator)[-8:].any()


def test_episode_sampling_matches_task_fractions(jackal):
    task = Task(
        unguided_share=0.3,
        capped_share=0.2,
        speed_caps=(0.4, 0.8),
        gain_std=0.1,
        building_fraction=0,
        hall_fraction=0,
    )
    simulator = make_simulator(4000, task=task, worlds=2)
    simulator.reset(seed=0)
    state = simulator.buffers
    caps = state.speed_caps[state.speed_caps.isfinite()]
    assert state.guided.float().mean() == pytest.approx(0.7, abs=0.03)
    assert (len(caps) / 4000, caps.min(), caps.max()) == pytest.approx((0.2, 0.4, 0.8), abs=0.02)
    assert state.world.bincount().tolist() == pytest.approx([1000] * 4, abs=100)
    assert state.gains.std(dim=0).tolist() == pytest.approx([0.1] * 3, abs=0.005)
    assert torch.equal(state.gains[:, 0], state.gains[:, 1])


def test_failed_episode_restarts_from_earlier_pose(jackal):
    simulator, _ = build_simulator(jackal, [[3, 0]], top_speed=1, retry_share=0.999)
    run_episode(simulator, MAX_FORWARD_ACTION)
    collision_x = get_pose(simulator)[0]
    simulator.restart_episodes(torch.tensor([True]))
    assert 0.8 <= collision_x - get_pose(simulator)[0] <= 1.6


def test_nan_action_is_rejected_and_never_corrupts_pose(jackal):
    simulator, _ = build_simulator(jackal, [[2, 2]])
    with pytest.raises(ValueError, match="finite"):
        apply_action(simulator, [[np.nan, 0]])
    simulator.step(torch.tensor([[np.nan, np.inf]]))
    assert np.isfinite(get_pose(simulator)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("platform", ["jackal", "go2"])
def test_env_passes_gymnasium_and_sb3_checkers(platform):
    gymnasium_check(gymnasium.make("eida/Navigation-v0", platform=platform, worlds=5).unwrapped)
    sb3_check(NavigationEnv(platform=platform, worlds=5))


def test_vector_env_resets_on_step_after_episode_end():
    envs = gymnasium.make_vec("eida/Navigation-v0", num_envs=16, worlds=5)
    envs.reset(seed=0)
    ended, episode_count = np.zeros(16, bool), 0
    for _ in range(60):
        observations, rewards, terminated, truncated, _ = envs.step(np.repeat(MAX_FORWARD_ACTION, 16, axis=0))
        assert observations in envs.observation_space
        assert (observations[:, -6:].any(axis=1) == ~ended).all()
        assert not rewards[ended].any() and not terminated[ended].any()
        ended = terminated | truncated
        episode_count += ended.sum()
    assert episode_count > 16


def test_vector_env_accepts_reversed_and_read_only_actions():
    envs = gymnasium.make_vec("eida/Navigation-v0", num_envs=4, worlds=5)
    actions = np.random.default_rng(0).uniform(-1, 1, (4, 2))
    observed = []
    for view in (actions, actions[::-1, ::-1].copy()[::-1, ::-1], np.broadcast_to(actions, (4, 2))):
        envs.reset(seed=0)
        observed.append(envs.step(view)[0])
    np.testing.assert_array_equal(observed[1:], [observed[0], observed[0]])


def test_sb3_env_resets_immediately_and_returns_terminal_observation():
    envs = NavigationVecEnv(4, task=Task(episode_s=0.2), worlds=5)
    envs.seed(0)
    envs.reset()
    for _ in range(2):
        observations, _, ended, infos = envs.step(np.tile([[-0.4, 0]], (4, 1)))
    assert ended.all() and not observations[:, -6:].any()
    assert all(info["TimeLimit.truncated"] and info["terminal_observation"][-6:].any() for info in infos)


def test_sb3_sac_learns_to_make_progress():
    # A short run needs an easier task: with the default one, SAC first learns to stand still.
    task = STATIC_TASK.model_copy(
        update={"episode_s": 10, "retry_share": 0, "reward": Reward(collision=2, roughness=0, closeness=0)}
    )
    envs = NavigationVecEnv(32, task=task, worlds=30)
    model = SAC(
        "MlpPolicy", envs, learning_rate=2e-3, gamma=0.9, tau=0.02, ent_coef=0.02, batch_size=128,
        learning_starts=3000, gradient_steps=2, policy_kwargs={"net_arch": [64, 64]}, seed=0, device="cpu",
    )  # fmt: skip

    def measure_progress_and_collisions():
        envs.seed(1)
        observations, progress_m, collision_count = envs.reset(), 0, 0
        for _ in range(100):
            observations, _, _, infos = envs.step(model.predict(observations, deterministic=True)[0])
            progress_m, collision_count = (
                progress_m + envs.simulator.buffers.progress.sum().item(),
                collision_count + sum(info.get("collided", 0) for info in infos),
            )
        return progress_m, collision_count

    initial_progress_m, initial_collision_count = measure_progress_and_collisions()
    model.learn(40_000)
    progress_m, collision_count = measure_progress_and_collisions()
    assert progress_m > 1.5 * initial_progress_m
    assert progress_m / collision_count > 3 * initial_progress_m / initial_collision_count
