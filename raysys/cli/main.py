"""The commands. Each imports its work when it runs, which keeps `--help` quick."""

import io
import json
import os
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from raysys.cli import show, show_alignment, show_ideation, show_study
from raysys.cli.command import Call, Document, app, command
from raysys.cli.export import scores_csv
from raysys.errors import UserError

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="Files, folders, openalex:QUERY, arxiv:QUERY, s2:QUERY, s2-datasets or demo[:N].",
    ),
]
Drafts = Annotated[str | None, typer.Option("--score", metavar="FILE", help="Drafts to rank.")]

_RUN = ("Settings", "Cluster")
_ASK = ("Language model", "Calls")


@command(
    show.metered(show.forecast),
    "Reading files",
    "Corpus",
    "Selection",
    "Sources",
    "Services",
    "Counts",
    "Embedding",
    "Graph",
    "Model",
    "Backtest",
    "Windows",
    "Target",
    *_ASK,
    *_RUN,
)
def forecast(call: Call, sources: Sources, drafts: Drafts = None) -> Document:
    """Go from papers to ranked drafts, a backtest and a report."""
    from raysys.pipeline import forecasting

    return forecasting.forecast(call.workspace, call.choices, sources, drafts)


@command(
    show.metered(show_alignment.align),
    "Reading files",
    "Corpus",
    "Sources",
    "Services",
    "Counts",
    "Embedding",
    "Sample",
    "Reward model",
    "SFT",
    "RL",
    "Sampling",
    "Judging",
    *_ASK,
    *_RUN,
)
def align(call: Call, sources: Sources) -> Document:
    """Go from papers to a generator of ideas, judged beside its base model, and a report."""
    from raysys.pipeline import alignment

    return alignment.align(call.workspace, call.choices, sources)


@command(show.metered(show_alignment.ideate), "Ideas", "Sampling", *_ASK, *_RUN)
def ideate(
    call: Call,
    goal: Annotated[str, typer.Argument(help="The research problem.")],
    count: Annotated[int, typer.Option("-n", "--count", help="Ideas to show.")] = 5,
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="rl, sft, base, or a policy's folder.")
    ] = None,
) -> Document:
    """Sample ideas for a goal from a trained policy or any language model, and rank them."""
    from raysys.pipeline import proposing

    return proposing.ideate(call.workspace, call.choices, goal, count, policy)


@command(show.score, "Reading files")
def score(
    call: Call,
    file: Annotated[str | None, typer.Argument(help="Drafts, each with a title or text.")] = None,
    text: Annotated[
        list[str] | None, typer.Option("--text", "--idea", help="A draft's text. Repeats.")
    ] = None,
    goal: Annotated[str | None, typer.Option(help="Score ideas for it by reward.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    out: Annotated[Path | None, typer.Option(help="Also write a .csv or .json file.")] = None,
) -> Document:
    """Rank drafts with the fitted model, or (goal, idea) pairs with the reward model."""
    from raysys.pipeline.scoring import score as score_any
    from raysys.workspace.remote import local_file

    if (file is None) == (not text):
        raise UserError("Give the drafts in one way: as a FILE, or with --text.")
    path = local_file(file) if file else None
    if out and (
        out.suffix.lower() not in (".csv", ".json") or (path and out.resolve() == path.resolve())
    ):
        raise UserError(f"Scores cannot be written to {out}: name a new .csv or .json file.")
    document = score_any(call.location, call.choices, path or text or [], goal)
    scores = document["scores"]
    if out and out.suffix.lower() == ".csv":
        out.write_text(scores_csv(scores), encoding="utf-8-sig")  # Excel needs the mark
    elif out:
        out.write_text(json.dumps(document, indent=2))
    return document | ({"csv": scores_csv(scores)} if as_csv else {})


@command(show.ingest, "Reading files", "Corpus", "Selection", "Sources", "Services", *_RUN)
def ingest(call: Call, sources: Sources) -> Document:
    """Read, clean and link papers. They replace the workspace's corpus."""
    from raysys.pipeline import forecasting

    return forecasting.ingest(call.workspace, call.choices, sources)


@command(show.signals, "Signals", "Counts", "Services", *_RUN)
def signals(call: Call) -> Document:
    """Add citations, references, GitHub stars and Altmetric scores from public services."""
    from raysys.pipeline import forecasting

    return forecasting.signals(call.workspace, call.choices)


@command(show.metered(show.embed), "Embedding", "Calls", *_RUN)
def embed(call: Call) -> Document:
    """Give each paper a text vector."""
    from raysys.pipeline import forecasting

    return forecasting.embed(call.workspace, call.choices)


@command(show.metered(show.graph), "Graph", "Embedding", *_ASK, *_RUN)
def graph(
    call: Call,
    graphml: Annotated[Path | None, typer.Option(metavar="FILE", help="Export it.")] = None,
) -> Document:
    """Find which earlier papers inspired each paper, verified if a language model is named."""
    from raysys.pipeline import forecasting

    return forecasting.graph(call.workspace, call.choices, graphml)


@command(show.metered(show.backtest), "Backtest", "Windows", "Target", "Embedding", *_ASK, *_RUN)
def backtest(call: Call) -> Document:
    """Measure how well each forecaster would have ranked past papers."""
    from raysys.pipeline import forecasting

    return forecasting.backtest(call.workspace, call.choices)


@command(show.metered(show.fit), "Model", "Target", "Embedding", "Calls", *_RUN)
def fit(call: Call) -> Document:
    """Fit the model that scores drafts, on every paper."""
    from raysys.pipeline import forecasting

    return forecasting.fit(call.workspace, call.choices)


@command(show.metered(show_study.sweep), "Sweep", "Windows", "Target", "Embedding", "Calls", *_RUN)
def sweep(call: Call) -> Document:
    """Tune FAME on the windows before the cutoffs, and test the winner on those after."""
    from raysys.pipeline import studying

    return studying.sweep(call.workspace, call.choices)


@command(show.metered(show_study.study), "Study", "Windows", "Model", "Embedding", "Calls", *_RUN)
def study(call: Call) -> Document:
    """Run the FAME paper's experiments, and test labels, short drafts and intervals."""
    from raysys.pipeline import studying

    return studying.study(call.workspace, call.choices)


@command(show.metered(show_ideation.sample), "Sample", *_ASK, *_RUN)
def sample(call: Call) -> Document:
    """Label papers by citations a year, and draw a balanced sample in two halves."""
    from raysys.pipeline import ideation

    return ideation.sample(call.workspace, call.choices)


@command(show.metered(show_ideation.extract), "Pairs", "Reading files", "Sample", *_ASK, *_RUN)
def extract(call: Call) -> Document:
    """Turn each sampled paper into a goal and an idea."""
    from raysys.pipeline import ideation

    return ideation.extract(call.workspace, call.choices)


@command(show.metered(show_ideation.pick_prompt), "Prompts", "Sample", *_ASK, *_RUN)
def pick_prompt(call: Call) -> Document:
    """Rank extraction prompts by a blind judge's marks."""
    from raysys.pipeline import ideation

    return ideation.pick_prompt(call.workspace, call.choices)


@command(
    show.metered(show_ideation.train_reward),
    "Reward model",
    "Pairs",
    "Reading files",
    "Sample",
    *_ASK,
    *_RUN,
)
def train_reward(call: Call) -> Document:
    """Train the reward model, and test it beside the baselines."""
    from raysys.pipeline import ideation

    return ideation.train_reward(call.workspace, call.choices)


@command(show.metered(show_alignment.sft), "SFT", "Pairs", "Reading files", "Sample", *_ASK, *_RUN)
def sft(call: Call) -> Document:
    """Fine-tune a generator on the training goals and their papers' ideas."""
    from raysys.pipeline import alignment

    return alignment.sft(call.workspace, call.choices)


@command(show.metered(show_alignment.rl), "RL", "Sampling", "SFT", "Calls", *_RUN)
def rl(call: Call) -> Document:
    """Align the fine-tuned generator with the rewards, by GRPO."""
    from raysys.pipeline import alignment

    return alignment.rl(call.workspace, call.choices)


@command(show.metered(show_alignment.judge), "Judging", "Sampling", *_ASK, *_RUN)
def judge(call: Call) -> Document:
    """Compare the base, SFT and RL generators on held-out goals."""
    from raysys.pipeline import alignment

    return alignment.judge(call.workspace, call.choices)


@command(show.report, "Reading files")
def report(
    call: Call,
    drafts: Drafts = None,
    lineage: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Open this paper's lineage. Repeats.")
    ] = None,
) -> Document:
    """Write the HTML report from stored results."""
    from raysys.pipeline import forecasting

    return forecasting.report(call.workspace, call.choices, drafts, lineage or ())


@command(show.serve, "Server", "Sampling", *_RUN)
def serve(call: Call) -> Document:
    """Serve the workspace's models over HTTP, with a page to try them on."""
    from raysys.serve.launch import serve_until_stopped

    return serve_until_stopped(call.workspace, call.choices.resolve())


@command(show.status)
def status(call: Call) -> Document:
    """Show what is done, running, stale, failed or missing."""
    from raysys.pipeline.status import status as status_of

    return status_of(call.workspace)


@command(show.settings, "Settings")
def settings(call: Call) -> Document:
    """Print every setting, in the form that --config takes."""
    return call.choices.resolve().model_dump(mode="json")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"raysys {version('raysys')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print it.")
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
