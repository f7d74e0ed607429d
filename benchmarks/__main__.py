"""`python -m benchmarks [NAME...]`: run each benchmark in a separate process."""

import subprocess
import sys

DEFAULT_BENCHMARKS = [
    "entry_points",
    "sac",
    "learning",
    "simulator",
    "gazebo_throughput",
    "calibration",
    "logs",
    "control_step",
    "ros_stops",
    "mppi",
]

failed = []
for name in sys.argv[1:] or DEFAULT_BENCHMARKS:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
