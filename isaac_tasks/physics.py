"""Isaac Lab's Newton (MuJoCo-Warp) back end, set up for speed on a CPU."""

from typing import Any

import warp as wp
from isaaclab.sim import SimulationCfg
from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg
from isaaclab_newton.physics.mjwarp_manager import NewtonMJWarpManager
from mujoco_warp import DisableBit


class NewtonReplayManager(NewtonMJWarpManager):
    """Captures the solver's step as a graph and replays it, which Isaac Lab itself does only on a GPU.

    Launching the step's kernels one by one from Python takes longer than running them. Isaac Lab identifies
    the back end by the prefix of this class's name.
    """

    _recorded_step: Any = None

    @classmethod
    def _build_solver(cls, model: Any, solver_cfg: MJWarpSolverCfg) -> None:
        super()._build_solver(model, solver_cfg)
        options = cls._solver.mjw_model.opt
        # Otherwise every line search that reaches its iteration limit prints a warning.
        options.warn_overflow = False
        # The task adds joint damping to the torques, so the solver can skip its passive forces.
        options.disableflags |= DisableBit.SPRING | DisableBit.DAMPER
        cls._recorded_step = None

    @classmethod
    def _step_solver(cls, *arguments: Any) -> None:
        if cls._recorded_step is not None:
            wp.capture_launch(cls._recorded_step)
            return
        # The first step executes, which loads the kernels; the capture executes nothing.
        super()._step_solver(*arguments)
        with wp.ScopedCapture(device="cpu") as capture:
            super()._step_solver(*arguments)
        cls._recorded_step = capture.graph


def build_simulation_cfg(step_s: float, decimation: int, is_builtin_body: bool) -> SimulationCfg:
    """Return the simulation settings. Solver time grows with contact capacity, so built-in bodies get a small one."""
    solver = MJWarpSolverCfg(
        class_type=NewtonReplayManager,
        njmax=48 if is_builtin_body else 256,
        nconmax=8 if is_builtin_body else 64,
        iterations=20,
        ls_iterations=10,
        tolerance=1e-4,
        disable_sensors=True,
    )
    return SimulationCfg(
        device="cpu",
        dt=step_s,
        render_interval=decimation,
        physics=NewtonCfg(solver_cfg=solver, use_cuda_graph=False),
        # Otherwise the back end runs the decimation itself, and the gait could not act at every step.
        use_newton_actuators=False,
        save_logs_to_file=False,
    )
