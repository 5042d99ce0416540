"""Results for people. Markup is off throughout, so that users' text stays text."""

import re
from collections.abc import Callable, Iterable, Sequence

import yaml
from rich import box
from rich.console import Console
from rich.table import Table

from raysys.cli.command import Document

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def metered(show: Callable[[Document], None]) -> Callable[[Document], None]:
    """For a command that may call a language model."""

    def with_usage(document: Document) -> None:
        from raysys.llm.estimates import Estimate
        from raysys.llm.spending import Usage

        if document.get("dry_run"):
            for stage in document["stages"]:
                _say(str(Estimate(**stage)))
            _say("No call was made." if document["stages"] else "No call is needed.")
            _notices(document)
            return
        show(document)
        if document["usage"]["calls"]:
            _say(f"{document['usage']['calls']:,} calls: {Usage(**document['usage']).note()}.")

    return with_usage


def forecast(document: Document) -> None:
    _ingested(document["ingest"])
    _drafts(document["scores"])
    _results(document)
    _say(document["trust"], style="bold")
    report(document)


def ingest(document: Document) -> None:
    _ingested(document)
    _notices(document)


def embed(document: Document) -> None:
    origin = ", ".join([*document["models"], document["runtime"]])
    _say(f"{document['papers']:,} papers have vectors of {document['size']} numbers ({origin}).")
    _notices(document)


def graph(document: Document) -> None:
    kind = "verified" if document["verified"] else "unverified"
    origin = "neighbours" if "neighbours" in document else "citations"
    _say(f"{document['edges']:,} {kind} edges from {document[origin]:,} {origin}.")
    _counts(document["dropped"])
    for name in ("verdicts", "graphml"):
        if name in document:
            _console().print(f"{name.capitalize()}: {document[name]}", soft_wrap=True)
    _notices(document)


def fit(document: Document) -> None:
    _say(f"Fitted {document['method']} on {document['papers']:,} papers. Topics:")
    for topic in document["topics"]:
        _say(f"  {topic}")
    _notices(document)


def backtest(document: Document) -> None:
    _results(document)
    _say(document["trust"], style="bold")
    _notices(document)


def score(document: Document) -> None:
    if "csv" in document:
        print(document["csv"], end="")
        return
    _drafts(document["scores"])
    _notices(document)


def report(document: Document) -> None:
    _notices(document)
    _console().print(f"\nReport: {document['report']}", soft_wrap=True)


def status(document: Document) -> None:
    rows = [
        (
            name,
            made["state"],
            f"{made['rows']['kept']:,}" if "rows" in made else "",
            made.get("created", "")[:16].replace("T", " "),
            "" if made["state"] == "done" else f"raysys {made['command']}",
        )
        for name, made in document["artefacts"].items()
    ]
    _table(document["workspace"], ("Artefact", "State", ">Rows", "Built (UTC)", "To build"), rows)


def settings(document: Document) -> None:
    print(yaml.safe_dump(document, sort_keys=False), end="")


def _ingested(made: Document) -> None:
    _say(
        f"Read {made['read']:,} rows and kept {made['kept']:,} "
        f"{'synthetic ' if made['synthetic'] else ''}papers, {made['first_year']} to "
        f"{made['last_year']}, with {made['edges']:,} citations among them."
    )
    _counts(made["dropped"])
    if made["dropped"]:
        _console().print(f"  The dropped rows are in {made['dropped_rows']}", soft_wrap=True)


def _counts(dropped: dict[str, int]) -> None:
    for reason, count in dropped.items():
        _say(f"  Dropped {count:,}: {reason}")


def _drafts(scores: list[Document]) -> None:
    rows = []
    for rank, draft in enumerate(sorted(scores, key=lambda draft: -draft["score"]), 1):
        lines = [draft["title"], f"  topic: {draft['topic']}"]
        lines += [
            f"  near: {p['title'] or p['id']} ({p['published'][:4]})" for p in draft["nearest"][:1]
        ]
        lines += [f"  note: {draft['note']}"] if draft["note"] else []
        numbers = (f"{draft['score']:.2f}", f"{draft['percentile']:.0f}")
        rows.append((str(rank), draft["id"], *numbers, "\n".join(lines)))
    _table("Drafts, best first", (">#", "Id", ">Score", ">Percentile", "Draft"), rows)


def _results(document: Document) -> None:
    if not document["forecasters"]:
        return
    rows = [
        (
            name if name == result["method"] else f"{name} ({result['method']})",
            f"{result['spearman']:.3f}",
            "{:.2f} to {:.2f}".format(*result["ci95"]),
            f"{result['top5']:.0%}",
            f"{result['top10_precision']:.0%}",
        )
        for name, result in document["forecasters"].items()
    ]
    months = document["window_months"]
    cutoffs = [window["cutoff"][:7] for window in document["windows"]]
    title = f"Backtest: {months}-month windows, cutoffs {cutoffs[0]} to {cutoffs[-1]}"
    _table(title, ("Forecaster", ">Spearman", ">95% interval", ">Top 5", ">Top 10%"), rows)


def _notices(document: Document) -> None:
    for notice in document["notices"]:
        _say(f"Note: {notice}", style="yellow")


def _table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that starts with > is aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD)
    for header in headers:
        table.add_column(
            header.lstrip(">"), justify="right" if header[0] == ">" else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(_CONTROL.sub(" ", cell) for cell in row))
    if table.rows:
        _say(f"\n{title}", style="bold")
        _console().print(table)


def _say(text: str, style: str | None = None) -> None:
    _console().print(_CONTROL.sub(" ", text), style=style, soft_wrap=True)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, 160)
    return console
