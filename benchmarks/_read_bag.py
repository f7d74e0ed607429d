"""`python -m benchmarks._read_bag MODE BAG`: print the CPU seconds after imports and in total, and the peak MB."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path


def prepare_rosbags(bag: Path) -> Callable[[], object]:
    from rosbags.highlevel import AnyReader

    def read_messages() -> None:
        with AnyReader([bag]) as reader:
            connections = [
                connection for connection in reader.connections if connection.topic in ("/cmd_vel", "/odom")
            ]
            for connection, _, data in reader.messages(connections):
                reader.deserialize(data, connection.msgtype)

    return read_messages


def prepare_read_logs(bag: Path) -> Callable[[], object]:
    import eida.recordings.bag_streams  # noqa: F401
    from eida.recordings.logs import read_logs

    return lambda: read_logs([bag])


def build_command_preparer(*arguments: str) -> Callable[[Path], Callable[[], object]]:
    def prepare_command(bag: Path) -> Callable[[], object]:
        from eida.cli import app

        def run() -> None:
            with tempfile.TemporaryDirectory() as output_directory:
                app([*arguments, str(bag), "--out", output_directory], standalone_mode=False)

        return run

    return prepare_command


if __name__ == "__main__":
    modes = {
        "bare": prepare_rosbags,
        "read": prepare_read_logs,
        "inspect": build_command_preparer("inspect"),
        "calibrate": build_command_preparer("calibrate", "--from-log"),
    }
    job = modes[sys.argv[1]](Path(sys.argv[2]))
    started_s = time.process_time()
    job()
    # A child inherits its parent's `ru_maxrss`, but not this.
    peak_kb = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line
    ).split()[1]
    print(time.process_time() - started_s, time.process_time(), int(peak_kb) * 1024 / 1e6)
