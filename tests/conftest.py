import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from eida.platforms import load_platform

pytest_plugins = ["tests.ci_skips"]


@pytest.fixture(scope="session")
def jackal():
    return load_platform("jackal")


@pytest.fixture(scope="session")
def reference():
    """Return a function that reads a reference data path from an environment variable, or skips the test."""

    def get_reference_path(variable):
        if variable not in os.environ:
            pytest.skip(f"{variable} is not set")
        return Path(os.environ[variable])

    return get_reference_path


@pytest.fixture(scope="session")
def program():
    return str(Path(sys.executable).with_name("eida"))


@pytest.fixture
def eida(program, tmp_path):
    """Return a function that runs the installed program in an empty directory."""
    return lambda *arguments: subprocess.run(
        [program, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True
    )


@pytest.fixture(scope="session")
def steady():
    """Return a navigator class whose command is constant."""

    class ConstantNavigator:
        period_s = 0.1

        def __init__(self, vx=0.0, wz=0.0):
            self.twist = np.array([vx, 0.0, wz])

        def reset(self):
            pass

        def command(self, scan, odometry_pose, twist_body, goal):
            return self.twist

    return ConstantNavigator
