"""Throughput and latency of `raysys serve` beside offline scoring, and the cost of a lost replica.

python -m benchmarks.serve WORKSPACE PAPERS.parquet [FLAGS OF serve]
"""

import asyncio
import itertools
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiohttp
import numpy as np
import pandas as pd
import psutil

import raysys

CLIENTS, TEXTS, PORT = 32, 768, 8321
SECONDS = 40


def offline(score: Callable[[list[Any]], Any], rows: list[Any]) -> float:
    score(rows[:8])
    started = time.monotonic()
    score(rows)
    return len(rows) / (time.monotonic() - started)


def replicas(server: psutil.Process, model: str) -> list[psutil.Process]:
    found = []
    for child in server.children(recursive=True):
        with suppress(psutil.Error):
            if f"ServeReplica:raysys:{model}" in " ".join(child.cmdline()):
                found.append(child)
    return found


async def load(model: str, bodies: list[Any], seconds: float) -> tuple[list[float], Counter[int]]:
    """The latencies and statuses of the requests that ended in time."""
    turns, end = itertools.cycle(bodies), time.monotonic() + seconds
    latencies, statuses = [], Counter[int]()

    async def client(session: aiohttp.ClientSession) -> None:
        while (started := time.monotonic()) < end:
            async with session.post(f"/v1/{model}", json=next(turns)) as response:
                await response.read()
            if time.monotonic() < end or response.status != 200:
                latencies.append(time.monotonic() - started)
                statuses[response.status] += 1

    async with aiohttp.ClientSession(f"http://127.0.0.1:{PORT}") as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    return latencies, statuses


async def measure(server: psutil.Process, model: str, bodies: list[Any], alone: float) -> None:
    async def report(label: str, seconds: float) -> None:
        latencies, statuses = await load(model, bodies, seconds)
        rate, (p50, p99) = statuses[200] / seconds, np.percentile(latencies, [50, 99])
        print(
            f"{model}, {label}: {rate:.1f}/s, {rate / alone:.0%} of offline's {alone:.1f}/s, "
            f"p50 {p50:.2f} s, p99 {p99:.2f} s, statuses {dict(statuses)}, "
            f"replicas at the end {len(replicas(server, model))}"
        )

    await report("from idle", SECONDS)
    if len(running := replicas(server, model)) > 1:
        asyncio.get_running_loop().call_later(3, running[0].kill)
        await report("with a replica killed", SECONDS)


async def wait_until_ready(server: psutil.Popen) -> None:
    async with aiohttp.ClientSession() as session:
        while server.poll() is None:
            with suppress(aiohttp.ClientError):
                if (await session.get(f"http://127.0.0.1:{PORT}/healthz")).ok:
                    return
            await asyncio.sleep(0.5)
    raise SystemExit("The server stopped.")


def main(workspace: str, source: str, *flags: str) -> None:
    papers = pd.read_parquet(source, columns=["title", "abstract"]).dropna()
    drafts = papers.sample(TEXTS, random_state=0).to_dict("records")
    pairs = [{"goal": draft["title"], "idea": draft["abstract"]} for draft in drafts]
    rates = {
        "forecast": offline(raysys.Scorer(workspace).score, drafts),
        "reward": offline(raysys.RewardModel(workspace).score, pairs),
    }
    command = [sys.executable, "-m", "raysys", "serve", "-w", workspace, "--port", str(PORT)]
    started, server = time.monotonic(), psutil.Popen([*command, *flags])
    try:
        asyncio.run(wait_until_ready(server))
        memory = sum(p.memory_full_info().pss for p in (server, *server.children(recursive=True)))
        print(f"ready in {time.monotonic() - started:.0f} s, PSS {memory / 2**30:.1f} GiB")
        for model, key, rows in (("forecast", "papers", drafts), ("reward", "pairs", pairs)):
            asyncio.run(measure(server, model, [{key: [row]} for row in rows], rates[model]))
    finally:
        server.terminate()
        print(f"exit code {server.wait()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
