"""Run commands against a temporary Ray cluster, in a network namespace that has only loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

UNSHARE_NETWORK = ["unshare", "--map-root-user", "--net"]


def run_on_ray_cluster(commands, directory, stop_node_glob=""):
    """Run each command with `--ray ADDRESS` added, and stop one of two nodes once `stop_node_glob` matches."""
    if subprocess.run([*UNSHARE_NETWORK, "true"]).returncode:
        pytest.skip("no network namespace to keep Ray on loopback")
    script = Path(__file__).with_name("ray_cluster_script.py")
    encoded_commands = [json.dumps(list(map(str, command))) for command in commands]
    result = subprocess.run(
        [*UNSHARE_NETWORK, sys.executable, script, stop_node_glob, *encoded_commands],
        cwd=directory,
        env={**os.environ, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
