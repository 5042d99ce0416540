"""Takes the place of Ray's setup_worker.py: asks server.py for a worker, and lives as long as it.

Of a runtime environment it knows only the variables, so any other fails here.
"""

import argparse
import json
import os
import socket
from pathlib import Path

SOCKET = "RAYSYS_TESTS_FORK_SOCKET"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--serialized-runtime-env-context", dest="context")
    parser.add_argument("--language")
    own, arguments = parser.parse_known_args()
    context = json.loads(own.context or "{}")
    assert not context.get("command_prefix"), "run this test with --no-fork"
    request = [arguments, str(Path.cwd()), os.environ | context.get("env_vars", {})]
    with socket.socket(socket.AF_UNIX) as worker:
        worker.connect(os.environ[SOCKET])
        socket.send_fds(worker, [b"."], [0, 1, 2])
        worker.sendall(json.dumps(request).encode() + b"\n")
        worker.recv(1)
