"""Starting a private Ray on loopback, or joining a cluster."""

import atexit
import logging
import math
import os
import secrets
import shutil
import signal
import site
import socket
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from raysys.config.settings import RaySettings
from raysys.errors import Unavailable, UserError
from raysys.runtime import scaling
from raysys.runtime.dashboard import submitted_job
from raysys.runtime.logs import python_logs_to_a_file
from raysys.runtime.memory import GIB, gib
from raysys.runtime.private_apis import keep_ray_on_loopback
from raysys.runtime.progress import progress
from raysys.runtime.scaling import Card, Node, capacity, cluster_nodes, request_resources
from raysys.workspace.folder import Folder

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, keeps Linux on loopback too
    "GLOO_SOCKET_IFNAME": "lo",
    "RAY_worker_niceness": "0",
    # Workers started ahead of the job would have the wrong home, and stay unused.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_START_ATTEMPTS = 3
_LEAST_ADDRESS_SPACE = 5 * GIB
_INIT: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
_starting = threading.Lock()


def connect(settings: RaySettings, workspace: Folder, models: bool = False) -> None:
    """Makes Ray ready for a stage, which may run `models` and so want the GPUs.

    A Ray that the calling program has started is used as it is.
    """
    start(settings)
    seconds = 0 if is_own(settings) else settings.wait_seconds  # no node joins a private Ray
    if models and settings.min_gpus:
        request_resources("GPU", settings.min_gpus, seconds)
    else:
        request_resources("CPU", settings.min_cpus, seconds)
    if not is_own(settings):
        scaling.wait_until_free("GPU" if models and any(capacity("GPU")) else "CPU", seconds)
    _check_shared(workspace)


def expected_nodes(settings: RaySettings) -> list[Node]:
    """The nodes that training will have. GPUs that the autoscaler is to add are not started."""
    start(settings)
    nodes = cluster_nodes()
    if is_own(settings):
        return nodes
    if (lacking := settings.min_gpus - sum(len(node.cards) for node in nodes)) > 0:
        card = Card("GPU", (settings.gpu_memory or math.inf) * GIB)
        return [*nodes, Node(0, 0, (card,) * lacking)]
    if not settings.min_gpus and sum(node.cpus for node in nodes) < settings.min_cpus:
        request_resources("CPU", settings.min_cpus, settings.wait_seconds)
        return cluster_nodes()
    return nodes


def start(settings: RaySettings) -> None:
    """Starts a private Ray, or joins the cluster that the settings name.

    A private Ray ends with the thread that started it, so call this first from the main one.
    """
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    import ray

    with _starting:
        if not ray.is_initialized():
            on_sigterm = signal.getsignal(signal.SIGTERM)
            with (
                _without_job_server(settings),
                progress("Starting Ray"),
                warnings.catch_warnings(action="ignore"),
            ):
                if is_own(settings):
                    _start_local(settings.cpus)
                else:
                    _join(_address(settings))
                python_logs_to_a_file()
            if callable(on_sigterm) and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_sigterm)  # Ray puts a stack dump in its place
    warnings.filterwarnings("ignore", "The maximum number of concurrent tasks", module="ray")


def is_own(settings: RaySettings) -> bool:
    return _address(settings) == "local"


def _address(settings: RaySettings) -> str:
    return settings.address or (not _names_a_job_server() and os.getenv("RAY_ADDRESS")) or "local"


def _names_a_job_server() -> bool:
    """`ray job submit` reads RAY_ADDRESS too. No driver can join a cluster through that address."""
    return os.getenv("RAY_ADDRESS", "").startswith(("http://", "https://"))


@contextmanager
def _without_job_server(settings: RaySettings) -> Iterator[None]:
    """Ray would take that address in place of `auto`, and pass it on to its own processes."""
    if not _names_a_job_server():
        yield
        return
    if not settings.address:
        note = "RAY_ADDRESS is for jobs, so this runs locally: --address joins a cluster."
        print(f"Note: {note}", file=sys.stderr)
    address = os.environ.pop("RAY_ADDRESS")
    try:
        yield
    finally:
        os.environ["RAY_ADDRESS"] = address


def _start_local(cpus: int | None) -> None:
    import ray

    store_bytes = _fit_address_space()
    os.environ.update(_LOCAL)
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # else it is looked for in HOME
    keep_ray_on_loopback()
    with _private_home() as users_home:
        for _ in range(_START_ATTEMPTS):
            try:
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    object_store_memory=store_bytes,
                    include_dashboard=False,
                    runtime_env={"env_vars": {"HOME": users_home}},  # for caches and credentials
                    **_INIT,
                )
                return
            except Exception as error:  # Ray gives its node a fixed 30 seconds, then raises this
                ray.shutdown()
                failure = error
    raise Unavailable(
        f"Ray did not start in {_START_ATTEMPTS} attempts ({str(failure)[:200]}): "
        "stop other work on this machine, or check RAY_TMPDIR, and run again."
    ) from failure


@contextmanager
def _private_home() -> Iterator[str]:
    """Ray asks cloud metadata addresses where it is running unless its home holds this file."""
    home = Path(tempfile.mkdtemp(prefix="raysys-home-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    users_home = str(Path.home())
    os.environ.update(HOME=str(home), PYTHONUSERBASE=site.getuserbase())
    try:
        yield users_home
    finally:
        os.environ["HOME"] = users_home


def _fit_address_space() -> int | None:
    """The size of the object store under `ulimit -v`, since each of Ray's processes maps all of it.

    Without a limit it is None, and Ray takes a share of the machine's memory.
    """
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else None
    if limit is None or limit == psutil.RLIM_INFINITY:
        return None
    if limit < _LEAST_ADDRESS_SPACE:
        raise UserError(
            f"`ulimit -v` gives each process {gib(limit)} of address space, and Ray needs "
            f"{gib(_LEAST_ADDRESS_SPACE)}: have that limit raised, or use another machine."
        )
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")  # else each thread reserves 64 MiB
    return int(min(limit, psutil.virtual_memory().available) / 8)


def _join(address: str) -> None:
    import ray

    remedy = "give the head's HOST:PORT, or `auto`, from a node of the cluster, or submit a job"
    if "://" in address:
        raise UserError(f"Ray Data cannot run through {address}: {remedy}.")
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            head = urlsplit(f"//{address}")
            socket.create_connection((head.hostname, head.port or 6379), timeout=10).close()
        ray.init(address, runtime_env=_code(), **_INIT)
    except ray.exceptions.AuthenticationError as error:
        raise UserError(
            f"The Ray cluster at {address} wants its token: set RAY_AUTH_TOKEN to what "
            "`ray get-auth-token` prints on its head."
        ) from error
    except (OSError, ValueError) as error:
        raise UserError(f"No Ray cluster answers at {address}: {remedy}.") from error


def _code() -> dict[str, Any]:
    """This package, unless a job has brought its own code."""
    job = submitted_job().get("runtime_env", {})
    if job.keys() & {"working_dir", "py_modules"}:
        return {}
    return {"py_modules": [str(Path(__file__).parents[1])]}


def _check_shared(workspace: Folder) -> None:
    """A node that shares a local workspace sees this command's lease in it."""
    if not workspace.is_local or len(capacity("CPU")) == 1:
        return
    leases = workspace / "leases"
    held = set(leases.sizes())
    if not all(scaling.on_each_node(lambda: held <= set(leases.sizes())).values()):
        raise UserError(f"Not every node can see {workspace}: use a shared folder or s3:// for -w.")
