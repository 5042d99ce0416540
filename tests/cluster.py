"""The one Ray that tests share."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from subprocess import PIPE

import pytest

from raysys.config.settings import RaySettings
from raysys.runtime.cluster import connect
from raysys.workspace.folder import Folder
from tests.forking import launcher
from tests.support import ROOT

SERVER = ROOT / "tests/forking/server.py"
LIBRARIES = ("numpy", "ray.data", "pyarrow.dataset", "openai", "scipy.stats", "sklearn.svm")
# Each group is imported only if the collected tests have imported its first.
HEAVY_LIBRARIES = (
    ("torch", "torch._dynamo", "ray.train.torch", "ray.tune"),
    ("transformers", "peft", "transformers.models.qwen3.modeling_qwen3"),
)


def pytest_addoption(parser):
    parser.addoption("--no-fork", action="store_true", help="start each Ray worker afresh")


def pytest_sessionstart():
    """Every worker and subprocess would compile raysys again where Python writes no bytecode."""
    compileall.compile_dir(ROOT / "raysys", quiet=2)


@pytest.fixture(scope="session")
def cluster(pytestconfig):
    """One local Ray for the whole run, started as the product starts it. Gives its folder."""
    import ray
    from ray._private import ray_constants

    scratch = tempfile.mkdtemp(prefix="ray-")
    address, forks = f"{scratch}/fork", not pytestconfig.getoption("no_fork")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", scratch)
        if forks:
            patch.setenv(launcher.SOCKET, address)
            patch.setattr(ray_constants, "SETUP_WORKER_FILENAME", launcher.__file__)
        connect(RaySettings(cpus=2), Folder.at(scratch))
    with fork_server(address) if forks else nullcontext():
        yield Path(scratch)
        ray.shutdown()
    shutil.rmtree(scratch, ignore_errors=True)


@pytest.fixture
def join(cluster):
    """The flag with which a subprocess uses the shared Ray, and so need not start its own."""
    import ray

    return ("--address", ray.get_runtime_context().gcs_address)


@contextmanager
def fork_server(address):
    """It starts after Ray, so as to import with the settings that keep Ray on loopback."""
    heavy = [name for group in HEAVY_LIBRARIES if group[0] in sys.modules for name in group]
    arguments = [sys.executable, "-P", SERVER, address, *LIBRARIES, *heavy]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(arguments, stdin=PIPE, stdout=PIPE, env=environment) as server:
        assert server.stdout.readline() == b"ready\n"
        yield
