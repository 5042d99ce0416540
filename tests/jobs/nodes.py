"""A real Ray cluster on one machine. Its nodes share no writable folder, and have no raysys."""

import os
import secrets
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from tests.jobs.holding import HELD
from tests.support import ROOT, wait_for

HEAD, METRICS_PORT = "10.77.0.1", 8080
RAY = str(Path(sys.executable).with_name("ray"))

_NODE = """
set -e
for folder in /mnt /dev/shm {root}/raysys {root}/jobs; do mount -t tmpfs none $folder; done
for folder in / {root} /tmp; do mount -o remount,bind,ro $(stat -c %m $folder); done
mkdir -p /mnt/home /mnt/models/hub && cp -a {models} /mnt/models/hub && cd /mnt
echo {{}} > /mnt/home/ray_bootstrap_config.yaml
{network}
exec {ray} start --block --disable-usage-stats --object-store-memory 500000000 {flags}
"""
_JOIN = """
until ip link show {link}; do sleep 0.1; done
ip link set lo up && ip address add {address}/24 dev {link} && ip link set {link} up
ip route add default via {head}
"""


class Cluster:
    """Made inside `own_network`. The head shares that network, and each worker has its own."""

    def __init__(self, logs, models):
        self._logs, self._models, self._processes = logs, models, []
        self.token = secrets.token_hex(16)
        self.headers = {"Authorization": f"Bearer {self.token}"}
        for words in (
            "link add switch type bridge",
            f"address add {HEAD}/24 dev switch",
            "link set switch up",
        ):
            _ip(words)

    @property
    def client_environment(self):
        own = {"RAY_ADDRESS": "http://127.0.0.1:8265", "RAY_AUTH_MODE": "token"}
        return os.environ | own | {"RAY_AUTH_TOKEN": self.token}

    def get(self, path):
        return httpx.get(
            f"http://127.0.0.1:8265/api/{path}", headers=self.headers, timeout=30
        ).json()

    def listed(self, kind):
        return self.get(f"v0/{kind}?limit=1000")["data"]["result"]["result"]

    def start_head(self, cpus):
        flags = f"--head --node-ip-address {HEAD} --metrics-export-port {METRICS_PORT}"
        self._start(HEAD, "switch", f"{flags} --num-cpus {cpus}", "")

    def add_worker(self, cpus, hold_after=""):
        """Killing the process that it returns ends the whole node at once.

        `hold_after` is the pattern of holding.py.
        """
        number = len(self._processes) + 1
        address, link = f"10.77.0.{number}", f"node{number}"
        flags = f"--address {HEAD}:6379 --node-ip-address {address} --num-cpus {cpus}"
        network = _JOIN.format(link=link, address=address, head=HEAD)
        return self._start(address, link, flags, network, hold_after)

    def stop(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, address, link, flags, network, hold_after=""):
        models = shlex.join(map(str, self._models))
        script = _NODE.format(root=ROOT, models=models, network=network, ray=RAY, flags=flags)
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "HF_", "GLOO_"))}
        environment = kept | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            **{"HOME": "/mnt/home", "TMPDIR": "/mnt", "HF_HOME": "/mnt/models"},
            **{"HOLD_AFTER": hold_after, "PYTHONPATH": str(Path(__file__).parent)},
            **{"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"},
            **{"HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": link},
            **{"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self.token},
            **{"RAY_USAGE_STATS_REPORT_URL": "disabled", "RAY_worker_niceness": "0"},
        }
        apart = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        log = self._logs / f"{address}.log"
        with log.open("w") as file:
            arguments = [*apart, *(["--net"] if network else []), "bash", "-c", script]
            process = subprocess.Popen(arguments, env=environment, stdout=file, stderr=file)
        self._processes.append(process)
        if network:
            ours = Path("/proc/thread-self/ns/net").readlink()
            wait_for(lambda: Path(f"/proc/{process.pid}/ns/net").readlink() != ours)
            _ip(f"link add to-{link} type veth peer name {link} netns {process.pid}")
            _ip(f"link set to-{link} master switch up")

        def has_joined():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return address in {node["node_ip"] for node in self.listed("nodes")}
            return False

        wait_for(has_joined)
        return process


def is_held(worker):
    return Path(f"/proc/{worker.pid}/root", HELD).exists()


def _ip(words):
    subprocess.run(["ip", *words.split()], check=True)
