"""Reviews in the terminal."""

from __future__ import annotations

import shutil
import textwrap
from typing import TYPE_CHECKING

from raysys.cli.terminal import ending, say, table

if TYPE_CHECKING:
    from raysys.forecast.scoring.results import Score
    from raysys.pipeline.reviewing import ReviewResult
    from raysys.review.results import Claim, CorpusPaper, Review

_WIDEST = 110
_VERDICTS = {"done": "Done", "partly": "Partly done", "not found": "Not found in these papers"}


def review(result: ReviewResult) -> None:
    ranked = result.best_first()
    for draft in ranked:
        number = f"{draft.rank}. " if draft.rank and len(ranked) > 1 else ""
        _heading(number + (draft.title or "(no title)"))
        _what_was_read(draft)
        if draft.score:
            _score(draft, draft.score, result.field)
        _prior_work(draft, draft.searched or result.searched, result.llm)
    if len(ranked) > 1:
        _ranking([draft.score for draft in ranked if draft.score])
    say("")
    if result.trust:
        _wrapped(result.trust, style="bold")
    ending(result)


def _what_was_read(review: Review) -> None:
    references = f"{review.references:,} references, {review.references_found:,} in the corpus"
    facts = [f"Read from {review.origin}" if review.origin else f"Draft {review.id}"]
    facts += [f"{len(review.abstract.split()):,} words" if review.abstract else "a title alone"]
    _wrapped("; ".join([*facts, references if review.references else "no references"]) + ".")
    for remark in review.remarks:
        _wrapped(remark, style="yellow")
    if any(sentence.effect is not None for sentence in review.sentences):
        _wrapped("Beside each sentence is its effect: the score, less the score without it.")
        for sentence in review.sentences:
            _wrapped(
                sentence.text, f"{'' if sentence.effect is None else _signed(sentence.effect):>7}  "
            )
    elif review.abstract:
        _wrapped(review.abstract, "  ")


def _score(review: Review, score: Score, field: str) -> None:
    from raysys.forecast.scoring.results import SCORED_ON
    from raysys.report.figures import WARNING_LABELS, standing

    shown = standing(score)
    spread = f" ({shown.spread})" if shown.spread else ""
    among = f"percentile {shown.percentile}{spread} among recent papers of {field}"
    _heading(f"Score {shown.score}: {among}" if shown.score else "Not scored")
    for warning in review.warnings:
        quoted = f' "{warning.sentence}"' if warning.sentence else ""
        label = f"Warning, {WARNING_LABELS[warning.kind].lower()}: "
        _wrapped(f"{label}{warning.message}{quoted}", style="yellow")
    if not shown.score:
        return
    sentences = [f"Scored on {SCORED_ON[score.basis]}."]
    if shown.top_half:
        sentences.append(
            f"Of past papers with such a score, {shown.top_half} ended in the top half by impact, "
            f"and {shown.top_tenth} in the top tenth."
        )
    _wrapped(" ".join([*sentences, *score.remarks]))
    _wrapped("Its parts are the model's reasons, not advice to add words:")
    for reason in review.reasons:
        _wrapped(f"{reason.part.capitalize()}. {reason.detail}", f"{_signed(reason.effect):>7}  ")
    for kind, papers in (("well", review.well_cited), ("little", review.little_cited)):
        if papers:
            say(f"It resembles these recent papers, {kind} cited for their age:")
        for paper in papers:
            _wrapped(_named(paper), "  - ")


def _prior_work(review: Review, searched: str, llm: str | None) -> None:
    _heading("Has it been done?")
    _wrapped(searched)
    for number, paper in enumerate(review.prior_work, 1):
        _paper(paper, f"{number:>3}. ", paper.passage, paper.cited)
    if not review.prior_work:
        say("Nothing was found in these papers.")
        return
    _heading("Claim by claim" + (f", with the verdicts of {llm}" if llm else ""))
    for claim in review.claims:
        _claim(claim)


def _claim(claim: Claim) -> None:
    _wrapped(claim.text, "* ", "cyan")
    if verdict := claim.verdict:
        say(f"  {_VERDICTS[verdict.verdict]}", style="bold")
        if verdict.paper:
            _paper(verdict.paper, "   by ", verdict.quote)
    elif claim.dropped:
        _wrapped(f"No verdict. {claim.dropped}", "  ", "yellow")
    for place, paper in enumerate(claim.prior_work):
        _paper(paper, "    - ", None if place else paper.passage, paper.cited)


def _paper(paper: CorpusPaper, lead: str, passage: str | None, cited: bool | None = None) -> None:
    mark, indent = {True: " [cited]", False: " [NOT CITED]", None: ""}[cited], " " * len(lead)
    _wrapped(_named(paper) + mark, lead)
    if passage and passage != paper.title:
        _wrapped(f'"{passage}"', indent, "dim")
    if paper.url:
        say(indent + paper.url, style="dim")


def _ranking(scores: list[Score]) -> None:
    from raysys.report.figures import RANKING, ranking_row

    table("Drafts, best first", RANKING, [ranking_row(score, score.title) for score in scores])


def _named(paper: CorpusPaper) -> str:
    count = paper.citations
    cited = "" if count is None else ", 1 citation" if count == 1 else f", {count:,} citations"
    return f"{paper.title or paper.id} ({paper.year}{cited})"


def _signed(value: float) -> str:
    return f"{value:+z.2f}"


def _heading(text: str) -> None:
    say("")
    _wrapped(text, style="bold")


def _wrapped(text: str, lead: str = "", style: str | None = None) -> None:
    """`lead` starts the first line, and the others are indented as far."""
    width = min(max(shutil.get_terminal_size((_WIDEST, 0)).columns, 40), _WIDEST)
    lines = textwrap.fill(
        text, width, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False
    )
    say(lines, style)
