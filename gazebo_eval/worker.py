"""Gazebo in lock-step, with the Jackal's drive controller and odometry. Runs in Gazebo's own Python."""

import math
import os
import queue
import tempfile
from collections.abc import Callable
from typing import Any

import gz.math
import numpy as np
from gz.msgs.contacts_pb2 import Contacts
from gz.msgs.imu_pb2 import IMU
from gz.msgs.laserscan_pb2 import LaserScan
from gz.sim import Joint, Link, Model, TestFixture, World, world_entity
from gz.transport import Node

TICK_MS = 10
CONTROL_MS = 20
CONTROL_S = CONTROL_MS / 1000
SENSOR_TIMEOUT_S = 60

WHEELS = ("front_left", "rear_left", "front_right", "rear_right")
WHEEL_RADIUS = 0.098
# The controller uses 1.5 times the real track width, to compensate for skidding.
EFFECTIVE_TRACK = 1.5 * 0.37559
FOOTPRINT_HALF_SIZE = np.array([0.229, 0.208])
# The chassis and a wheel seen from above, in the body frame's first quadrant: centres and half sizes.
OUTLINE_CENTRES = np.array([[0, 0], [0.131, 0.187795]])
OUTLINE_HALF_SIZES = np.array([[0.21, 0.155], [WHEEL_RADIUS, 0.02]])
# No point of the body moves this far in a tick.
COLLIDER_MARGIN_M = 0.05
MAX_TWIST = np.array([2.0, 4.0])
MAX_ACCELERATION = np.array([20.0, 25.0])
GYRO_NOISE = 0.005
FILTER_GAIN = 0.6


class DiffDriveController:
    """ROS's `diff_drive_controller`, with Clearpath's limits."""

    def __init__(self) -> None:
        self._twist = np.zeros(2)

    def compute_wheel_speeds(self, command: np.ndarray) -> list[float]:
        """Advance one control period toward `(vx, wz)`; returns rad/s in the order of `WHEELS`."""
        change = np.clip(command, -MAX_TWIST, MAX_TWIST) - self._twist
        self._twist += np.clip(change, -MAX_ACCELERATION * CONTROL_S, MAX_ACCELERATION * CONTROL_S)
        speed, turn_speed = self._twist[0], self._twist[1] * EFFECTIVE_TRACK / 2
        left, right = float(speed - turn_speed) / WHEEL_RADIUS, float(speed + turn_speed) / WHEEL_RADIUS
        return [left, left, right, right]


class WheelImuOdometry:
    """Distance from the wheel encoders, slip included; heading and yaw rate from the IMU."""

    def __init__(self, pose: np.ndarray, seed: int, gyro_bias: float) -> None:
        self.pose, self.twist, self._gyro_bias = pose.copy(), np.zeros(3), gyro_bias
        self._rng = np.random.default_rng(seed)
        self._wheel_angle = 0.0
        self._heading_offset = pose[2]  # Gazebo's IMU measures its heading from where it started.

    def update(self, wheel_angle: float, imu: Any) -> None:
        distance, self._wheel_angle = WHEEL_RADIUS * (wheel_angle - self._wheel_angle), wheel_angle
        gyro_error = self._rng.normal(self._gyro_bias, GYRO_NOISE)
        self._heading_offset += gyro_error * CONTROL_S
        orientation = imu.orientation
        heading = (
            self._heading_offset
            + gz.math.Quaterniond(orientation.w, orientation.x, orientation.y, orientation.z).yaw()
        )
        mean_heading = heading - math.remainder(heading - self.pose[2], math.tau) / 2
        x, y = (
            self.pose[0] + distance * math.cos(mean_heading),
            self.pose[1] + distance * math.sin(mean_heading),
        )
        self.pose = np.array([x, y, math.remainder(heading, math.tau)])
        measured = np.array([distance / CONTROL_S, 0, imu.angular_velocity.z + gyro_error])
        self.twist += FILTER_GAIN * (measured - self.twist)


class ColliderPool:
    """A fixed pool of static models, moved onto the obstacles nearest to the robot.

    Every static collision shape costs time in every step, although only the nearest can collide.
    """

    def __init__(self, ecm: Any, name: str, keys: list[Any]) -> None:
        """`keys` identify the obstacles that the models `name_0`, `name_1`, ... start on."""
        world, self._ecm, self._initial_keys = World(world_entity(ecm)), ecm, keys
        self._model_by_key = {
            key: Model(world.model_by_name(ecm, f"{name}_{index}")) for index, key in enumerate(keys)
        }

    def assign_obstacles(self, keys: set[Any], get_position: Callable[[Any], Any]) -> None:
        """Cover one obstacle with each model. A model whose obstacle is among `keys` does not move."""
        models = self._model_by_key
        for old_key, new_key in zip(models.keys() - keys, keys - models.keys(), strict=True):
            models[new_key] = models.pop(old_key)
            models[new_key].set_world_pose_cmd(self._ecm, gz.math.Pose3d(*get_position(new_key), 0, 0, 0))

    def assign_nearest(self, centres: np.ndarray, clearances: np.ndarray) -> None:
        """Cover the nearest `centres` that the robot could touch in a tick. Other models return to their start."""
        nearest = np.argsort(clearances)[: len(self._initial_keys)]
        positions = {(x, y, 0) for x, y in centres[nearest[clearances[nearest] < COLLIDER_MARGIN_M]].tolist()}
        self.assign_obstacles(positions.union(self._initial_keys[len(positions) :]), tuple)

    def release_models(self) -> None:
        self.assign_obstacles(set(self._initial_keys), tuple)


def _build_rotation(yaw: float) -> np.ndarray:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return np.array([[cos, -sin], [sin, cos]])


def _compute_outline_offsets(pose: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the world-frame vectors to `points`, (count, 2), from the body's nearest point, and their lengths."""
    rotation = _build_rotation(pose[2])
    points_body = (points - pose[:2]) @ rotation
    from_centres = np.abs(points_body)[:, None] - OUTLINE_CENTRES
    offsets = from_centres - np.clip(from_centres, -OUTLINE_HALF_SIZES, OUTLINE_HALF_SIZES)
    lengths = np.hypot(offsets[..., 0], offsets[..., 1])
    nearest_offsets = offsets[np.arange(len(points)), lengths.argmin(axis=1)]
    return (nearest_offsets * np.copysign(1, points_body)) @ rotation.T, lengths.min(axis=1)


class GazeboSimulation:
    """One loaded world."""

    def __init__(
        self,
        sdf: str,
        centres: np.ndarray,
        collider_count: int,
        pose: np.ndarray,
        seed: int,
        gyro_bias: float,
        cell_m: float,
        disc_radius: float,
        wall_idle_positions: list[list[float]],
        disc_idle_positions: list[list[float]],
    ) -> None:
        self.time_ms = 0
        self.odometry = WheelImuOdometry(pose, seed, gyro_bias)
        self._poses = [pose]  # The ground truth at the end of each tick.
        self._cell_m, self._disc_radius = cell_m, disc_radius
        self._wall_idle_positions, self._disc_idle_positions = wall_idle_positions, disc_idle_positions
        self._drive = DiffDriveController()
        self._wheel_speeds = [0.0] * len(WHEELS)
        self._centres, self._collider_count = centres, collider_count
        self._ecm: Any = None
        self._imu: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._scans: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._contacts_ms: list[int] = []
        self._disc_contacts_ms: list[int] = []
        self._node = Node()
        self._node.subscribe(IMU, "/imu", self._imu.put)
        for topic, stamps_ms in (
            ("/contacts", self._contacts_ms),
            ("/disc_contacts", self._disc_contacts_ms),
        ):
            self._node.subscribe(
                Contacts, topic, lambda message, stamps_ms=stamps_ms: stamps_ms.append(_get_stamp_ms(message))
            )
        self._node.subscribe(LaserScan, "/scan", self._scans.put)
        with tempfile.NamedTemporaryFile("w", suffix=".sdf") as file:
            file.write(sdf)
            file.flush()
            self._fixture = TestFixture(file.name)
        self._fixture.on_pre_update(self._on_pre_update)
        self._fixture.finalize()
        self._server = self._fixture.server()

    def step(
        self, command: np.ndarray, duration_ms: int, cells: np.ndarray | None, discs: np.ndarray | None
    ) -> None:
        """`cells` are solid cells' centres. `discs` are `x, y, radius`, (tick_count, count, 3), NaN while absent."""
        for tick in range(duration_ms // TICK_MS):
            if self.time_ms % CONTROL_MS == 0:
                self._wheel_speeds = self._drive.compute_wheel_speeds(command)
            if self._ecm is not None:
                self._move_walls(cells)
                self._move_discs(None if discs is None else discs[tick])
            self._server.run(True, TICK_MS, False)
            self.time_ms += TICK_MS
            imu = self._wait_for_current_message(self._imu)
            pose = self._base.world_pose(self._ecm)
            self._poses.append(np.array([pose.x(), pose.y(), pose.yaw()]))
            if self.time_ms % CONTROL_MS == 0:
                angles = [wheel.position(self._ecm)[0] for wheel in self._wheels]
                self.odometry.update(sum(angles) / len(angles), imu)
                self._move_cylinders()

    def get_ground_truth_pose(self) -> np.ndarray:
        return self._poses[-1]

    def describe_first_contact(self) -> dict[str, Any]:
        """For a disc, this includes the end time of the contact's tick, and the last two poses before it."""
        # A process's messages arrive in order, so every contact before the last IMU message has been received.
        static_ms, disc_ms = (
            min([*stamps_ms[:1], self.time_ms]) for stamps_ms in (self._contacts_ms, self._disc_contacts_ms)
        )
        if disc_ms >= static_ms:
            return {"has_collided": static_ms < self.time_ms}
        tick = (disc_ms - 1) // TICK_MS
        poses = np.array(self._poses[tick - 1 : tick + 1])
        return {"has_collided": False, "disc_contact_ms": (tick + 1) * TICK_MS, "disc_contact_poses": poses}

    def get_scan(self) -> np.ndarray:
        return np.array(self._wait_for_current_message(self._scans).ranges)

    def close(self) -> None:
        """Break the reference cycle through the callbacks, which would keep the server alive."""
        for topic in self._node.subscribed_topics():
            self._node.unsubscribe(topic)
        del self._server, self._fixture, self._node

    def _move_cylinders(self) -> None:
        if len(self._centres) > self._collider_count:
            pose = self._poses[-1]
            centres_body = (self._centres - pose[:2]) @ _build_rotation(pose[2])
            distances = np.hypot(*np.maximum(np.abs(centres_body) - FOOTPRINT_HALF_SIZE, 0).T)
            nearest = set(np.argsort(distances)[: self._collider_count].tolist())
            self._cylinders.assign_obstacles(nearest, lambda index: (*self._centres[index], 0))

    def _move_walls(self, cells: np.ndarray | None) -> None:
        if cells is None:
            self._walls.release_models()
        else:
            distances = _compute_outline_offsets(self._poses[-1], cells)[1]
            self._walls.assign_nearest(cells, distances - self._cell_m / math.sqrt(2))

    def _move_discs(self, discs: np.ndarray | None) -> None:
        """Every collider has the smallest disc's radius, and touches a larger disc from inside, nearest the robot."""
        if discs is None:
            self._discs.release_models()
        else:
            offsets, distances = _compute_outline_offsets(self._poses[-1], discs[:, :2])
            fractions = np.minimum((discs[:, 2] - self._disc_radius) / np.maximum(distances, 1e-9), 1)
            self._discs.assign_nearest(discs[:, :2] - fractions[:, None] * offsets, distances - discs[:, 2])

    def _wait_for_current_message(self, messages: "queue.SimpleQueue[Any]") -> Any:
        message = messages.get(timeout=SENSOR_TIMEOUT_S)
        while _get_stamp_ms(message) < self.time_ms:
            message = messages.get(timeout=SENSOR_TIMEOUT_S)
        return message

    def _on_pre_update(self, _info: Any, ecm: Any) -> None:
        if self._ecm is None:
            self._find_entities(ecm)
        for wheel, speed in zip(self._wheels, self._wheel_speeds, strict=True):
            wheel.set_velocity(ecm, [speed])  # Gazebo clears the command after each step.

    def _find_entities(self, ecm: Any) -> None:
        self._ecm = ecm
        world = World(world_entity(ecm))
        jackal = Model(world.model_by_name(ecm, "jackal"))
        self._base = Link(jackal.canonical_link(ecm))
        self._wheels = [Joint(jackal.joint_by_name(ecm, name)) for name in WHEELS]
        for wheel in self._wheels:
            wheel.enable_position_check(ecm, True)
        self._cylinders = ColliderPool(ecm, "collider", list(range(self._collider_count)))
        self._walls = ColliderPool(ecm, "wall", list(map(tuple, self._wall_idle_positions)))
        self._discs = ColliderPool(ecm, "disc", list(map(tuple, self._disc_idle_positions)))


def _get_stamp_ms(message: Any) -> int:
    return round(1000 * message.header.stamp.sec + message.header.stamp.nsec / 1e6)


class Worker:
    """The calls that `GazeboJackal` makes."""

    def __init__(self) -> None:
        # Gazebo's threads synchronise on every step, which is cheaper when they do not pre-empt each other.
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        self._node = Node()  # Saves each later world a 2 s wait for transport discovery.
        self._simulations: list[GazeboSimulation] = []

    def load(self, **world: Any) -> None:
        while self._simulations:
            self._simulations.pop().close()
        self._simulations.append(GazeboSimulation(**world))

    def step(
        self,
        command: np.ndarray,
        duration_ms: int,
        cells: np.ndarray | None = None,
        discs: np.ndarray | None = None,
    ) -> dict[str, Any]:
        (simulation,) = self._simulations
        simulation.step(command, duration_ms, cells, discs)
        odometry = simulation.odometry
        state = np.stack([odometry.twist, odometry.pose, simulation.get_ground_truth_pose()])
        return {"state": state, **simulation.describe_first_contact()}

    def get_scan(self) -> dict[str, Any]:
        return {"ranges": self._simulations[0].get_scan()}
