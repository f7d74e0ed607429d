from eida.backends.config import RobotConfig, RosConfig
from eida.backends.registry import register_backend
from eida.calibration.result import Calibration
from eida.deployment.safe_controller import ControlOutput, LaserScan, SafeController
from eida.dynamics.dynamics import Dynamics
from eida.dynamics.fitted import load_dynamics
from eida.errors import EidaError
from eida.navigation.navigator import Navigator
from eida.navigation.sensor_model import SensorModel
from eida.platforms import Platform, load_platform
from eida.policy.policy import Policy
from eida.progress import ProgressUpdate
from eida.recordings.logs import read_logs
from eida.recordings.recording import Recording
from eida.robots.interface import Interface
from eida.robots.robot import Readings, Robot
from eida.workflows.adapt import AdaptationResult, adapt_policy
from eida.workflows.calibrate import calibrate_robot
from eida.workflows.calibrate_from_logs import calibrate_from_logs
from eida.workflows.collect import collect_recording
from eida.workflows.demo import run_demo
from eida.workflows.drive import GoalResult, drive_to_goal, serve_goals
from eida.workflows.evaluate import EvaluationResult, evaluate_navigator
from eida.workflows.export import export_controller_parameters, export_policy
from eida.workflows.fit import FitResult, fit_dynamics
from eida.workflows.go2_bridge import run_go2_bridge
from eida.workflows.inspect import InspectionResult, inspect_logs
from eida.workflows.platform import generate_platform
from eida.workflows.study_calibration import run_calibration_study
from eida.workflows.study_navigation import run_navigation_study
from eida.workflows.study_result import StudyResult
from eida.workflows.train import TrainingResult, train_policy
from eida.worlds.scene import Scene

__version__: str
__all__ = [
    "AdaptationResult",
    "Calibration",
    "ControlOutput",
    "Dynamics",
    "EidaError",
    "EvaluationResult",
    "FitResult",
    "GoalResult",
    "InspectionResult",
    "Interface",
    "LaserScan",
    "Navigator",
    "Platform",
    "Policy",
    "ProgressUpdate",
    "Readings",
    "Recording",
    "Robot",
    "RobotConfig",
    "RosConfig",
    "SafeController",
    "Scene",
    "SensorModel",
    "StudyResult",
    "TrainingResult",
    "adapt_policy",
    "calibrate_from_logs",
    "calibrate_robot",
    "collect_recording",
    "drive_to_goal",
    "evaluate_navigator",
    "export_controller_parameters",
    "export_policy",
    "fit_dynamics",
    "generate_platform",
    "inspect_logs",
    "load_dynamics",
    "load_platform",
    "read_logs",
    "register_backend",
    "run_calibration_study",
    "run_demo",
    "run_go2_bridge",
    "run_navigation_study",
    "serve_goals",
    "train_policy",
]
