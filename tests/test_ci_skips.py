import os
import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING_TESTS = """
import pytest

@pytest.fixture
def ros():
    pytest.skip("the tests' ROS needs Linux")

def test_skip_in_fixture(ros): ...

def test_missing_simulator():
    pytest.importorskip("absent_simulator")

@pytest.mark.skipif(True, reason="there is no GPU")
def test_gpu(): ...

def test_reference_data():
    pytest.skip("EIDA_BARN_DIR is not set")

@pytest.mark.xfail
def test_expected_failure():
    assert False
"""


@pytest.mark.parametrize(
    ("ci", "exit_status", "expected"),
    [("true", 1, "1 failed, 2 skipped, 1 xfailed, 2 errors"), ("", 0, "5 skipped, 1 xfailed")],
)
def test_only_gpu_and_reference_data_may_skip_in_ci(tmp_path, ci, exit_status, expected):
    (tmp_path / "test_functions.py").write_text(SKIPPING_TESTS)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('absent_simulator')")
    variables = {
        "CI": ci,
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "tests.ci_skips", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == exit_status and expected in result.stdout, result.stdout


def test_plugin_is_active_in_this_suite(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("tests.ci_skips")
