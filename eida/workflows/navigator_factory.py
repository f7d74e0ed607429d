"""Resolve a workflow's `policy` or `navigator` argument."""

import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from eida.errors import EidaError
from eida.navigation.classical import PLANNERS
from eida.navigation.navigator import Navigator
from eida.platforms import Platform, load_platform
from eida.safety.response_bounds import ResponseBounds
from eida.storage.files import hash_files
from eida.workflows.inputs import PolicyLike, describe_source

if TYPE_CHECKING:
    from eida.dynamics.fitted import DynamicsSource
    from eida.policy.exported import ExportedPolicy
    from eida.policy.policy import Policy

MPPI = "mppi"
# The platform's fields that do not affect a policy.
_IGNORED_FIELDS: dict[str, Any] = {
    "topics": True,
    "workspace": True,
    "prior": True,
    "noise": True,
    "commands": {"timeout_s"},
}


class NavigatorFactory(NamedTuple):
    """Creates navigators for `platform`. `content_hash` distinguishes their runs from other navigators'."""

    create_navigator: Callable[[], Navigator]
    platform: Platform
    content_hash: str
    calibration: ResponseBounds | None = None


def resolve_navigator(
    source: PolicyLike | Callable[[], Navigator],
    platform: Platform | None,
    guided: bool,
    dynamics: DynamicsSource | None,
    seed: int,
    deployed_speed_limit: float | None,
) -> NavigatorFactory:
    """Resolve a policy, a planner's name or a factory, for `platform`.

    The default platform is the policy's, that of `dynamics`, or the Jackal. With `deployed_speed_limit`, a
    policy is loaded as `eida drive` loads it.
    """
    planner = source.lower() if isinstance(source, str) else ""
    if not callable(source) and planner not in (*PLANNERS, MPPI):
        policy, policy_hash = load_policy(source, platform, exported=deployed_speed_limit is not None)
        return NavigatorFactory(
            lambda: policy.navigator(guided, deployed_speed_limit),
            platform or policy.platform,
            policy_hash,
            policy.calibration,
        )
    if not guided:
        raise EidaError(
            f"`guided=False` needs a policy: {planner or 'this navigator'} plans its own global path."
        )
    resolved = platform or _get_dynamics_platform(dynamics)
    if callable(source):
        # A function has no content to hash, so its stored trials are never reused.
        return NavigatorFactory(source, resolved, uuid.uuid4().hex)
    if planner != MPPI:
        return NavigatorFactory(lambda: PLANNERS[planner](resolved), resolved, planner)
    from eida.dynamics.fitted import create_dynamics, resolve_model
    from eida.navigation.mppi.navigator import Mppi

    model = resolve_model(dynamics or "nominal", resolved)
    return NavigatorFactory(lambda: Mppi(resolved, create_dynamics(model, resolved), seed), resolved, MPPI)


def load_policy(
    source: PolicyLike, platform: Platform | None, exported: bool = False
) -> tuple[Policy | ExportedPolicy, str]:
    """Return a policy that suits `platform`, and the hash of its file. With `exported`, it runs as ONNX."""
    from eida.policy.exported import ExportedPolicy, is_onnx_file
    from eida.policy.policy_io import FILE_NAME, resolve_policy_directory

    policy: Policy | ExportedPolicy
    with TemporaryDirectory(prefix="eida-") as directory:
        if isinstance(source, str | Path):
            path = source
        else:
            source.save(path := Path(directory, "policy.onnx" if isinstance(source, ExportedPolicy) else ""))
        if exported or is_onnx_file(path):
            policy = ExportedPolicy.load(path)
        else:
            from eida.policy import policy as torch_policy

            policy = torch_policy.Policy.load(path)
        policy_hash = hash_files(
            Path(path) if is_onnx_file(path) else resolve_policy_directory(path) / FILE_NAME
        )
    trained = policy.platform
    if platform and platform.model_dump(exclude=_IGNORED_FIELDS) != trained.model_dump(
        exclude=_IGNORED_FIELDS
    ):
        other = f"another description of {trained.name}" if trained.name == platform.name else trained.name
        raise EidaError(
            f"{describe_source(source)}: this policy is for {other}, not for this {platform.name}. "
            "Train one for it with `eida train`."
        )
    return policy, policy_hash


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Run torch, if it is loaded, on one thread: a navigator computes one row, and the simulators need the CPUs."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def _get_dynamics_platform(dynamics: DynamicsSource | None) -> Platform:
    if dynamics in (None, "nominal", "randomised"):
        return load_platform("jackal")
    from eida.dynamics.fitted import load_model

    return load_model(dynamics).platform
