"""Install Isaac Lab into an environment of its own, on first use."""

import hashlib
import logging
import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from eida.errors import EidaError
from eida.robots.conda_forge import install_from_conda_forge

logger = logging.getLogger(__name__)

# Isaac Lab needs this version: its settings classes read annotations in a way that Python 3.14 removed.
PYTHON = ("python=3.12", "pip")
# The tasks override private methods of the Newton back end, so the simulator's versions are pinned.
ISAAC_LAB = "isaaclab==3.0.0"
REQUIREMENTS = (
    "torch==2.11.0",  # Its own pin. It uses `torch.jit.script`, which 2.16 lacks.
    "warp-lang==1.17.0",
    "newton[sim]==1.6.1",
    "mujoco==3.12.0",
    "mujoco-warp==3.12.0",
    "usd-exchange==3.0.1",
    "newton-usd-schemas==0.6.0",
    *("filelock", "gymnasium", "lazy_loader", "packaging", "prettytable", "pyyaml", "rich", "scipy"),
    *("tqdm", "trimesh"),
    # What eida's gaits and settings need.
    *("charset-normalizer", "numba", "onnxruntime", "pydantic", "safetensors"),
)


def get_environment_directory() -> Path:
    """Return a directory named after a hash of the requirements, so that different pins install separately."""
    contents = " ".join([*PYTHON, ISAAC_LAB, *REQUIREMENTS])
    return user_cache_path("eida") / f"isaac-{hashlib.sha256(contents.encode()).hexdigest()[:8]}"


def ensure_isaac_installed() -> Path:
    """Return the Python executable that has Isaac Lab, after installing it if necessary."""
    directory = get_environment_directory()
    python, marker = directory / "bin" / "python", directory / "complete"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):
        if not (marker.exists() and python.exists()):
            size = "2 GB with a CPU build of torch, 7 GB with a CUDA build"
            logger.warning("Installing Isaac Lab into %s, once: %s.", directory, size)
            _install_environment(directory, python)
            marker.touch()
    return python


def build_isaac_environment() -> dict[str, str]:
    """Return the environment variables for Isaac Lab's Python: this process's, without its `PYTHON*` ones."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    # Bytecode is compiled on first import, and only a small part of the installed modules is imported.
    return variables | {
        "PYTHONPYCACHEPREFIX": str(get_environment_directory() / "bytecode"),
        "PYTHONUNBUFFERED": "1",
    }


def _install_environment(directory: Path, python: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    install_from_conda_forge("Isaac Lab's Python", PYTHON, directory)
    # Without -I, pip treats the packages on PYTHONPATH as already installed.
    pip_install = [str(python), "-I", "-m", "pip", "install", "--no-compile", "--no-input"]
    steps = [
        [*pip_install, *REQUIREMENTS],
        # Its own requirements add Isaac Sim's proprietary client, which the Newton back end does without.
        [*pip_install, "--no-deps", ISAAC_LAB],
    ]
    log_path = directory.with_suffix(".log")
    with log_path.open("w") as log:
        for step in steps:
            if subprocess.run(step, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode:
                last_line = (log_path.read_text(errors="replace").strip().splitlines() or ["no output"])[-1]
                raise EidaError(
                    f"Isaac Lab did not install ({last_line[:200]}). See {log_path}, then try again."
                )


if __name__ == "__main__":
    print(ensure_isaac_installed())
