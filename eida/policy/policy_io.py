"""Read a policy file without torch."""

from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from eida.calibration.result import Calibration
from eida.errors import EidaError
from eida.geometry import Array
from eida.navigation.observation import NO_TRACK_FEATURES
from eida.platforms import Platform
from eida.policy.recipes import Recipe
from eida.safety.response_bounds import ResponseBounds
from eida.storage.files import Settings, read_json
from eida.storage.manifest import SUMMARY
from eida.storage.weights import load_weights

FILE_NAME = "policy.safetensors"
POLICY_SUBDIRECTORY = "policy"  # In an output directory of `eida adapt`.
SHIPPED = Path(__file__).parent / "shipped"


class PolicyHeader(Settings):
    """The settings that define an actor's observations and actions.

    Attributes:
        calibration: The response bounds for the safety layer, if the policy was trained on a calibrated model.
    """

    platform: Platform
    recipe: Recipe
    calibration: ResponseBounds | None = Field(None, exclude_if=lambda value: value is None)

    @model_validator(mode="before")
    @classmethod
    def _apply_legacy_defaults(cls, content: Any) -> Any:
        """Disable the features that a stored recipe predates, regardless of their current defaults."""
        if isinstance(content["recipe"], dict):
            recipe = content["recipe"] = {
                "initial_collision_fraction": 1,
                "initial_entropy_factor": 1,
                "reflect": False,
                **content["recipe"],
            }
            recipe["sac"].setdefault("normalise_inputs", False)
            task = recipe["task"]
            task.setdefault("capped_share", 0)
            task.setdefault("allow_for_slowness", False)
            for name in ("building_fraction", "hall_fraction", "cheap_lidar_fraction"):
                task.setdefault(name, 0)
            task["observation"] = {"trail_probes": 0, **NO_TRACK_FEATURES, **task["observation"]}
        return content


def resolve_policy_directory(source: Path | str) -> Path:
    """Return the directory of the policy file for `"shipped"`, an `eida adapt` directory or any other path."""
    if str(source) == "shipped":
        return SHIPPED
    is_nested = (
        Path(source, POLICY_SUBDIRECTORY, FILE_NAME).is_file() and not Path(source, FILE_NAME).exists()
    )
    return Path(source, POLICY_SUBDIRECTORY) if is_nested else Path(source)


def read_policy(source: Path | str) -> tuple[PolicyHeader, dict[str, Array]]:
    """Return the header and the actor's parameters. `source` is as for `resolve_policy_directory`."""
    path = resolve_policy_directory(source) / FILE_NAME
    if not path.is_file():
        raise EidaError(
            f"{source}: no finished policy here ({FILE_NAME} is missing). "
            "Create one with `eida train`, or use `shipped`."
        )
    header, parameters = load_weights(path, PolicyHeader)
    # Before 0.5.0, `eida adapt` kept the calibration only in its summary.
    parent = path.resolve().parent.parent
    if header.calibration is None and path.parent.name == POLICY_SUBDIRECTORY and _is_adaptation(parent):
        bounds = Calibration.load(parent, summary_only=True).compute_response_bounds(header.platform)
        header = header.model_copy(update={"calibration": bounds})
    return header, parameters


def _is_adaptation(directory: Path) -> bool:
    return (directory / SUMMARY).is_file() and read_json(directory / SUMMARY).get("command") == "adapt"
