"""A B2 or a Go2 that walks in Isaac Lab, which runs in a worker process."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eida.errors import EidaError
from eida.jobs.worker_process import WorkerProcess
from eida.platforms import Platform
from eida.robots.batch import convert_to_batch
from eida.robots.interface import TICK_S
from eida.robots.quadruped.locomotion_controller import LocomotionController, validate_start_poses
from eida.robots.robot import Readings
from isaac_tasks.install import build_isaac_environment, ensure_isaac_installed

# The very first start compiles the solver's kernels.
START_TIMEOUT_S, STEP_TIMEOUT_S = 3600.0, 600.0
USD_SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")


class IsaacRobot:
    """A `Robot` of `n` quadrupeds, each in a separate environment. A fall stays flagged until the next reset.

    Args:
        platform: The `b2` or `go2` platform.
        n: The number of robots.
        terrain: `floor` or `stairs`.
        gait: A gait file to use instead of the built-in trot.
        asset: A USD file to use instead of the built-in body.
    """

    def __init__(
        self,
        platform: Platform,
        n: int,
        terrain: str = "floor",
        gait: Path | None = None,
        asset: Path | None = None,
    ) -> None:
        self.n = n
        # Reject an invalid platform, terrain, gait or asset before anything is installed.
        LocomotionController(platform, 1, terrain, gait)
        if asset and not (asset.suffix.lower() in USD_SUFFIXES and asset.is_file()):
            raise EidaError(f"{asset}: no such USD file ({', '.join(USD_SUFFIXES)}). MJCF is for MuJoCo.")
        script = Path(__file__).with_name("worker.py")
        self._worker = WorkerProcess("Isaac Lab", ensure_isaac_installed(), script, build_isaac_environment())
        try:
            reply = self._worker.call(
                "start",
                START_TIMEOUT_S,
                platform=platform.model_dump(mode="json"),
                n=n,
                terrain=terrain,
                gait=str(gait.resolve()) if gait else None,
                asset=str(asset.resolve()) if asset else None,
            )
            if "error" in reply:
                raise EidaError(reply["error"])
            self.reset(np.zeros((n, 3)), seed=0)
        except BaseException:
            self._worker.close()
            raise

    def reset(self, poses: ArrayLike, seed: int) -> Readings:
        return self._request_readings(
            "reset", poses=validate_start_poses(convert_to_batch(poses, self.n, "poses")), seed=int(seed)
        )

    def step(self, commands: ArrayLike, duration_s: float) -> Readings:
        return self._request_readings(
            "step",
            commands=convert_to_batch(commands, self.n, "commands").astype(float),
            tick_count=round(duration_s / TICK_S),
        )

    def close(self) -> None:
        """Terminate the worker. The robots move only during `step`, so they need no stop command."""
        self._worker.close()

    def _request_readings(self, method: str, **arguments: Any) -> Readings:
        return Readings(**self._worker.call(method, STEP_TIMEOUT_S, **arguments))
