"""Steps per second of the 2D simulator and its adapters, against JaxNav and IR-SIM with the same beam count."""

import json
import tempfile
from pathlib import Path

import irsim
import jax
import numpy as np
import torch
from jaxmarl.environments.jaxnav import JaxNav

from benchmarks.timing import measure_seconds_per_call, run_per_core_count
from eida.dynamics.nominal import NominalDynamics
from eida.platforms import Platform, load_platform
from eida.simulation.gymnasium_env import NavigationEnv, NavigationVectorEnv
from eida.simulation.sb3_env import NavigationVecEnv
from eida.simulation.simulator import Simulator
from eida.simulation.task import STATIC_TASK
from eida.simulation.world_batch import build_world_batch
from eida.worlds.barn import load_barn_world
from eida.worlds.world import World

TASK = STATIC_TASK.model_copy(update={"beams_per_sector": 2, "unguided_share": 0})
BEAM_COUNT = TASK.beams_per_sector * TASK.observation.sectors
ROBOT_COUNT = 256


def build_irsim_step(platform: Platform, world: World):
    lidar, footprint = platform.lidar, platform.footprint
    scene = {
        "world": {"height": 16, "width": 8, "offset": [-6, -1], "step_time": platform.period_s},
        "robot": [
            {
                "kinematics": {"name": "diff"},
                "shape": {"name": "rectangle", "length": footprint.length, "width": footprint.width},
                "state": world.start.tolist(),
                "goal": [*world.goal.tolist(), 0],
                "sensors": [
                    {
                        "name": "lidar2d",
                        "range_max": TASK.observation.range_max,
                        "angle_range": lidar.angle_max - lidar.angle_min,
                        "number": BEAM_COUNT,
                    }
                ],
            }
        ],
        "obstacle": [
            {"shape": {"name": "circle", "radius": world.radius}, "state": [*centre, 0], "static": True}
            for centre in world.centres.tolist()
        ],
    }
    with tempfile.TemporaryDirectory() as directory:
        (file := Path(directory, "world.yaml")).write_text(json.dumps(scene))
        env = irsim.make(str(file), display=False, disable_all_plot=True, log_level="ERROR")
    return lambda: env.step(np.array([[0.5], [1.0]]))  # A collision-free circle.


def build_jaxnav_step(robot_count=ROBOT_COUNT):
    """Build a step on JaxNav's own small grid maps. It does not restart ended episodes, which favours JaxNav."""
    env = JaxNav(num_agents=1, lidar_num_beams=BEAM_COUNT, lidar_max_range=TASK.observation.range_max)
    keys = jax.random.split(jax.random.key(0), robot_count)
    state, step = jax.vmap(env.reset)(keys)[1], jax.jit(jax.vmap(env.step_env))
    actions = {"agent_0": jax.random.uniform(keys[0], (robot_count, 2))}
    return lambda: jax.block_until_ready(step(keys, state, actions))


def build_eida_steps(platform: Platform, world: World):
    """Return, by name, the robot count and a function that steps the robots, including restarts."""
    worlds, rng = build_world_batch(platform, [world]), np.random.default_rng(0)
    single, vector, sb3 = (
        NavigationEnv(task=TASK, worlds=1),
        NavigationVectorEnv(ROBOT_COUNT, task=TASK, worlds=1),
        NavigationVecEnv(ROBOT_COUNT, task=TASK, worlds=1),
    )
    for env in (single, vector, sb3):
        env.simulator = Simulator(platform, NominalDynamics(platform), worlds, TASK, env.simulator.n)
        env.reset()
    actions = rng.uniform(-1, 1, (ROBOT_COUNT, 2))

    def step_simulator() -> None:
        sb3.simulator.restart_episodes(sb3.simulator.step(torch.from_numpy(actions)).ended)

    def step_single_env() -> None:
        if any(single.step(actions[0])[2:4]):
            single.reset()

    return {
        "eida Simulator": (ROBOT_COUNT, step_simulator),
        "eida Gymnasium VectorEnv": (ROBOT_COUNT, lambda: vector.step(actions)),
        "eida SB3 VecEnv": (ROBOT_COUNT, lambda: sb3.step(actions)),
        "eida Gymnasium Env": (1, step_single_env),
    }


def compare_simulators(cores: int) -> None:
    platform, world = load_platform("jackal"), load_barn_world(150)
    baselines = {
        "IR-SIM": (1, build_irsim_step(platform, world)),
        "JaxNav": (ROBOT_COUNT, build_jaxnav_step()),
    }
    implementations = baselines | build_eida_steps(platform, world)
    print(f"BARN world {world.name}: {len(world.centres)} cylinders, {BEAM_COUNT} beams")
    times = measure_seconds_per_call({name: step for name, (_, step) in implementations.items()}, round_s=0.3)
    for name, (robot_count, _) in implementations.items():
        print(f"{cores} core(s)  {name:26} {robot_count:4} robots {robot_count / times[name]:9,.0f} steps/s")


if __name__ == "__main__":
    run_per_core_count("benchmarks.simulator", compare_simulators)
