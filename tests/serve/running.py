"""Starting a server as a user does, and loading it."""

import subprocess
import threading
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support import wait_for


@contextmanager
def server(arguments, port, log, **options):
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120)
    with log.open("w") as file:
        client.process = psutil.Popen(arguments, stdout=file, stderr=file, **options)

    def is_ready():
        assert client.process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return client.get("/healthz").status_code == 200
        return False

    try:
        wait_for(is_ready, 240)
        yield client
    finally:
        with suppress(psutil.NoSuchProcess):
            family = [client.process, *client.process.children(recursive=True)]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(family, 10)


@contextmanager
def traffic(client, path, body, clients=4):
    """Yields the list to which each response is added."""
    responses, ended = [], threading.Event()

    def send():
        while not ended.is_set():
            try:
                responses.append(client.post(path, json=body))
            except httpx.TransportError:
                responses.append(httpx.Response(599))

    threads = [threading.Thread(target=send) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        wait_for(lambda: len(responses) > clients)
        yield responses
    finally:
        ended.set()
        for thread in threads:
            thread.join()


def run(*arguments, **options):
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
