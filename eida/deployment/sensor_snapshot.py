"""The input of a `GoalController` in one control period."""

from typing import NamedTuple

from eida.geometry import Array
from eida.ros.sensor_state import SensorState
from eida.safety.collision_monitor import SafetyState


class SensorSnapshot(NamedTuple):
    """The ranges of the platform's beams, the odometry's pose and twist, and the collision monitor's input."""

    scan: Array
    pose: Array
    twist_body: Array
    safety: SafetyState

    @staticmethod
    def from_sensor_state(sensor_state: SensorState) -> SensorSnapshot:
        assert sensor_state.lidar
        return SensorSnapshot(
            sensor_state.lidar.compute_beam_ranges(sensor_state.pose),
            sensor_state.pose,
            sensor_state.twist_body,
            sensor_state.get_safety_state(),
        )
