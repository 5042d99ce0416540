import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.isolation import own_network
from tests.support import QUICK, ROOT, cli, command, free_port, program

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_workers_keep_the_users_home(cluster):
    import ray

    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == str(Path.home())


def test_a_whole_run_binds_and_contacts_only_loopback(encoder, tmp_path):
    """Traced inside a network namespace, where an attempt to go outside would reach nothing.

    It also has only the address space that shared servers often give.
    """
    isolated = [program("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*isolated, "true"], check=False).returncode and not os.environ.get("CI"):
        pytest.skip("network namespaces are not allowed")
    start = f'{program("ip")} link set lo up && ulimit -v 6000000 && exec "$@"'
    isolated += ["sh", "-c", start, "sh"]
    trace = tmp_path / "trace"
    traced = [program("strace"), "-f", "--seccomp-bpf", "-e", "trace=bind,connect", "-o", trace]
    run = command("forecast", "demo:130", "--forecasters", "default", "--cutoffs", "2022")
    run += ["--set", "fit.audit_papers=5"]
    run += ["-w", tmp_path / "w"]
    subprocess.run([*isolated, *traced, *run], check=True, timeout=400, capture_output=True)
    assert (tmp_path / "w/backtest/manifest.json").exists()
    calls = re.findall(r'(bind|connect)\(.*port=htons\((\d+)\).*?"([\da-f.:]+)"', trace.read_text())
    assert {call for call, _, _ in calls} == {"bind", "connect"}
    assert {address for _, _, address in calls} <= LOOPBACK
    assert "53" not in {port for _, port, _ in calls}


def test_too_little_address_space_is_refused_before_ray_starts(tmp_path):
    limited = ["sh", "-c", 'ulimit -v 4000000 && exec "$@"', "sh"]
    asked = command("ingest", "demo:10000", "-w", tmp_path)
    result = subprocess.run([*limited, *asked], capture_output=True, text=True, timeout=400)
    assert (result.returncode, "`ulimit -v` gives" in result.stderr) == (2, True)


@contextmanager
def two_nodes(home, cpus):
    """Yields the nodes' process, with their `address` and the `environment` for a client."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    arguments = [sys.executable, "-m", "tests.runtime.two_nodes", *map(str, cpus)]
    with (
        own_network(),
        tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as tmp,
    ):
        environment = os.environ | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": tmp,
        }
        on_nodes = environment | {
            "HOME": str(home),
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            "RAY_worker_niceness": "0",
        }
        options = {"env": on_nodes, "cwd": ROOT, "stdin": PIPE, "stdout": PIPE, "text": True}
        with subprocess.Popen(arguments, **options) as nodes:
            nodes.address, nodes.environment = nodes.stdout.readline().strip(), environment
            assert nodes.address.startswith("127.0.0.1:")
            yield nodes


@pytest.mark.parametrize("cpus", [(1, 1), pytest.param((0, 2), marks=pytest.mark.slow)])
def test_a_forecast_on_a_cluster_uses_each_node_that_has_cpus(planted, tmp_path, cpus):
    with two_nodes(tmp_path, cpus) as nodes:
        arguments = ["forecast", planted, "--forecasters", "default", "--address", nodes.address]
        arguments += ["-w", tmp_path / "w", "--json"]
        for name, value in QUICK.items():
            arguments += ["--set", f"{name}={value}"]
        result = cli(*arguments, env=nodes.environment)
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout)["forecasters"]["default"]["spearman"] > 0.3
        assert len(list(Path(nodes.environment["RAY_TMPDIR"]).glob("ray/session_2*"))) == 1
        tasks = json.loads(nodes.communicate()[0])
    assert [count > 0 for count in tasks] == [count > 0 for count in cpus]


@pytest.mark.slow
def test_a_cluster_refuses_the_wrong_token(tmp_path):
    with two_nodes(tmp_path, (1, 1)) as nodes:
        arguments = ("ingest", "demo:30", "--address", nodes.address, "-w", tmp_path / "w")
        refused = cli(*arguments, env=nodes.environment | {"RAY_AUTH_TOKEN": "wrong"})
    assert (refused.returncode, "RAY_AUTH_TOKEN" in refused.stderr) == (2, True)


def test_an_address_where_nothing_answers_is_named(tmp_path):
    result = cli("ingest", "demo:30", "--address", f"127.0.0.1:{free_port()}", "-w", tmp_path)
    assert (result.returncode, "No Ray cluster answers" in result.stderr) == (2, True)
