"""The schema of a platform file. Units are SI; x points forward, y to the left."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from eida.errors import EidaError
from eida.geometry import Array
from eida.platforms.ranges import validate_ranges
from eida.platforms.topics import Topics
from eida.storage.files import Settings, read_toml_content, validate_settings

BUILTIN_PLATFORM_DIRECTORY = Path(__file__).parent
MIN_BEAMS = 54
_LIDAR_OVERHANG_M = 0.5
# Case-insensitive keywords that replace a topic name. Topic names themselves are case-sensitive.
_TOPIC_KEYWORDS = {"reference": "scans", "scan": "none"}


class CommandSettings(Settings):
    """The velocity limits (m/s, rad/s), the command rate and the specified acceleration limits (m/s², rad/s²).

    With `timeout_s`, the robot discards a command that has not been repeated for that long.
    """

    max_vx: float = Field(gt=0, le=20)
    max_vy: float = Field(0.0, ge=0, le=20)
    max_wz: float = Field(gt=0, le=20)
    rate_hz: float = Field(10.0, ge=1, le=100)
    linear_acceleration: PositiveFloat
    yaw_acceleration: PositiveFloat
    timeout_s: PositiveFloat | None = None

    @model_validator(mode="after")
    def _validate_period(self) -> Self:
        if abs(math.remainder(100 / self.rate_hz, 1)) > 1e-6:
            raise ValueError(
                f"rate_hz = {self.rate_hz:g} must give a period that is a multiple of 10 ms, such as 5, 10, 20 or 50"
            )
        return self


class Footprint(Settings):
    """The robot's outline, wheels and legs included: a rectangle with rounded corners, centred at `center_x`.

    Moving legs may extend `leg_swing` beyond it. Navigation adds that to the collision shape; in calibration
    the workspace's margin covers it.
    """

    length: float = Field(gt=0, le=5)
    width: float = Field(gt=0, le=5)
    corner_radius: NonNegativeFloat = 0.0
    center_x: float = 0.0
    leg_swing: float = Field(0.0, ge=0, le=1)

    @model_validator(mode="after")
    def _validate_corner_radius(self) -> Self:
        if 2 * self.corner_radius > min(self.length, self.width):
            raise ValueError(f"corner_radius = {self.corner_radius} is more than half the length or width")
        return self

    @property
    def outer_radius(self) -> float:
        """The maximum distance from the body's origin to the outline, in m."""
        corner_x = self.length / 2 - self.corner_radius + abs(self.center_x)
        return math.hypot(corner_x, self.width / 2 - self.corner_radius) + self.corner_radius


class LidarSettings(Settings):
    """A planar lidar with evenly spaced beams from `angle_min` to `angle_max`, mounted at `x, y, yaw`."""

    beams: int = Field(ge=MIN_BEAMS, le=20_000)
    angle_min: float
    angle_max: float
    range_min: NonNegativeFloat = 0.1
    range_max: PositiveFloat = 30.0
    noise_std: NonNegativeFloat = 0.0
    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0

    @model_validator(mode="after")
    def _validate_intervals(self) -> Self:
        if not 0 < self.angle_max - self.angle_min <= 2 * math.pi + 1e-3:
            raise ValueError(
                f"angle_max = {self.angle_max} must exceed angle_min = {self.angle_min} by at most 2π radians"
            )
        if self.range_min >= self.range_max:
            raise ValueError(f"range_max = {self.range_max} must exceed range_min = {self.range_min}")
        return self

    @property
    def angles_body(self) -> Array:
        """Each beam's direction in the body frame, (beams,)."""
        return self.yaw + np.linspace(self.angle_min, self.angle_max, self.beams)


class PlannerSettings(Settings):
    """The settings of the global planner and of the classical local planners.

    Attributes:
        inscribed_radius: The costmap is lethal within this distance of an obstacle, in m.
        inflation_radius: The costmap has a decaying cost within this distance, in m.
    """

    inscribed_radius: float = Field(gt=0, le=3)
    inflation_radius: float = Field(gt=0, le=3)


class PriorSettings(Settings):
    """The prior distribution of the velocity interface's parameters.

    Gains and limits are log-normal. The gains have a common factor, and each limit's median is a fraction of
    the platform's velocity limit. `delay_s` is the range of a uniform distribution.
    """

    log_gain_mean: float = -0.1
    shared_gain_std: NonNegativeFloat = 0.2
    axis_gain_std: PositiveFloat = 0.1
    speed_limit_share: PositiveFloat = 0.9
    yaw_rate_limit_share: PositiveFloat = 0.85
    limit_std: PositiveFloat = 0.2
    delay_s: tuple[NonNegativeFloat, PositiveFloat] = (0.02, 0.20)
    lag_s: NonNegativeFloat = 0.15


class NoiseSettings(Settings):
    """The standard deviation of a 0.25 s mean of the velocity estimate: `hypot(floor, share · ‖W u‖)`, in m/s.

    `u` is the command, and `W = diag(1, 1, yaw_lever)` converts its yaw rate to a speed.
    """

    floor: PositiveFloat = 0.03
    share: NonNegativeFloat = 0.08
    yaw_lever: PositiveFloat = 0.5

    @property
    def axis_weights(self) -> Array:
        """The diagonal of `W`, (3,)."""
        return np.array([1, 1, self.yaw_lever])


class Workspace(Settings):
    """The obstacle-free area that calibration may use: a convex polygon around the robot's starting pose.

    Probes are planned to keep the footprint `margin` inside it.
    """

    corners: tuple[tuple[float, float], ...] = Field(
        ((3.0, 3.0), (-3.0, 3.0), (-3.0, -3.0), (3.0, -3.0)), min_length=3, max_length=64
    )
    margin: NonNegativeFloat = 0.5

    @model_validator(mode="after")
    def _validate_convexity(self) -> Self:
        if len(set(self.corners)) < len(self.corners):
            raise ValueError("corners must all differ")
        half_planes = self.half_planes
        if (np.array(self.corners) @ half_planes[:, :2].T > half_planes[:, 2] + 1e-9).any() or half_planes[
            :, 2
        ].min() <= 0:
            raise ValueError("corners must go in order around a convex polygon that contains (0, 0)")
        return self

    @property
    def half_planes(self) -> Array:
        """Each side's outward unit normal and its distance from the origin, (sides, 3)."""
        corners = np.array(self.corners)
        normals = (np.roll(corners, -1, axis=0) - corners)[:, ::-1] * [1, -1]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        half_planes = np.column_stack([normals, (normals * corners).sum(axis=1)])
        return half_planes if half_planes[0, 2] > 0 else -half_planes


class Platform(Settings):
    """An immutable robot description: the validated contents of a platform file. Create one with `load_platform`.

    Units are SI. The body frame has x forward and y to the left.

    Attributes:
        name: The robot's name. `b2` and `go2` also select a simulated quadruped body.
        commands: The velocity limits, the command rate, the acceleration limits and the command timeout.
        footprint: The outline that is checked for collisions.
        lidar: The planar lidar's beams, range, noise and mounting pose.
        planner: The global planner's costmap radii, and the yaw rate limit of DWA and E-Band.
        prior: The prior distribution of the velocity interface's gains, limits, dead time and time constant.
        noise: The noise of the robot's velocity estimate.
        workspace: The obstacle-free polygon around the starting pose that calibration may use.
        topics: The ROS topic names. Omitted ones are discovered.
    """

    name: str = Field(min_length=1, max_length=100)
    commands: CommandSettings
    footprint: Footprint
    lidar: LidarSettings
    planner: PlannerSettings
    prior: PriorSettings = PriorSettings()
    noise: NoiseSettings = NoiseSettings()
    workspace: Workspace = Workspace()
    topics: Topics = Topics()

    @property
    def axes(self) -> list[int]:
        """The indices of the commandable components of `(vx, vy, wz)`: `[0, 2]`, or `[0, 1, 2]` if holonomic."""
        return [0, 1, 2] if self.commands.max_vy > 0 else [0, 2]

    @property
    def velocity_limits(self) -> Array:
        """The largest `|vx|, |vy|, |wz|` that may be commanded, in m/s and rad/s, (3,)."""
        return np.array([self.commands.max_vx, self.commands.max_vy, self.commands.max_wz])

    @property
    def period_s(self) -> float:
        """The command period, in seconds."""
        return 1 / self.commands.rate_hz


def load_platform(name_or_file: str | Path) -> Platform:
    """Load and validate a platform.

    Args:
        name_or_file: A built-in platform (`jackal`, `go2` or `b2`, in any letter case), or the path of a TOML file.

    Returns:
        The platform.

    Raises:
        EidaError: There is no such platform, the file is not TOML, or a key is unknown, missing or out of range.
    """
    builtin_paths = {path.stem: path for path in sorted(BUILTIN_PLATFORM_DIRECTORY.glob("*.toml"))}
    path = builtin_paths.get(str(name_or_file).lower(), Path(name_or_file))
    if not path.is_file():
        raise EidaError(
            f"{name_or_file}: no such platform. Give one of {', '.join(builtin_paths)}, or a TOML file."
        )
    return validate_platform(read_toml_content(path), path)


def validate_platform(content: dict[str, Any], source: Path | str) -> Platform:
    """Validate a user's description, including its units. Stored platforms skip this, so that they keep loading."""
    validate_ranges(content, source)
    platform = validate_settings(Platform, content, source)
    footprint, lidar = platform.footprint, platform.lidar
    if abs(footprint.center_x) > footprint.length:
        raise EidaError(
            f"{source}: footprint.center_x = {footprint.center_x} is more than the robot's length. Give it in metres."
        )
    if math.hypot(lidar.x, lidar.y) > footprint.outer_radius + _LIDAR_OVERHANG_M:
        raise EidaError(
            f"{source}: lidar.x = {lidar.x} and lidar.y = {lidar.y} are far outside the footprint. "
            "Give them in metres from base_link."
        )
    topics = platform.topics
    keywords = {
        key: keyword
        for key, keyword in _TOPIC_KEYWORDS.items()
        if (getattr(topics, key) or "").lower() == keyword
    }
    return platform.model_copy(update={"topics": topics.model_copy(update=keywords)})
