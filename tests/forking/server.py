"""Forks Ray's workers from one process that has imported their libraries.

A worker spends up to 15 s on importing torch, transformers and peft, and every actor is a new
worker. Only libraries are imported here, never raysys. Commands that tests run as subprocesses
start their workers in the usual way.

python server.py SOCKET MODULE... serves until its standard input ends.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from importlib import import_module


def serve(address, modules):
    """Returns only in a new process, with its connection to the launcher."""
    gc.disable()
    for name in modules:
        import_module(name)
    import_module("ray._raylet").setproctitle("fork server")  # workers can then set their own
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        print("ready", flush=True)
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            launcher, _ = listener.accept()
            if os.fork() == 0:
                return launcher
            launcher.close()
    os._exit(0)


def become_worker(launcher):
    os.setsid()  # Ray ends a worker's whole process group
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, stream in enumerate(socket.recv_fds(launcher, 1, 3)[1]):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv, folder, environment = json.loads(launcher.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.modules["numpy"].random.seed()

    def end_with_launcher():
        launcher.recv(1)
        os._exit(1)

    threading.Thread(target=end_with_launcher, daemon=True).start()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    become_worker(serve(sys.argv[1], sys.argv[2:]))
