"""Results of the forecasting commands, for people."""

from collections.abc import Callable

import yaml

from raysys.cli.command import Document
from raysys.cli.show_ideation import rewards
from raysys.cli.show_study import forecasters, windows
from raysys.cli.terminal import counts, location, notices, say, table


def metered(show: Callable[[Document], None]) -> Callable[[Document], None]:
    """For a command that may call a language model."""

    def with_usage(document: Document) -> None:
        from raysys.llm.budget.estimates import Estimate
        from raysys.llm.budget.spending import Usage

        if document.get("dry_run"):
            for stage in document["stages"]:
                say(str(Estimate(**stage)))
            say("No call was made." if document["stages"] else "No call is needed.")
            notices(document)
            return
        show(document)
        if document["usage"]["calls"]:
            say(f"{document['usage']['calls']:,} calls: {Usage(**document['usage']).note()}.")

    return with_usage


def forecast(document: Document) -> None:
    _ingested(document["ingest"])
    _drafts(document["scores"])
    _results(document)
    say(document["trust"], style="bold")
    report(document)


def ingest(document: Document) -> None:
    _ingested(document)
    notices(document)


def signals(document: Document) -> None:
    ends = ("found", "zero", "not found", "withheld", "failed", "no identifier")
    rows = [
        (*name.replace("_", " ").split("."), *(f"{own.get(end, 0):,}" for end in ends))
        for name, own in document["lookups"].items()
    ]
    headers = ("Service", "Signal", *(f">{end.capitalize()}" for end in ends))
    table(f"Look-ups of {document['papers']:,} papers", headers, rows)
    for database, papers in document["counted_by"].items():
        say(f"{papers:,} papers have citation counts from {database}.")
    location("Each paper's outcome", document["details"])
    notices(document)


def embed(document: Document) -> None:
    origin = ", ".join([*document["models"], document["runtime"]])
    say(f"{document['papers']:,} papers have vectors of {document['size']} numbers ({origin}).")
    notices(document)


def graph(document: Document) -> None:
    kind = "verified" if document["verified"] else "unverified"
    origin = "neighbours" if "neighbours" in document else "citations"
    say(f"{document['edges']:,} {kind} edges from {document[origin]:,} {origin}.")
    counts(document["dropped"])
    for name in ("verdicts", "graphml"):
        if name in document:
            location(name.capitalize(), document[name])
    notices(document)


def fit(document: Document) -> None:
    say(f"Fitted {document['method']} on {document['papers']:,} papers. Topics:")
    for topic in document["topics"]:
        say(f"  {topic}")
    notices(document)


def backtest(document: Document) -> None:
    _results(document)
    say(document["trust"], style="bold")
    notices(document)


def score(document: Document) -> None:
    if "csv" in document:
        print(document["csv"], end="")
        return
    (rewards if "reward" in document["scores"][0] else _drafts)(document["scores"])
    notices(document)


def report(document: Document) -> None:
    notices(document)
    say(f"\nReport: {document['report']}")


def status(document: Document) -> None:
    rows = [
        (
            name,
            made["state"],
            f"{made['rows']['kept']:,}" if "rows" in made else "",
            made.get("created", "")[:16].replace("T", " "),
            "" if made["state"] in ("done", "running") else f"raysys {made['command']}",
        )
        for name, made in document["artefacts"].items()
    ]
    table(document["workspace"], ("Artefact", "State", ">Rows", "Built (UTC)", "To build"), rows)
    for name, made in document["artefacts"].items():
        if "error" in made:
            say(f"The last build of {name} failed. {made['error']}", style="yellow")
    if writer := document["writer"]:
        say(f"Process {writer['pid']} on {writer['host']} is writing.")


def serve(document: Document) -> None:
    say(f"Stopped serving at {document['url']}")


def settings(document: Document) -> None:
    print(yaml.safe_dump(document, sort_keys=False), end="")


def _ingested(made: Document) -> None:
    say(
        f"Read {made['read']:,} rows and kept {made['kept']:,} "
        f"{'synthetic ' if made['synthetic'] else ''}papers, {made['first_year']} to "
        f"{made['last_year']}, with {made['edges']:,} citations among them."
    )
    counts(made["dropped"])
    steps = [(step["step"], f"{step['papers']:,}") for step in made.get("funnel", ())]
    table("Funnel", ("Step", ">Papers"), steps)
    if made["dropped_rows"]:
        say(f"  The dropped rows are in {made['dropped_rows']}")


def _drafts(scores: list[Document]) -> None:
    from raysys.forecast.scoring.scorer import Score
    from raysys.report.tables import outlook

    rows = []
    for rank, draft in enumerate(sorted(scores, key=lambda draft: -draft["score"]), 1):
        lines = [draft["title"], f"  topic: {draft['topic']}"]
        lines += [
            f"  near: {p['title'] or p['id']} ({p['published'][:4]})" for p in draft["nearest"][:1]
        ]
        lines += [f"  note: {draft['note']}"] if draft["note"] else []
        rows.append(
            (
                str(rank),
                draft["id"],
                f"{draft['score']:.2f}",
                *outlook(Score(**draft)),
                "\n".join(lines),
            )
        )
    headers = (">#", "Id", ">Score", ">Percentile", ">Top 10%", ">Impact, 80%", "Draft")
    table("Drafts, best first", headers, rows)


def _results(document: Document) -> None:
    if document["forecasters"]:
        forecasters(f"Backtest: {windows(document)}", document)
