"""Every stage on a synthetic field in Semantic Scholar's format, at two sizes.

python -m benchmarks.scale [--papers 100000 1000000] [--keep FOLDER] [--only STAGE...]

At a million papers it needs 20 GB of disk. With --keep, shards and workspaces are used again.
"""

import argparse
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.measure import Usage, measured, print_backtest
from benchmarks.shards import corpus_id, vector, write_shards
from raysys.corpus import demo
from tests.llm.server import completion, serving

_FUNNEL = ("--since", "2010", "--until", "2024", "--open-access", "--field", "Computer Science")


class Run:
    def __init__(self, folder: Path, count: int) -> None:
        self.count, self.shards = count, folder / f"shards-{count}"
        self.workspace, self.drafts = folder / f"workspace-{count}", folder / "drafts.json"
        if not (self.shards / ".done").exists():
            write_shards(self.shards, count)
            (self.shards / ".done").touch()
        draw = np.random.default_rng(0)
        titles = [f"Graph layout with {technique}" for technique in demo.TECHNIQUES]
        cited = [
            str(corpus_id(count - 1)),
            f"A. Name, {demo.paper(count - 2, count)['title']}, 2023",
        ]
        drafts = [
            {"title": title, "abstract": title * 20, "embedding": vector(title, draw).tolist()}
            | ({"references": cited} if number % 2 else {})
            for number, title in enumerate(titles)
        ]
        self.drafts.write_text(json.dumps(drafts))

    def command(self, *arguments: Any, **options: Any) -> tuple[Any, Usage]:
        words = map(str, (*arguments, "-w", self.workspace, "--json"))
        return measured([sys.executable, "-m", "raysys", *words], **options)

    def ingest(self) -> Usage:
        made, usage = self.command("ingest", self.shards, *_FUNNEL, "--counted-on", demo.COUNTED_ON)
        print(f"  {made['edges']:,} citations; funnel {[s['papers'] for s in made['funnel']]}")
        return usage

    def sample(self) -> Usage:
        made, usage = self.command("sample", "--size", self.count)
        print(f"  {made['kept']:,} labelled and sampled")
        return usage

    def graph(self) -> Usage:
        made, usage = self.command("graph")
        print(f"  {made['candidates']:,} candidates")
        return usage

    def fit_fame(self) -> Usage:
        return self.command("fit", "--forecaster", "fame")[1]

    def fit_default(self) -> Usage:
        return self.command("fit")[1]

    def backtest(self) -> Usage:
        window = ("--cutoffs", 2022, "--window", "12m", "--seeds", 1)
        made, usage = self.command("backtest", *window, "--forecasters", "default,fame")
        print_backtest(made)
        return usage

    def score(self) -> Usage:
        from raysys import Scorer

        usage = self.command("score", self.drafts)[1]
        scorer, seconds = Scorer(self.workspace), []
        for draft in json.loads(self.drafts.read_text()):
            started = time.monotonic()
            [score] = scorer.score([draft])
            seconds.append(time.monotonic() - started)
            assert len(score.nearest) == 3
        usual, slowest = statistics.median(seconds), max(seconds)
        print(f"  one draft, once loaded: median {usual:.2f} s, slowest {slowest:.2f} s")
        return usage

    def report(self) -> Usage:
        made, usage = self.command("report", "--score", self.drafts)
        print(f"  {Path(made['report']).stat().st_size / 1e6:.1f} MB")
        return usage

    def extract(self) -> Usage:
        """Killed, with all of its processes, when two fifths of the calls have been made."""
        calls = 0

        def respond(body: dict[str, Any]) -> Any:
            nonlocal calls
            calls += 1
            return completion(body)

        def kill_if_due(process: psutil.Process) -> None:
            if calls > 0.4 * self.count:
                for own in (process, *process.children(recursive=True)):
                    with suppress(psutil.Error):
                        own.send_signal(signal.SIGKILL)

        os.environ["OPENAI_API_KEY"] = "unused"
        with serving() as server:
            server.respond, server.remember = respond, False
            llm = (
                "--llm",
                "openai:model",
                "--base-url",
                server.url,
                "--set",
                "llm.concurrency=256",
            )
            first = self.command("extract", *llm, watch=kill_if_due, code=-signal.SIGKILL)[1]
            made, second = self.command("extract", *llm)
        print(f"  {made['kept']:,} pairs from {calls:,} calls")
        return Usage(first.seconds + second.seconds, *map(max, first[1:], second[1:]))


STAGES: dict[str, Callable[[Run], Usage]] = {
    stage.__name__: stage
    for stage in (
        *(Run.ingest, Run.sample, Run.graph, Run.fit_fame, Run.fit_default),
        *(Run.backtest, Run.score, Run.report, Run.extract),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--papers", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES)
    given, first = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        for count in given.papers:
            run = Run(given.keep or Path(scratch), count)
            for name in given.only:
                usage = STAGES[name](run)
                growth = usage.seconds / first.setdefault(name, usage.seconds)
                print(
                    f"{count:,} papers, {name}: {usage}; {growth:.1f} times the first", flush=True
                )


if __name__ == "__main__":
    main()
