"""`python -m benchmarks.ros_barn [WORLDS [ROS_VERSION]]`: the Gazebo Jackal under `eida drive`, over real ROS."""

import sys

from eida.evaluation.world_selection import load_worlds
from eida.platforms import load_platform
from tests.ros.gazebo_trial import run_gazebo_trial
from tests.ros.network import RosNetwork


def main(selection: str = "0:300:30", version: str = "2") -> None:
    platform, passed = load_platform("jackal"), []
    for world in load_worlds(selection, platform):
        with RosNetwork(int(version)) as network:
            result = run_gazebo_trial(network, platform, world)
        passed.append(result.outcome == "success")
        print(f"world {world.name:<10}{result.time_s:6.1f} s  {result.outcome}", flush=True)
    print(
        f"{sum(passed)} of {len(passed)} passed over ROS {version}, on simulated time, with the default safeguards"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
