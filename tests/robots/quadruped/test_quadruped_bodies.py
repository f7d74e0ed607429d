import subprocess
import sys

import numpy as np
import pytest

from eida.errors import EidaError
from eida.platforms import load_platform
from eida.robots.mujoco import MujocoRobot
from eida.robots.quadruped.body import LEG_NAMES, load_body
from eida.robots.quadruped.leg_control import compute_center_of_mass, compute_foot_state
from eida.robots.quadruped.lumped_model import build_lumped_model
from eida.robots.quadruped.state import compute_trunk_state
from eida.robots.quadruped.terrain import TERRAINS, get_terrain_height

mujoco = pytest.importorskip("mujoco")

B2 = load_platform("b2")


def build_b2_mjcf():
    from eida.robots.quadruped.mjcf import build_body_spec

    spec = build_body_spec(load_body(B2))
    spec.compile()
    return spec.to_xml()


@pytest.mark.parametrize(("name", "mass"), [("b2", 83.5), ("go2", 15.2)])
def test_body_mass_matches_unitrees_specification(name, mass):
    assert MujocoRobot(load_platform(name), 1).model.body_mass.sum() == pytest.approx(mass, abs=0.05)


@pytest.mark.parametrize("name", ["b2", "go2"])
def test_gait_kinematics_agree_with_mujoco(name):
    robot = MujocoRobot(load_platform(name), 1)
    model, data, body = robot.model, robot.mj_data[0], build_lumped_model(robot.locomotion_controller.body)
    rng = np.random.default_rng(0)
    data.qpos[3:] += rng.normal(0, 0.3, 16)
    data.qpos[3:7] /= np.linalg.norm(data.qpos[3:7])
    data.qvel[:] = rng.normal(0, 1, 18)
    mujoco.mj_forward(model, data)
    trunk = compute_trunk_state(data.qpos, data.qvel)
    for leg, leg_name in enumerate(LEG_NAMES):
        geom, velocity = data.geom(f"{leg_name}_foot"), np.zeros(6)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_GEOM, geom.id, velocity, 0)
        foot = compute_foot_state(body, trunk, data.qpos, data.qvel, leg)
        assert foot.position == pytest.approx(geom.xpos, abs=0.003)
        assert foot.velocity == pytest.approx(velocity[3:], abs=0.01)
    center = compute_center_of_mass(body, trunk, data.qpos, data.qvel)
    assert center.position == pytest.approx(data.body("trunk").subtree_com, abs=0.003)


def test_height_map_agrees_with_ray_casting():
    robot = MujocoRobot(B2, 1, "stairs")
    mujoco.mj_forward(robot.model, robot.mj_data[0])
    positions_x = np.linspace(-3.01, 3.01, 61)
    down, hit = np.array([0, 0, -1.0]), np.zeros(1, np.int32)
    heights = [
        2 - mujoco.mj_ray(robot.model, robot.mj_data[0], np.array([x, 3, 2]), down, None, 1, -1, hit)
        for x in positions_x + 0.002
    ]
    assert heights == pytest.approx([get_terrain_height(TERRAINS["stairs"], x) for x in positions_x + 0.002])
    assert np.unique(np.round(heights, 6)) == pytest.approx(0.15 * np.arange(6))


def test_asset_with_reordered_legs_walks(tmp_path, mean_twist):
    from xml.etree import ElementTree

    root = ElementTree.fromstring(build_b2_mjcf())
    trunk = root.find("worldbody/body")
    front_left = trunk.find("body")
    trunk.remove(front_left)
    trunk.append(front_left)
    ElementTree.ElementTree(root).write(tmp_path / "mine.xml")
    robot = MujocoRobot(B2, 1, asset=tmp_path / "mine.xml")
    assert robot.model.joint(1).name == "FR_hip_joint"
    command = np.array([[0.6, 0.2, 0.3]])
    assert mean_twist(robot, command) == pytest.approx(command, abs=0.03)


@pytest.mark.parametrize(
    ("name", "corrupt_text", "cause"),
    [
        ("mine.xml", lambda text: text[:500], "cannot load"),
        ("mine.xml", lambda text: text.replace("RL_calf_joint", "knee"), "no joint named RL_calf_joint"),
        ("mine.xml", lambda text: "<mujoco/>", "free trunk and 12 hinges"),
        ("mine.usd", lambda text: text, "USD is for Isaac Lab"),
    ],
)
def test_invalid_asset_gives_a_one_line_error(tmp_path, name, corrupt_text, cause):
    (tmp_path / name).write_text(corrupt_text(build_b2_mjcf()))
    with pytest.raises(EidaError, match=f"{name}.*{cause}") as raised:
        MujocoRobot(B2, 1, asset=tmp_path / name)
    assert "\n" not in str(raised.value)


def test_invalid_platform_terrain_and_start_pose_are_rejected():
    with pytest.raises(EidaError, match=r"jackal.*b2 or go2"):
        MujocoRobot(load_platform("jackal"), 1)
    with pytest.raises(EidaError, match=r"sand.*floor or stairs"):
        MujocoRobot(B2, 1, "sand")
    with pytest.raises(EidaError, match="off the terrain"):
        MujocoRobot(B2, 1).reset(np.array([[500.0, 0, 0]]), seed=0)


def test_missing_mujoco_error_names_the_extra_to_install():
    script = (
        "import sys; sys.modules['mujoco'] = None\n"
        "from eida.platforms import load_platform; from eida.robots.mujoco import MujocoRobot\n"
        "MujocoRobot(load_platform('b2'), 1)"
    )
    last_line = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    ).stderr.splitlines()[-1]
    assert "EidaError" in last_line
    assert ".[mujoco]" in last_line
