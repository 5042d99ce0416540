"""Running a raysys command, and measuring it together with every process that it starts."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_GIB = 2**30


class Usage(NamedTuple):
    """PSS counts a shared page once. Summed RSS counts it in each process, so is an upper bound."""

    seconds: float
    pss: int
    rss: int

    def __str__(self) -> str:
        memory = f"PSS {self.pss / _GIB:.2f} GiB, summed RSS {self.rss / _GIB:.2f} GiB"
        return f"{self.seconds:.1f} s, {memory}"


def measure(label: str, *arguments: str | Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "raysys", *map(str, arguments), "--json"]
    return dict(measure_process(label, command))


def measure_process(label: str, command: list[str]) -> Any:
    """Prints wall time and peak memory, and returns the JSON that the command prints."""
    document, usage = measured(command)
    print(f"{label}: {usage}")
    return document


def measured(
    command: list[str], watch: Callable[[psutil.Process], None] = lambda _: None, code: int = 0
) -> tuple[Any, Usage]:
    """`watch` is called each second, and `code` is how the command should end."""
    started, pss, rss = time.monotonic(), 0, 0
    with tempfile.TemporaryFile() as out:
        process = psutil.Popen(command, stdout=out)
        while process.poll() is None:
            with suppress(psutil.Error):
                usage = [p.memory_full_info() for p in (process, *process.children(recursive=True))]
                pss = max(pss, sum(memory.pss for memory in usage))
                rss = max(rss, sum(memory.rss for memory in usage))
                watch(process)
            with suppress(psutil.TimeoutExpired):
                process.wait(1)
        if process.returncode != code:
            raise subprocess.CalledProcessError(process.returncode, command)
        out.seek(0)
        return None if code else json.load(out), Usage(time.monotonic() - started, pss, rss)


def print_backtest(document: dict[str, Any]) -> None:
    for name, result in document["forecasters"].items():
        low, high = result["ci95"]
        print(
            f"  {name}: Spearman {result['spearman']:.3f} ({low:.2f} to {high:.2f}), "
            f"top 5 {result['top5']:.2f}, top 10% {result['top10_precision']:.2f}"
        )
