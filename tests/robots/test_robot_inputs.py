import numpy as np
import pytest

from eida.dynamics.nominal import NominalDynamics
from eida.dynamics.robot_adapter import FittedRobot
from eida.errors import EidaError
from eida.platforms import load_platform
from eida.robots.interface import Interface, VelocityInterfaceWrapper
from eida.robots.model import IdealRobot, ModelRobot
from eida.robots.mujoco import MujocoRobot
from eida.robots.odometry import OdometryDriftWrapper

GO2 = load_platform("go2")
ROBOT_FACTORIES = {
    "ideal": lambda: IdealRobot(1),
    "interface": lambda: VelocityInterfaceWrapper(IdealRobot(1), [Interface(gain_x=0.5)]),
    "model": lambda: ModelRobot(GO2, [Interface()]),
    "odometry": lambda: OdometryDriftWrapper(IdealRobot(1), GO2),
    "fitted": lambda: FittedRobot(NominalDynamics(GO2), GO2),
    "mujoco": lambda: MujocoRobot(GO2, 1),
}


@pytest.mark.parametrize("name", ROBOT_FACTORIES)
def test_tuples_and_lists_give_the_same_readings_as_arrays(name):
    if name == "mujoco":
        pytest.importorskip("mujoco")
    robot = ROBOT_FACTORIES[name]()

    def simulate_step(poses, commands):
        start, end = robot.reset(poses, seed=0), robot.step(commands, 0.1)
        return np.stack([start.odometry_pose, end.odometry_pose, end.twist_body])

    expected = simulate_step(np.array([[1.0, 2.0, 0.0]]), np.array([[1.0, 0.0, 1.0]]))
    np.testing.assert_array_equal(simulate_step([(1, 2, 0)], [[1, 0, 1]]), expected, strict=True)
    np.testing.assert_array_equal(simulate_step((1, 2, 0), (1, 0, 1)), expected, strict=True)


def test_single_row_applies_to_every_robot():
    robot = IdealRobot(2)
    robot.reset((1, 2, 0), seed=0)
    assert robot.step((0.5, 0, 0), 2.0).best_pose.tolist() == [[2, 2, 0]] * 2


@pytest.mark.parametrize("commands", [(1, 0), [(1, 0, 0)] * 3, [(1, 0, 0), (1, 0)], "forward"])
def test_invalid_commands_are_rejected_with_the_expected_shape(commands):
    with pytest.raises(EidaError, match=r"commands .*shape \(2, 3\) or \(3,\)"):
        IdealRobot(2).step(commands, 0.1)
