"""The engine against a bare asyncio loop, on a loopback server that answers in 200 ms.

python -m benchmarks.calls
"""

import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any

import pyarrow as pa

from benchmarks.measure import measure_process
from raysys.config.settings import Settings
from raysys.forecast.graph.verification import Verdict
from raysys.llm.attempts import Attempt, RequestSpec
from raysys.llm.backends.openai import async_client
from raysys.llm.backends.wire import Server, cautious_tokens, request_body
from raysys.llm.client import LlmClient
from raysys.llm.journal.store import Journal
from raysys.llm.prices import FREE
from raysys.llm.prompts import Prompt, Question
from raysys.llm.specs import Llm
from raysys.runtime.cluster import connect
from raysys.runtime.running import dataset_of
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.support import free_port, wait_for

RUNS = ((64, 20_000), (256, 10_000), (256, 100_000))
_BARE_CALLS = 10_000
_DELAY = 0.2
_TEXT = "An abstract of ordinary length says what was done and why. " * 20


def _prompt(row: dict[str, Any]) -> Prompt:
    return Prompt("Judge the pair.", [("earlier", f"{row['id']} {_TEXT}"), ("later", _TEXT)])


QUESTION = Question("benchmark", _prompt, Verdict)


def _llm(url: str, in_flight: int) -> Llm:
    return Llm(
        model="openai:m", base_url=url, concurrency=in_flight, input_price=0.4, output_price=1.6
    )


def engine(url: str, in_flight: int, count: int) -> tuple[float, float]:
    """Seconds from the first call to the last answer; and with planning and starting workers."""
    with tempfile.TemporaryDirectory() as scratch:
        workspace, settings = Workspace(scratch), Settings(calls={"max_cost": 1000})
        connect(settings.ray, workspace.root)
        started = time.monotonic()
        rows = dataset_of(pa.table({"id": range(count)}))
        answers = LlmClient(workspace, settings, "benchmark").ask(
            _llm(url, in_flight), QUESTION, rows, ["id"]
        )
        assert (len(answers), answers.failed) == (count, 0)
        whole = time.monotonic() - started
        [folder] = (workspace.root / "journal/benchmark").entries()
        times = Journal(Folder.at(folder.path)).index()["time"].to_numpy()
        return float(times.max() - times.min()) + _DELAY, whole


def bare(url: str, in_flight: int, count: int) -> float:
    """The same client, transport and request. Replies are thrown away."""
    llm = _llm(url, in_flight)
    spec, rows = RequestSpec(QUESTION, llm, Settings().calls, FREE, None), iter(range(count))

    async def work(client: Any) -> None:
        for row in rows:
            call = spec.call(_prompt({"id": row}), Attempt(), None, cautious_tokens)
            await client.post("/chat/completions", cast_to=object, body=request_body(spec, call))

    async def run() -> float:
        async with async_client(Server(llm, llm.key())) as client:
            started = time.monotonic()
            await asyncio.gather(*(work(client) for _ in range(in_flight)))
            return time.monotonic() - started

    return asyncio.run(run())


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def main() -> None:
    port = free_port()
    url = f"http://127.0.0.1:{port}/v1"
    with subprocess.Popen(
        [sys.executable, "-m", "tests.llm.server", str(port), str(_DELAY)]
    ) as server:
        try:
            wait_for(lambda: _is_listening(port))
            for in_flight, count in RUNS:
                command = [
                    sys.executable,
                    "-m",
                    "benchmarks.calls",
                    url,
                    str(in_flight),
                    str(count),
                ]
                ours, whole = measure_process(f"{count:,} prompts, {in_flight} in flight", command)
                theirs = bare(url, in_flight, _BARE_CALLS) * count / _BARE_CALLS
                print(
                    f"  engine {count / ours:.0f} calls/s, bare loop {count / theirs:.0f}: "
                    f"{theirs / ours:.0%}; with {whole - ours:.0f} s of set-up, "
                    f"{theirs / whole:.0%}",
                    flush=True,
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(engine(sys.argv[1], *map(int, sys.argv[2:]))))
    else:
        main()
