import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import cli, command, free_port, program, wait_for

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_workers_keep_the_users_home(cluster):
    import ray

    assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == str(Path.home())


def test_a_whole_run_binds_and_contacts_only_loopback(encoder, tmp_path):
    """Traced inside a network namespace, where an attempt to go outside would reach nothing."""
    isolated = [program("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*isolated, "true"], check=False).returncode and not os.environ.get("CI"):
        pytest.skip("network namespaces are not allowed")
    isolated += ["sh", "-c", f'{program("ip")} link set lo up && exec "$@"', "sh"]
    trace = tmp_path / "trace"
    traced = [program("strace"), "-f", "--seccomp-bpf", "-e", "trace=bind,connect", "-o", trace]
    run = command("forecast", "demo:150", "--forecasters", "default", "-w", tmp_path / "w")
    subprocess.run([*isolated, *traced, *run], check=True, timeout=400, capture_output=True)
    calls = re.findall(r'(bind|connect)\(.*port=htons\((\d+)\).*?"([\da-f.:]+)"', trace.read_text())
    assert {call for call, _, _ in calls} == {"bind", "connect"}
    assert {address for _, _, address in calls} <= LOOPBACK
    assert "53" not in {port for _, port, _ in calls}


def test_an_existing_cluster_is_joined_and_left_running(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as scratch:
        environment = os.environ | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": scratch,
            "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
        }
        start = [Path(sys.executable).with_name("ray"), "start", "--head", "--block"]
        start += ["--include-dashboard=false", f"--port={address.partition(':')[2]}"]
        with (tmp_path / "log").open("w") as log:
            own = environment | {"HOME": str(tmp_path), "PYTHONUNBUFFERED": "1"}
            head = subprocess.Popen(start, env=own, stdout=log, stderr=log)
        try:
            wait_for(lambda: "Ray runtime started" in (tmp_path / "log").read_text())
            arguments = ("ingest", "demo:30", "--address", address, "-w", tmp_path / "w", "--json")
            refused = cli(*arguments, env=environment | {"RAY_AUTH_TOKEN": "wrong"})
            assert (refused.returncode, "RAY_AUTH_TOKEN" in refused.stdout) == (2, True), (
                refused.stderr
            )
            result = cli(*arguments, env=environment)
            assert json.loads(result.stdout)["kept"] == 30, result.stderr
            assert head.poll() is None
            assert len(list(Path(scratch).glob("ray/session_2*"))) == 1
        finally:
            head.send_signal(signal.SIGTERM)
            head.wait(60)


def test_an_address_where_nothing_answers_is_named(tmp_path):
    result = cli("ingest", "demo:30", "--address", f"127.0.0.1:{free_port()}", "-w", tmp_path)
    assert (result.returncode, "No Ray cluster answers" in result.stderr) == (2, True)
