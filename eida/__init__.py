"""Measure how a robot really follows `cmd_vel`, and train navigation policies on that.

`__all__` lists the public API. Its functions print nothing: they log to the "eida" logger.
"""

# ROS's Python 3.8 imports this file. `__init__.pyi` declares the same names for type checkers.
from __future__ import annotations

import importlib
import logging

__version__ = "0.6.0"

# Each name is imported on first use, so that `import eida` loads neither torch nor a simulator.
_MODULE_BY_NAME = {
    "adapt_policy": "eida.workflows.adapt",
    "AdaptationResult": "eida.workflows.adapt",
    "calibrate_robot": "eida.workflows.calibrate",
    "calibrate_from_logs": "eida.workflows.calibrate_from_logs",
    "inspect_logs": "eida.workflows.inspect",
    "InspectionResult": "eida.workflows.inspect",
    "collect_recording": "eida.workflows.collect",
    "fit_dynamics": "eida.workflows.fit",
    "FitResult": "eida.workflows.fit",
    "train_policy": "eida.workflows.train",
    "TrainingResult": "eida.workflows.train",
    "evaluate_navigator": "eida.workflows.evaluate",
    "EvaluationResult": "eida.workflows.evaluate",
    "export_policy": "eida.workflows.export",
    "export_controller_parameters": "eida.workflows.export",
    "drive_to_goal": "eida.workflows.drive",
    "serve_goals": "eida.workflows.drive",
    "GoalResult": "eida.workflows.drive",
    "generate_platform": "eida.workflows.platform",
    "run_calibration_study": "eida.workflows.study_calibration",
    "run_navigation_study": "eida.workflows.study_navigation",
    "StudyResult": "eida.workflows.study_result",
    "run_demo": "eida.workflows.demo",
    "run_go2_bridge": "eida.workflows.go2_bridge",
    "RobotConfig": "eida.backends.config",
    "RosConfig": "eida.backends.config",
    "register_backend": "eida.backends.registry",
    "Interface": "eida.robots.interface",
    "SensorModel": "eida.navigation.sensor_model",
    "load_platform": "eida.platforms",
    "Platform": "eida.platforms",
    "read_logs": "eida.recordings.logs",
    "Recording": "eida.recordings.recording",
    "Calibration": "eida.calibration.result",
    "load_dynamics": "eida.dynamics.fitted",
    "Policy": "eida.policy.policy",
    "SafeController": "eida.deployment.safe_controller",
    "LaserScan": "eida.deployment.safe_controller",
    "ControlOutput": "eida.deployment.safe_controller",
    "Robot": "eida.robots.robot",
    "Readings": "eida.robots.robot",
    "Scene": "eida.worlds.scene",
    "Dynamics": "eida.dynamics.dynamics",
    "Navigator": "eida.navigation.navigator",
    "ProgressUpdate": "eida.progress",
    "EidaError": "eida.errors",
}
__all__ = list(_MODULE_BY_NAME)

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
