import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.support import cli, command, free_port, program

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


TWO_NODES = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
cluster.add_node(num_cpus=2)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.mark.slow
def test_an_existing_cluster_whose_head_has_no_cpus_is_joined_and_left_running(planted, tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as scratch:
        environment = os.environ | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": scratch,
        }
        start, own = [sys.executable, "-c", TWO_NODES], environment | {"HOME": str(tmp_path)}
        with subprocess.Popen(start, env=own, stdin=PIPE, stdout=PIPE, text=True) as nodes:
            address = nodes.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            arguments = ("forecast", planted, "--forecasters", "default", "--address", address)
            arguments += ("-w", tmp_path / "w", "--json")
            refused = cli(*arguments, env=environment | {"RAY_AUTH_TOKEN": "wrong"})
            assert (refused.returncode, "RAY_AUTH_TOKEN" in refused.stdout) == (2, True)
            result = cli(*arguments, env=environment)
            assert result.returncode == 0, result.stderr
            assert json.loads(result.stdout)["forecasters"]["default"]["spearman"] > 0.3
            assert nodes.poll() is None
            assert len(list(Path(scratch).glob("ray/session_2*"))) == 1


def test_an_address_where_nothing_answers_is_named(tmp_path):
    result = cli("ingest", "demo:30", "--address", f"127.0.0.1:{free_port()}", "-w", tmp_path)
    assert (result.returncode, "No Ray cluster answers" in result.stderr) == (2, True)
