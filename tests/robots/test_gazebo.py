"""Real Gazebo, installed on first use."""

import signal
import subprocess
import time
from contextlib import closing

import numpy as np
import pandas as pd
import psutil
import pytest

from eida.errors import EidaError, SimulatorError
from eida.geometry import compute_relative_pose
from eida.navigation.trial import run_trial
from eida.policy.policy import SHIPPED, Policy
from eida.worlds.generate import WorldPurpose, generate_world
from eida.worlds.scene import ExactScene
from eida.worlds.world import World
from gazebo_eval import install
from gazebo_eval.jackal import GazeboJackal, GazeboScene

pytestmark = pytest.mark.gazebo


@pytest.fixture(scope="module")
def gazebo(jackal):
    with closing(GazeboJackal(jackal)) as robot:
        yield robot


def build_lane_world(centres=()):
    return World("lane", centres, 0.075, [0, 0, 0], [10, 0])


def run_gazebo_trial(robot, navigator, world, **options):
    return run_trial(navigator, robot, GazeboScene(robot), robot.platform, world, seed=0, **options)


def test_pretrained_policy_crosses_a_tight_world_reproducibly(gazebo, jackal):
    world = generate_world(jackal, WorldPurpose.EVALUATION, 0, "tight")
    first, repeated = (run_gazebo_trial(gazebo, Policy.load(SHIPPED).navigator(), world) for _ in range(2))
    assert first.outcome == "success"
    pd.testing.assert_frame_equal(first.recording.table, repeated.recording.table, check_exact=True)


def test_collider_pool_gives_the_same_trajectory_as_all_colliders(gazebo, jackal, steady):
    world = generate_world(jackal, WorldPurpose.EVALUATION, 0, "tight")
    trial = run_gazebo_trial(gazebo, steady(vx=2), world)
    assert trial.outcome == "collision"
    with closing(GazeboJackal(jackal, collider_count=len(world.centres))) as all_colliders:
        expected = run_gazebo_trial(all_colliders, steady(vx=2), world)
    pd.testing.assert_frame_equal(trial.recording.table[:-1], expected.recording.table[:-1], atol=1e-6)


def test_stationary_robot_times_out(gazebo, steady):
    assert run_gazebo_trial(gazebo, steady(), build_lane_world([[1, 0]]), time_limit_s=3).outcome == "timeout"


@pytest.mark.parametrize(("overlap_m", "expected_collision"), [(0.003, True), (-0.003, False)])
def test_wheel_contact_is_a_collision(gazebo, overlap_m, expected_collision):
    # The chassis has 5 cm of clearance. The other cylinders fill the collider pool, so one must be moved to it.
    scene = GazeboScene(gazebo)
    scene.reset(
        build_lane_world([[2, 0.2078 + 0.075 - overlap_m], *([-1, y] for y in np.linspace(-1, 1, 12))])
    )
    gazebo.reset(np.zeros((1, 3)), seed=0)
    assert scene.has_collided(gazebo.step(np.array([[2.0, 0, 0]]), 1.6).best_pose[0]) == expected_collision


def test_friction_limits_acceleration_and_odometry_includes_wheel_slip(gazebo):
    GazeboScene(gazebo).reset(build_lane_world())
    gazebo.reset(np.array([[0, 0, np.pi / 2]]), seed=0)
    readings = gazebo.step(np.array([[2.0, 0, 0]]), 1.0)
    assert readings.reference_pose[0] == pytest.approx([0, 2 - 2**2 / (2 * 0.5 * 9.8), np.pi / 2], abs=0.03)
    assert readings.odometry_pose[0] == pytest.approx([0, 2 - 2**2 / (2 * 20), np.pi / 2], abs=0.03)
    assert readings.twist_body[0] == pytest.approx([2, 0, 0], abs=0.02)


def test_headless_rendered_lidar_agrees_with_exact_ray_casting(jackal):
    world, exact = generate_world(jackal, WorldPurpose.EVALUATION, 0), ExactScene(jackal)
    with closing(GazeboJackal(jackal, rendered_lidar=True)) as robot:
        scene = GazeboScene(robot)
        for lidar_scene in (scene, exact):
            lidar_scene.reset(world)
        robot.reset(world.start[None], seed=0)
        pose = robot.step(np.array([[1.0, 0, 0.8]]), 0.5).best_pose[0]
        errors = np.abs(np.minimum(scene.get_scan(pose), 30) - np.minimum(exact.get_scan(pose), 30))
    assert np.median(errors) < 0.005
    assert np.percentile(errors, 90) < 0.03


def test_gazebo_instances_do_not_connect_to_each_other(gazebo, jackal):
    def get_tcp_ports(robot, end):
        sockets = psutil.Process(robot._process._process.pid).net_connections("tcp")
        return {getattr(connection, end).port for connection in sockets if getattr(connection, end)}

    with closing(GazeboJackal(jackal)) as other:
        for robot in (gazebo, other, gazebo, other):
            robot.reset(np.zeros((1, 3)), seed=0)
        assert get_tcp_ports(gazebo, "laddr")
        assert not get_tcp_ports(other, "raddr") & get_tcp_ports(gazebo, "laddr")


def test_killed_gazebo_raises_simulator_error_and_restarts(gazebo, steady):
    def kill_gazebo():
        gazebo._process._process.kill()

    with pytest.raises(SimulatorError, match="Gazebo stopped"):
        run_gazebo_trial(gazebo, steady(vx=2), build_lane_world([[1, 0]]), on_step=kill_gazebo)
    assert run_gazebo_trial(gazebo, steady(vx=2), build_lane_world([[1, 0]])).outcome == "collision"


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_stopped_evaluation_leaves_no_process_and_resumes(gazebo, program, eida, tmp_path, stop_signal):
    arguments = ["evaluate", "shipped", "--worlds", "generated:0:3", "--trials", "1", "--out", tmp_path]
    with subprocess.Popen([program, *arguments]) as process:
        while not (finished := list(tmp_path.glob("unfinished/generated*"))):
            assert process.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop_signal)
    assert workers
    _, remaining = psutil.wait_procs(workers, timeout=5)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in remaining)
    assert all(file.exists() for file in finished) and not (tmp_path / "summary.json").exists()
    assert eida(*arguments).returncode == 0
    assert len((tmp_path / "out.txt").read_text().splitlines()) == 3


def test_failed_install_gives_a_remedy_and_is_not_marked_complete(tmp_path, monkeypatch):
    async def fail_to_connect(*_, **__):
        raise RuntimeError("connection refused")

    monkeypatch.setattr(install, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr("rattler.solve", fail_to_connect)
    for _ in range(2):
        with pytest.raises(EidaError, match=r"connection refused.*run the command again"):
            install.ensure_gazebo_installed()


def test_steering_is_independent_of_heading(gazebo):
    GazeboScene(gazebo).reset(build_lane_world())
    motions = []
    for heading in (0, 0.4, np.pi / 4):
        start = gazebo.reset(np.array([[0, 0, heading]]), seed=0).best_pose
        motions.append(compute_relative_pose(start, gazebo.step(np.array([[1.5, 0, 1.0]]), 1.0).best_pose)[0])
    np.testing.assert_allclose(motions[1:], [motions[0]] * 2, atol=0.01)
