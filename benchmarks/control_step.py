"""CPU time of one step of `eida drive`: scan processing, tracking, both planners, the policy and the safety layer."""

import time
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from eida.deployment.simulated_deployment import DeployedController, DriveSettings
from eida.evaluation.grid_worlds import BUILDING, WorldOptions, generate_grid_world
from eida.evaluation.routes.planning import compute_arc_lengths
from eida.evaluation.world_selection import load_worlds
from eida.navigation.sensor_model import SensorMessages
from eida.navigation.trial import run_trial
from eida.policy.exported import ExportedPolicy
from eida.robots.interface import Interface
from eida.robots.model import ModelRobot
from eida.worlds.generate import WorldPurpose
from eida.worlds.scene import ExactScene
from eida.worlds.world import World
from tests.ros.fake_client import FakeRosClient, drive_to_goal

STEP_COUNT = 600
INTERFACE = Interface(gain_yaw=1.25, lag_s=0.1)
BUILDING_NUMBERS = range(1000, 1010)
SHORT_ROUTE_M, PEOPLE_COUNT = 6.0, 6


class _StepLimitError(Exception):
    pass


def measure_step_times_ms(policy: ExportedPolicy, world: World, goal: np.ndarray) -> list[float]:
    """Return the time from each step's result to the next command, which excludes the simulation."""
    client = FakeRosClient(policy.platform, INTERFACE, world, tick_s=0.02)
    simulate, times_ms, result_times_s = client.step, [], []

    def run_timed_step(command: np.ndarray, duration_s: float) -> object:
        if result_times_s and client.goal is not None:
            times_ms.append(1000 * (time.thread_time() - result_times_s.pop()))
        if len(times_ms) == STEP_COUNT:
            raise _StepLimitError
        result = simulate(command, duration_s)
        result_times_s[:] = [time.thread_time()]
        return result

    client.step = run_timed_step
    with suppress(_StepLimitError):
        drive_to_goal(client, goal, policy.navigator(speed_cap=0.5))
    return times_ms


def measure_route_step_times_ms(policy: ExportedPolicy, world: World) -> list[float]:
    """Return the deployed controller's time for each step of a trial at 1 m/s, except the first, which builds it."""
    platform, times_ms = policy.platform, []
    controller = DeployedController(platform, policy.navigator(speed_cap=1.0), DriveSettings(speed_cap=1.0))
    process_messages = controller.process_messages

    def run_timed_step(messages: SensorMessages, goal: np.ndarray) -> np.ndarray:
        start_s = time.process_time()
        command = process_messages(messages, goal)
        times_ms.append(1000 * (time.process_time() - start_s))
        return command

    controller.process_messages = run_timed_step
    run_trial(controller, ModelRobot(platform, [INTERFACE]), ExactScene(platform), platform, world, seed=0)
    return times_ms[1:]


def find_long_route(policy: ExportedPolicy) -> World:
    """Return the world with the longest route among the buildings `BUILDING_NUMBERS`, with people."""
    options = WorldOptions(people_count=PEOPLE_COUNT, speed_limit=1.0)
    worlds = (
        generate_grid_world(policy.platform, WorldPurpose.VALIDATION, number, BUILDING, options)
        for number in BUILDING_NUMBERS
    )
    return max(worlds, key=lambda world: world.reference_length_m)


def split_route(world: World) -> list[World]:
    """Return a world for each consecutive `SHORT_ROUTE_M` of the route, so that both lengths cover the same floor."""
    arc_lengths_m = compute_arc_lengths(world.route)
    indices = arc_lengths_m.searchsorted(np.arange(0, arc_lengths_m[-1], SHORT_ROUTE_M))
    routes = [world.route[first : last + 1] for first, last in pairwise(indices)]
    return [
        replace(
            world,
            start=np.append(route[0], np.arctan2(*(route[1] - route[0])[::-1])),
            goal=route[-1],
            route=route,
            reference_length_m=SHORT_ROUTE_M,
            time_limit_s=30.0,
        )
        for route in routes
    ]


def print_percentiles(name: str, times_ms: np.ndarray) -> None:
    median, high, maximum = np.percentile(times_ms, [50, 99, 100])
    print(
        f"{name:<36}{len(times_ms):5} steps  median {median:.1f} ms  99% {high:.1f} ms  max {maximum:.1f} ms"
    )


def main() -> None:
    policy = ExportedPolicy.load("shipped")
    tight = load_worlds("tight:0:4", policy.platform)
    posts = World("posts", np.random.default_rng(0).uniform(1, 30, (500, 2)), 0.075, np.zeros(3), np.zeros(2))
    cases = {
        "tight worlds, goal at 10 m": [(world, world.goal) for world in tight],
        "posts, goal at 13 m, diagonal": [(posts, np.array([9.15, 9.15]))],
        "posts, goal at 1 km, diagonal": [(posts, np.array([707.0, 707.0]))],
    }
    measure_step_times_ms(policy, tight[0], tight[0].goal)  # Compiles.
    for name, runs in cases.items():
        print_percentiles(name, np.concatenate([measure_step_times_ms(policy, *run) for run in runs]))
    world = find_long_route(policy)
    name = f"{world.reference_length_m:.0f} m route, people"
    route_cases = {
        f"{SHORT_ROUTE_M:.0f} m routes, people": split_route(world),
        name: [world],
        f"{name}, no prior map": [replace(world, prior_map=None)],
    }
    measure_route_step_times_ms(policy, replace(world, time_limit_s=5.0))  # Compiles.
    for name, worlds in route_cases.items():
        print_percentiles(
            name, np.concatenate([measure_route_step_times_ms(policy, world) for world in worlds])
        )


if __name__ == "__main__":
    main()
