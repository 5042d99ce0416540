"""The commands. Each imports its work when it runs, which keeps `--help` quick."""

import io
import json
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from raysys.cli import show, show_ideas, show_review, show_training, show_trends, terminal
from raysys.cli.command import ON_RAY, SETTINGS, Invocation, Show, app, command
from raysys.errors import UserError
from raysys.pipeline.catalogue import STAGES
from raysys.report.export import scores_csv

_SOURCES = "Files, folders, openalex:QUERY, arxiv:QUERY, s2:QUERY, s2-datasets or demo[:N]."
Sources = Annotated[list[str], typer.Argument(metavar="SOURCE", help=_SOURCES)]
DraftFiles = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE",
        help="Manuscripts (PDF, LaTeX, Word, Markdown, Quarto, JATS or text), or tables of drafts.",
    ),
]
Title = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The draft's title, in place of what is read.")
]
Drafts = Annotated[str | None, typer.Option("--score", metavar="FILE", help="Drafts to rank.")]
Bib = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the papers as BibTeX.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]

_READING = ("ingest.columns", "ingest.date_order")
_SHOWN: dict[str, Show] = {
    "signals": show.signals,
    "backtest": show.backtest,
    "model": show.fit,
    "sweep": show.sweep,
    "study": show.study,
    "sample": show_training.sample,
    "pairs": show_training.extract,
    "prompts": show_training.pick_prompt,
    "evaluation": show_training.train_reward,
    "sft": show_training.sft,
    "rl": show_training.rl,
}
"""The stages whose results are not simply printed key by key."""


def register_stage(name: str) -> None:
    """Makes a stage's command from its declaration."""

    def work(call: Invocation) -> Any:
        return _build(call, name)

    work.__name__, work.__doc__ = STAGES[name].command, STAGES[name].help
    command(_SHOWN.get(name, show.stage), stages=[name])(work)


def _build(call: Invocation, name: str, sources: Sequence[str] = (), add: bool = False) -> Any:
    from raysys.pipeline import commands

    return commands.build(call.workspace, call.overrides, name, sources, add)


for _name in (name for name, entry in STAGES.items() if entry.help):
    register_stage(_name)


@command(show.forecast, stages=["papers", "graph", "model", "backtest"])
def forecast(call: Invocation, sources: Sources, drafts: Drafts = None) -> Any:
    """Learn from a field's papers, test on past years, rank drafts and write a report."""
    from raysys.pipeline import commands

    on_ranked = partial(call.show_now, show.ranking)
    return commands.forecast(call.workspace, call.overrides, sources, drafts, on_ranked)


@command(show_training.align, stages=["evaluation", "rl", "judge", "papers", "embeddings"])
def align(call: Invocation, sources: Sources) -> Any:
    """Train a model that proposes ideas: ingest, train-reward, sft, rl and judge in one go."""
    from raysys.pipeline.align import align

    return align(call.workspace, call.overrides, sources)


@command(show_ideas.ideate, "ideate", "sampling", "llm", "calls", *ON_RAY)
def ideate(
    call: Invocation,
    goal: Annotated[
        str | None, typer.Argument(metavar="GOAL", help="The research problem.")
    ] = None,
    count: Annotated[int, typer.Option("-n", "--count", metavar="N", help="Ideas to show.")] = 5,
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="rl, sft, base, or a policy's folder.")
    ] = None,
    own_work: Annotated[
        list[str] | None,
        typer.Option("--from", metavar="FILE", help="Your papers or notes to start from. Repeats."),
    ] = None,
    improve: Annotated[
        str | None, typer.Option(metavar="DRAFT", help="A manuscript, or a text, to revise.")
    ] = None,
) -> Any:
    """Get ranked ideas for a goal, from any language model and the literature, or from a policy."""
    from raysys.pipeline import proposing

    workspace, overrides = call.workspace, call.overrides
    return proposing.ideate(workspace, overrides, goal, count, policy, own_work or (), improve)


@command(show_review.review, *_READING, "llm", "calls", *SETTINGS)
def review(
    call: Invocation,
    files: DraftFiles = None,
    title: Title = None,
    text: Annotated[
        str | None, typer.Option(help="The draft's abstract, in place of what is read.")
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the page here, not in the current folder."),
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="OLD", help="An earlier version, or its review as JSON.")
    ] = None,
    bib: Bib = None,
    as_csv: AsCsv = False,
) -> Any:
    """Find a manuscript's missing citations and closest prior work, and forecast its citations."""
    from raysys.pipeline import reviewing
    from raysys.workspace.remote import local_file

    if not (files or title or text):
        raise UserError("There is nothing to review: give a FILE, or --title and --text.")
    paths = list(map(local_file, files or ()))
    reviewing.check_bib(bib)
    old = local_file(against) if against else None
    result = reviewing.review(call.workspace, call.overrides, paths, title, text, html, old)
    if isinstance(result, reviewing.ReviewResult):
        reviewing.export(result, bib, as_csv)
    return result


@command(show_review.search, "calls.max_cost", "set")
def search(
    call: Invocation,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="QUERY", help="Words, a sentence or an abstract.")
    ] = None,
    like: Annotated[
        str | None, typer.Option(metavar="PAPER", help="Find papers like this id, DOI or title.")
    ] = None,
    by: Annotated[str, typer.Option(metavar="words|meaning", help="Default: both.")] = "both",
    since: Annotated[str | None, typer.Option(metavar="DATE", help="As 2019 or 2019-06.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The last date.")] = None,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="A topic of `trends`, or a part of its name.")
    ] = None,
    count: Annotated[
        int, typer.Option("-n", "--limit", metavar="N", help="Papers to give (default: 10).")
    ] = 10,
    bib: Bib = None,
    as_csv: AsCsv = False,
) -> Any:
    """Find papers by words, by meaning, or like a given paper."""
    from raysys.pipeline import reviewing
    from raysys.review.queries import Query

    query = Query(" ".join(words or ()), like, by, since, until, topic, count)
    reviewing.check_bib(bib)
    result = reviewing.search(call.workspace, call.overrides, query)
    reviewing.export(result, bib, as_csv)
    return result


@command(show_trends.trends, stages=["trends"])
def trends(call: Invocation, bib: Bib = None, as_csv: AsCsv = False) -> Any:
    """Show the field's topics, and which of them are rising or fading."""
    from raysys.forecast.trends.trends import TrendsResult
    from raysys.pipeline import reviewing

    reviewing.check_bib(bib)
    result = _build(call, "trends")
    if (bib or as_csv) and isinstance(result, TrendsResult):
        result = reviewing.TrendsWithPapers.in_workspace(call.workspace, result)
        reviewing.export(result, bib, as_csv)
    return result


@command(show_review.update, "ingest.counted_on", "calls.max_cost", *ON_RAY)
def update(
    call: Invocation,
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="SOURCE", help="More files or queries to add.")
    ] = None,
) -> Any:
    """Add the field's new papers, from its queries and files, and rebuild what rests on them."""
    from raysys.pipeline import updating

    return updating.update(call.workspace, call.overrides, sources or ())


@command(show.score, *_READING, "ingest.counted_on", "calls.max_cost", "calls.dry_run", *ON_RAY)
def score(
    call: Invocation,
    files: DraftFiles = None,
    title: Title = None,
    text: Annotated[
        list[str] | None,
        typer.Option(
            "--text",
            "--idea",
            help="A draft's text. Repeats. With a FILE or --title, that draft's abstract.",
        ),
    ] = None,
    goal: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Score the texts as ideas for this goal, by reward."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN", help="With a query as the FILE: 7d (default), 2w, 6m, 1y, a date."
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most papers of that query.")
    ] = None,
    as_csv: AsCsv = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a .csv or .json file.")
    ] = None,
    out_dir: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Score tables of any size on Ray, into Parquet files."),
    ] = None,
) -> Any:
    """Rank drafts with the fitted model, or (goal, idea) pairs with the reward model."""
    from raysys.llm.budget.estimates import DryRun
    from raysys.pipeline import api, new_papers
    from raysys.workspace.remote import local_file

    if out_dir:
        from raysys.pipeline.bulk import score_tables

        if not files or any((title, text, goal, since, limit, as_csv, out)):
            raise UserError("--out-dir takes only tables of drafts: give them as FILE, alone.")
        return score_tables(call.workspace, call.overrides, files, out_dir)
    query = new_papers.query_in(files or [], bool(title or text or goal), bool(since or limit))
    paths, texts = [] if query else list(map(local_file, files or ())), text or []
    corrects = bool(paths or title)
    if not (corrects or texts or query) or (corrects and len(texts) > 1):
        raise UserError("Give the drafts in one way: as a FILE, or with --text.")
    if out and (
        out.suffix.lower() not in (".csv", ".json") or out.resolve() in map(Path.resolve, paths)
    ):
        raise UserError(f"Scores cannot be written to {out}: name a new .csv or .json file.")
    source, abstract = (paths, "".join(texts) or None) if corrects else (texts, None)
    try:
        if query:
            result = new_papers.score_new(call.location, call.overrides, query, since, limit)
        else:
            result = api.score(call.location, call.overrides, source, goal, title, abstract)
    except DryRun as priced:
        from raysys.pipeline.results import DryRunResult

        return DryRunResult.of_calls(list(priced.args))
    document = result.to_json()
    if out and out.suffix.lower() == ".csv":
        out.write_text(scores_csv(document["scores"]), encoding="utf-8-sig")  # Excel needs the mark
    elif out:
        out.write_text(json.dumps(document, indent=2))
    if as_csv:
        result.csv = scores_csv(document["scores"])
    return result


@command(show.ingest, stages=["ingested"])
def ingest(
    call: Invocation,
    sources: Sources,
    add: Annotated[bool, typer.Option("--add", help="Join them to the stored corpus.")] = False,
) -> Any:
    """Read, clean and link papers. They replace the workspace's corpus, unless you --add them."""
    return _build(call, "ingested", sources, add)


@command(show.graph, stages=["graph"])
def graph(
    call: Invocation,
    graphml: Annotated[Path | None, typer.Option(metavar="FILE", help="Export the graph.")] = None,
) -> Any:
    """Find which earlier papers inspired each paper, verified if a language model is named."""
    from raysys.pipeline import commands

    return commands.graph(call.workspace, call.overrides, graphml)


@command(show.embed, stages=["embeddings"])
def embed(
    call: Invocation,
    sources: Annotated[list[str] | None, typer.Argument(metavar="SOURCE", help=_SOURCES)] = None,
) -> Any:
    """Give each paper a text vector. With sources, ingest them first: `review` needs no more."""
    return _build(call, "embeddings", sources or ())


@command(show_training.judge, stages=["judge", "comparison"])
def judge(call: Invocation) -> Any:
    """Compare the base, SFT and RL generators, or any named sources, on held-out goals."""
    return _build(call, "comparison" if call.overrides.resolve().judge.sources else "judge")


@command(terminal.ending, *_READING, "calls.max_cost", "set")
def report(
    call: Invocation,
    drafts: Drafts = None,
    lineage: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Open this paper's lineage. Repeats.")
    ] = None,
) -> Any:
    """Write the HTML report from stored results."""
    from raysys.pipeline import commands

    return commands.report(call.workspace, call.overrides, drafts, lineage or ())


@command(show.serve, "serve", "llm", "calls.max_cost", "sampling", *ON_RAY)
def serve(call: Invocation) -> Any:
    """Serve the workspace's models over HTTP, with a page to try them on."""
    from raysys.pipeline.settings import settings_for
    from raysys.serve.launch import serve_until_stopped

    return serve_until_stopped(call.workspace, settings_for(call.workspace, call.overrides))


@command(lambda server: server.run(), "calls.max_cost", "set")
def mcp(
    call: Invocation,
    allow: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Let the agent review manuscripts in it. Repeats."),
    ] = None,
) -> Any:
    """Offer search, score and review to an agent, over MCP. --json prints its configuration."""
    from raysys.agents.server import McpServer

    return McpServer(call.workspace, allow or (), call.overrides.resolve().calls)


@command(show.status)
def status(call: Invocation) -> Any:
    """Show what is done, running, stale, failed or missing."""
    from raysys.pipeline.status import status as status_of

    return status_of(call.workspace)


@command(show.doctor, *ON_RAY)
def doctor(
    call: Invocation,
    trial: Annotated[
        bool, typer.Option("--trial", help="Try tiny steps without a GPU too.")
    ] = False,
    seconds: Annotated[float, typer.Option(min=1, help="How long those steps may take.")] = 50,
) -> Any:
    """Check this machine or cluster, and say which presets fit."""
    from raysys.doctor import checks

    return checks.doctor(call.location, call.overrides, trial, seconds)


@command(show.settings, *SETTINGS)
def settings(call: Invocation) -> Any:
    """Print every setting, in the form that --config takes."""
    from raysys.pipeline.settings import settings_for

    return settings_for(call.workspace, call.overrides)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"raysys {version('raysys')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def job(name: str) -> None:
    """One command, for the scripts in jobs/."""
    main([name, *sys.argv[1:]])


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(arguments, prog_name="raysys")
