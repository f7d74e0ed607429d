"""Shadow mode: commands are logged to a file and are not published."""

from pathlib import Path

import numpy as np

from eida.geometry import Array
from eida.ros.client import RosClient
from eida.ros.step_result import StepResult

_HEADER = "t,cmd_vx,cmd_vy,cmd_wz,odometry_x,odometry_y,odometry_yaw"


class ShadowChannel:
    """A `CommandChannel` over a client without a publisher. Each row is flushed at once, with its ROS time."""

    def __init__(self, client: RosClient, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._client, self._file = client, path.open("x", buffering=1)
        self._pose = np.full(3, np.nan)
        print(_HEADER, file=self._file)

    def step(self, command: Array, duration_s: float) -> StepResult:
        result = self._client.step(np.zeros(3), duration_s)
        print(f"{result.sent_s:.3f}", *np.round([*command, *self._pose], 4), sep=",", file=self._file)
        self._pose = result.odometry[-1, 1:4] if len(result.odometry) else self._pose
        return result

    def close(self) -> None:
        self._client.close()
        self._file.close()
