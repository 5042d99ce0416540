"""Every stage on a synthetic field in Semantic Scholar's format, at two sizes.

python -m benchmarks.scale [--papers 100000 1000000] [--keep FOLDER] [--only STAGE...]

At a million papers it needs 20 GB of disk. With --keep, shards and workspaces are used again.
Each stage's longest chain of steps bounds what a cluster can gain: `benchmarks.chain` says how it
is found. `extract` has none, since its tasks only wait for a server.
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
        self.chains: list[dict[str, float]] = []
        if not (self.shards / ".done").exists():
            write_shards(self.shards, count)
            (self.shards / ".done").touch()
        draw = np.random.default_rng(0)
        titles = [f"Flood warning with {technique}" for technique in demo.TECHNIQUES]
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
        if arguments[0] == "extract":
            return measured([sys.executable, "-m", "raysys", *words], **options)
        with tempfile.NamedTemporaryFile() as out:
            result = measured([sys.executable, "-m", "benchmarks.chain", out.name, *words])
            self.chains.append(json.load(out))
        print(f"  {_chain_share(self.chains[-1:])}")
        return result

    def ingest(self) -> Usage:
        document, usage = self.command(
            "ingest", self.shards, *_FUNNEL, "--counted-on", demo.COUNTED_ON
        )
        print(
            f"  {document['edges']:,} citations; funnel {[s['papers'] for s in document['funnel']]}"
        )
        return usage

    def sample(self) -> Usage:
        document, usage = self.command("sample", "--size", self.count)
        print(f"  {document['kept']:,} labelled and sampled")
        return usage

    def graph(self) -> Usage:
        document, usage = self.command("graph")
        print(f"  {document['candidates']:,} candidates")
        return usage

    def fit_fame(self) -> Usage:
        return self.command("fit", "--forecaster", "fame")[1]

    def fit_default(self) -> Usage:
        return self.command("fit")[1]

    def backtest(self) -> Usage:
        window = ("--cutoffs", 2022, "--window", "12m", "--seeds", 1)
        document, usage = self.command("backtest", *window, "--forecasters", "default,fame")
        print_backtest(document)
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
        document, usage = self.command("report", "--score", self.drafts)
        print(f"  {Path(document['report']).stat().st_size / 1e6:.1f} MB")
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
                for member in (process, *process.children(recursive=True)):
                    with suppress(psutil.Error):
                        member.send_signal(signal.SIGKILL)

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
            document, second = self.command("extract", *llm)
        print(f"  {document['kept']:,} pairs from {calls:,} calls")
        return Usage(first.seconds + second.seconds, *map(max, first[1:], second[1:]))


def _chain_share(commands: list[dict[str, float]]) -> str:
    work, chain = (sum(command[key] for command in commands) for key in ("work", "chain"))
    return f"the longest chain is {chain:.0f} s of {work:.0f} s of work: {chain / work:.1%}"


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
            if run.chains:
                print(f"{count:,} papers, one command after another: {_chain_share(run.chains)}")


if __name__ == "__main__":
    main()
