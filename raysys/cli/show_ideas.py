"""The result of `ideate`, for people."""

from __future__ import annotations

from textwrap import shorten
from typing import TYPE_CHECKING

from raysys.cli.terminal import counts, ending, first, say, verbose

if TYPE_CHECKING:
    from raysys.ideate.propose.results import Idea
    from raysys.pipeline.results import IdeateResult
    from raysys.review.results import CorpusPaper

_OPENING = 60


def ideate(result: IdeateResult) -> None:
    if draft := result.original:
        say(f"Your draft: {draft.title or _opening(draft.idea)}", style="bold")
        _assessment(draft)
        say("")
    say(f"The best of {result.sampled} {'revisions' if draft else 'ideas'} from {result.source}.")
    counts(result.dropped)
    for rank, idea in enumerate(result.ideas, 1):
        method = f"{idea.idea}{' [cut off]' if idea.cut_off else ''}"
        say(f"\n{rank}. {idea.title or method}", style="bold")
        _line("Method", method if idea.title else "")
        if verbose.get():
            _line("How it differs", idea.difference)
            _line("First experiment", idea.experiment)
            for source in (*map(_paper, idea.papers), *idea.own_work):
                _line("Builds on", source)
        _assessment(idea)
        for revision in idea.revisions if draft or verbose.get() else ():
            _line("Revised", revision.why)
            for sentence in revision.removed if draft else ():
                say(f"     - {sentence}", style="red")
            for sentence in revision.added if draft else ():
                say(f"     + {sentence}", style="green")
    if result.set_aside and verbose.get():
        say("\nSet aside", style="bold")
        for flawed in result.set_aside:
            say(f"   {flawed.kind.capitalize()}: {_opening(flawed.title or flawed.idea)}")
            say(f"      {flawed.reason}")
    if result.searched:
        say(f"\n{result.searched}")
    if not verbose.get():
        say("\n--verbose says more about each idea.")
    ending(result)


def _assessment(idea: Idea) -> None:
    scores = [f"{name} {value:.2f}" for name, value in idea.scores.items() if value]
    forecast = "" if idea.percentile is None else f"; percentile {idea.percentile:.0f}"
    parts = f" ({', '.join(scores)})" if scores and verbose.get() else ""
    say(f"   Score {idea.score:.2f}{parts}{forecast}")
    for message in (*(warning.message for warning in idea.warnings), *idea.remarks):
        _line("Warning", message)
    if (verdict := idea.verdict) and verdict.paper:
        _line("Partly done", f'{_paper(verdict.paper)}: "{verdict.quote}"')
    for work in first(idea.prior_work, 1):
        _line("Closest work", f"{_paper(work)}, similarity {work.similarity:.2f}")
    for paper in () if idea.prior_work else first(idea.nearest, 1):
        say(f"   Near {paper.title} ({paper.published}, {paper.similarity:.2f})")


def _paper(paper: CorpusPaper) -> str:
    return f"{paper.title} ({paper.year}) [{paper.id}]"


def _opening(text: str) -> str:
    return shorten(text, _OPENING, placeholder=" ...")


def _line(label: str, text: str) -> None:
    if text:
        say(f"   {label}: {text}")
