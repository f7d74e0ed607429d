import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.spatial.transform import Rotation

from eida.errors import EidaError
from eida.platforms import load_platform
from eida.robots.mujoco import MujocoRobot
from eida.robots.quadruped.learned_gait import LearnedGait
from eida.robots.quadruped.state import QuadrupedState

RNG = np.random.default_rng(0)
SHAPES = {"first.weight": (16, 45), "first.bias": (16,), "second.weight": (12, 16), "second.bias": (12,)}
WEIGHTS = {name: RNG.normal(0, 0.3, shape).astype(np.float32) for name, shape in SHAPES.items()}


def save_onnx(path, batch):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    helper = onnx.helper
    nodes = [
        helper.make_node("Gemm", ["x", "first.weight", "first.bias"], ["sums"], transB=1),
        helper.make_node("Elu", ["sums"], ["hidden"]),
        helper.make_node("Gemm", ["hidden", "second.weight", "second.bias"], ["y"], transB=1),
    ]
    ports = [[helper.make_tensor_value_info(name, 1, [batch, size])] for name, size in (("x", 45), ("y", 12))]
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in WEIGHTS.items()]
    graph = helper.make_graph(nodes, "gait", *ports, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


SAVERS = {
    "net.npz": lambda path: np.savez(path, **WEIGHTS),
    "net.safetensors": lambda path: save_file(WEIGHTS, path),
    "any_batch.onnx": lambda path: save_onnx(path, "n"),
    "one_row.onnx": lambda path: save_onnx(path, 1),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_weight_format_gives_the_reference_torques(tmp_path, gait_file, name):
    SAVERS[name](tmp_path / name)
    rng, trunks = np.random.default_rng(1), Rotation.random(3, 1)
    qpos, qvel, commands = rng.normal(size=(3, 19)), rng.normal(size=(3, 18)), rng.normal(size=(3, 3))
    qpos[:, 3:7] = np.roll(trunks.as_quat(), 1, axis=1)
    right_first = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]
    offsets, rates = qpos[:, 7:][:, right_first] - [0, 0.8, -1.5] * 4, qvel[:, 6:][:, right_first]
    gravity = trunks.inv().apply([0, 0, -1])
    inputs = np.hstack([0.25 * qvel[:, 3:6], gravity, commands, offsets, 0.05 * rates, np.zeros((3, 12))])
    sums = inputs @ WEIGHTS["first.weight"].T + WEIGHTS["first.bias"]
    actions = np.where(sums > 0, sums, np.exp(sums) - 1) @ WEIGHTS["second.weight"].T + WEIGHTS["second.bias"]
    expected = 160 * (actions * ([0.125, 0.25, 0.25] * 4) - offsets) - 5 * rates

    torques = LearnedGait(gait_file(name), 3).compute_torques(QuadrupedState(qpos, qvel), commands)
    assert torques[:, right_first] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("net.npz", "absent.npz", "absent.npz: no such file"),
        ("net.npz", "policy.pt", "Pickles"),
        ("net.npz", "objects.npz", "objects.npz: not a network"),
        ("net.npz", "noise.safetensors", "noise.safetensors: not a network"),
        ("net.npz", "nan.npz", "12 finite actions"),
        ("'second'", "'third'", r"layers that this file has: \['first', 'second'\]"),
        (", 'second'", "", "12 finite actions"),
        ('{ term = "command" },', "", "42 inputs"),
        ('"command"', '"lidar"', "inputs.2.term"),
        ("scale = 0.25", "scale = [1, 2]", "1 or 3 numbers"),
        ('"RL"', '"RR"', "each of FL, FR, RL, RR once"),
        ("[0.0, 0.8, -1.5]", "[0.0, 0.8]", "1, 3 or 12 numbers"),
        ("kd = 5", "kd = 5\nrate_hz = 60", "must divide"),
        ("kp = 160", "kp = ", "not TOML"),
    ],
)
def test_invalid_gait_file_gives_a_one_line_error(tmp_path, gait_file, old, new, cause):
    np.savez(tmp_path / "net.npz", **WEIGHTS)
    np.savez(tmp_path / "objects.npz", **WEIGHTS, notes=np.array([{}]))
    np.savez(tmp_path / "nan.npz", **WEIGHTS | {"second.bias": np.full(12, np.nan)})
    (tmp_path / "noise.safetensors").write_text("not weights")
    path = gait_file("net.npz")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(EidaError, match=cause) as raised:
        LearnedGait(path, 1)
    assert "\n" not in str(raised.value)


def test_third_party_b2_policy_matches_its_twists_on_unitrees_model(third_party_gait, mean_twist):
    pytest.importorskip("mujoco")
    on_unitrees_model = {
        (0.2, 0, 0): (0, 0, 0),
        (0.5, 0, 0): (0.48, 0.01, 0.09),
        (1.0, 0, 0): (1.03, 0.02, 0.01),
        (-0.5, 0, 0): (-0.38, 0, 0),
        (0, 0.3, 0): (0, 0, 0.01),
        (0, 0, 1.0): (0.1, -0.1, 0.94),
    }
    # Sideways, 0.5 m/s is at the edge of the policy's dead zone: it nearly stalls, then steps chaotically, and
    # rounding moves one robot's mean by 0.04 m/s. Robots whose commands differ by 1e-6 m/s average that out.
    sideways_commands = [(0, 0.5 + 1e-6 * index, 0) for index in range(16)]
    commands = np.array([*on_unitrees_model, *sideways_commands])
    robot = MujocoRobot(load_platform("b2"), len(commands), gait=third_party_gait("b2"))
    twists = mean_twist(robot, commands, settle_s=8.0, seconds=8.0)
    steady_twists, sideways_twists = np.split(twists, [len(on_unitrees_model)])
    assert steady_twists == pytest.approx(np.array([*on_unitrees_model.values()]), abs=0.06)
    assert sideways_twists.mean(axis=0) == pytest.approx([0.04, 0.36, 0.04], abs=0.1)


def test_third_party_go2_policy_tracks_a_forward_command(third_party_gait, mean_twist):
    pytest.importorskip("mujoco")
    robot = MujocoRobot(load_platform("go2"), 1, gait=third_party_gait("go2"))
    assert mean_twist(robot, np.array([[0.8, 0, 0]]))[0, :2] == pytest.approx([0.8, 0], abs=0.2)
