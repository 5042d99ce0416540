"""A network of its own for a test, in which only loopback exists."""

import ctypes
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import program

_NEW_NETWORK = 0x40000000


@contextmanager
def own_network():
    """Holds for this thread, and for the threads and processes that it starts."""
    libc, ip = ctypes.CDLL(None), program("ip")
    with Path("/proc/thread-self/ns/net").open() as before, pytest.MonkeyPatch.context() as patch:
        if libc.unshare(_NEW_NETWORK):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("a network namespace needs root")
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            patch.setenv("HF_HUB_OFFLINE", "1")
            for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
                patch.delenv(name)
            yield
        finally:
            assert libc.setns(before.fileno(), _NEW_NETWORK) == 0


def download(*models):
    from huggingface_hub import snapshot_download

    kinds = ["*.json", "*.txt", "model.safetensors"]
    return [Path(snapshot_download(model, allow_patterns=kinds)).parents[1] for model in models]
