"""Running a raysys command, and measuring it together with every process that it starts."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

_GIB = 2**30


def measure(label: str, *arguments: str | Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "raysys", *map(str, arguments), "--json"]
    return dict(measure_process(label, command))


def measure_process(label: str, command: list[str]) -> Any:
    """Prints wall time and peak memory, and returns the JSON that the command prints.

    PSS counts a shared page once. Summed RSS counts it in each process, so is an upper bound.
    """
    started, pss, rss = time.monotonic(), 0, 0
    with tempfile.TemporaryFile() as out:
        process = psutil.Popen(command, stdout=out)
        while process.poll() is None:
            with suppress(psutil.Error):
                usage = [p.memory_full_info() for p in (process, *process.children(recursive=True))]
                pss = max(pss, sum(memory.pss for memory in usage))
                rss = max(rss, sum(memory.rss for memory in usage))
            with suppress(psutil.TimeoutExpired):
                process.wait(1)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        seconds = time.monotonic() - started
        print(
            f"{label}: {seconds:.1f} s, PSS {pss / _GIB:.2f} GiB, summed RSS {rss / _GIB:.2f} GiB"
        )
        out.seek(0)
        return json.load(out)


def print_backtest(document: dict[str, Any]) -> None:
    for name, result in document["forecasters"].items():
        low, high = result["ci95"]
        print(
            f"  {name}: Spearman {result['spearman']:.3f} ({low:.2f} to {high:.2f}), "
            f"top 5 {result['top5']:.2f}, top 10% {result['top10_precision']:.2f}"
        )
