"""Run commands against a two-node Ray cluster, and stop one node once a file appears.

Start it in its own network namespace: Ray listens on every interface.
Arguments: the file's glob, or an empty string for a single node; then each command as a JSON list, to which
`--ray ADDRESS` is added.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from ray.cluster_utils import Cluster

SIOCSIFFLAGS, IFF_UP = 0x8914, 1

with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
stop_node_glob, *commands = sys.argv[1:]
cluster, node_options = Cluster(), {"num_cpus": 1, "object_store_memory": 100 * 2**20}
try:
    # The dashboard's process would ask which cloud it is on, even with usage statistics off.
    with mock.patch("ray._private.node.Node.start_api_server"):
        cluster.add_node(**node_options)
    node_to_stop = cluster.add_node(**node_options) if stop_node_glob else None
    for command in commands:
        process = subprocess.Popen([*json.loads(command), "--ray", cluster.address])
        while process.poll() is None:
            if node_to_stop and any(Path().glob(stop_node_glob)):
                cluster.remove_node(node_to_stop, allow_graceful=False)
                node_to_stop = None
                print("stopped a node", flush=True)
            time.sleep(0.05)
        assert process.returncode == 0
finally:
    cluster.shutdown()
