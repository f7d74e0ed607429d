"""`python -m benchmarks._entry_point_case FUNCTION ARGUMENT...`: run one case of `entry_points`.

Each function imports only what a user's script would.
"""

import os
import sys
import timeit
from functools import partial

import numpy as np
from numba.core import event

import eida

STEP_COUNT, PLAN_COUNT = 200, 100


class CompilationListener(event.Listener):
    def on_start(self, compilation: event.Event) -> None:
        print("compiling", compilation.data["dispatcher"])

    def on_end(self, _: event.Event) -> None:
        pass


def run_cli(*arguments: str) -> None:
    from eida.cli import app

    app(list(arguments), standalone_mode=False)


def write_logs(directory: str) -> None:
    """Write 10.csv and 100.csv: that many minutes, at 50 Hz, of a robot with a first-order response."""
    from scipy.signal import lfilter

    for minutes in (10, 100):
        rng = np.random.default_rng(minutes)
        commands = np.repeat(rng.uniform(-1, 1, (30 * minutes, 3)) * [1, 0, 1], 100, axis=0)
        twists = lfilter([0, 0.08], [1, -0.9], commands, axis=0)
        yaw = np.cumsum(twists[:, 2]) / 50
        positions = np.cumsum(twists[:, 0] * np.exp(1j * yaw)) / 50
        poses, odometry = (
            np.column_stack([positions.real, positions.imag, yaw]),
            twists + rng.normal(0, 0.01, twists.shape),
        )
        table = eida.Recording.from_arrays(np.arange(len(yaw)) / 50, commands, odometry, poses, 0 * yaw).table
        table.drop(columns=["group", "family", "flagged"]).to_csv(
            f"{directory}/{minutes}.csv", index=False, float_format="%.5f"
        )


def read_log(log: str) -> None:
    eida.read_logs(log)


def calibrate_log(log: str) -> None:
    eida.calibrate_from_logs(log)


def run_probing_study(session_count: str) -> None:
    eida.run_calibration_study(
        "go2", "model", session_count=int(session_count), max_duration_s=15, methods=["default"]
    )


def fit_log(log: str) -> None:
    eida.fit_dynamics(log, "jackal")


def _run_steps(simulator) -> None:
    simulator.reset(0)
    actions = simulator.buffers.actions.clone().uniform_(-1, 1)
    for _ in range(STEP_COUNT):
        simulator.restart_episodes(simulator.step(actions).ended)


def step_simulator(robot_count: str) -> None:
    from eida.simulation.gymnasium_env import make_simulator

    _run_steps(make_simulator(int(robot_count), platform="b2"))


def _step_adapter(envs) -> None:
    envs.reset()
    actions = np.random.default_rng(0).uniform(-1, 1, (envs.num_envs, 3))
    for _ in range(STEP_COUNT):
        envs.step(actions)


def step_gymnasium(robot_count: str) -> None:
    from eida.simulation.gymnasium_env import NavigationVectorEnv

    _step_adapter(NavigationVectorEnv(int(robot_count), platform="b2"))


def step_sb3(robot_count: str) -> None:
    from eida.simulation.sb3_env import NavigationVecEnv

    _step_adapter(NavigationVecEnv(int(robot_count), platform="b2"))


def _build_post_world(area_m2: str):
    """Return a square world with one post per square metre, whose start and goal are opposite corners."""
    from eida.worlds.world import World

    side = float(area_m2) ** 0.5
    centres = np.random.default_rng(0).uniform(1, side - 1, (int(area_m2), 2))
    return World("posts", centres, 0.075, np.zeros(3), np.full(2, side))


def simulate_area(area_m2: str) -> None:
    from eida.dynamics.nominal import NominalDynamics
    from eida.simulation.simulator import Simulator
    from eida.simulation.task import Task
    from eida.simulation.world_batch import build_world_batch

    jackal = eida.load_platform("jackal")
    _run_steps(
        Simulator(
            jackal,
            NominalDynamics(jackal),
            build_world_batch(jackal, [_build_post_world(area_m2)]),
            Task(),
            2560,
        )
    )


def plan_paths(area_m2: str) -> None:
    from eida.navigation.costmap import Costmap
    from eida.navigation.planner import plan_free_path

    world = _build_post_world(area_m2)
    costmap = Costmap.from_world(eida.load_platform("jackal").planner, world)
    for _ in range(PLAN_COUNT):
        assert plan_free_path(costmap, world.start[:2], world.goal) is not None


def time_navfn() -> None:
    from eida.navigation.navfn import plan_path

    if "EIDA_NAVFN_REFERENCE" not in os.environ:
        print("Navfn on ROS's reference maps: skipped, as EIDA_NAVFN_REFERENCE is not set.")
        return
    maps, times_ms = np.load(os.environ["EIDA_NAVFN_REFERENCE"]), []
    for index in range(0, 300, 30):
        endpoints = (tuple(maps[f"{end}_{index}"].tolist()) for end in ("robot", "goal"))
        call = partial(plan_path, maps[f"costmap_{index}"], *endpoints)
        times_ms.append(1000 * np.median(timeit.repeat(call, number=1, repeat=30)))
    print(f"Navfn on ROS's reference maps: {min(times_ms):.2f} to {max(times_ms):.2f} ms")


def train_policy(transition_count: str) -> None:
    eida.train_policy("go2", "nominal", transition_count=int(transition_count))


def evaluate_policy(world_count: str) -> None:
    eida.evaluate_navigator("shipped", "model", worlds=f"generated:0:{world_count}", trial_count=1)


if __name__ == "__main__":
    event.register("numba:compile", CompilationListener())
    globals()[sys.argv[1]](*sys.argv[2:])
