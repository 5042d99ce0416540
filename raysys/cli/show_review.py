"""Reviews and searches in the terminal: one screen, unless `--verbose` asks for all."""

from __future__ import annotations

import re
import textwrap
from typing import TYPE_CHECKING

from raysys.cli import terminal
from raysys.cli.terminal import ending, say
from raysys.notices import Kind, printable

if TYPE_CHECKING:
    from raysys.pipeline.reviewing import ReviewResult, SearchResult
    from raysys.pipeline.updating import UpdateResult
    from raysys.review.results import Changes, Claim, CorpusPaper, PriorWork, Review

_MISSING, _CLOSEST, _DRAFTS, _CHANGED = 4, 3, 8, 2
_SAID_ALREADY = re.compile(r"Read .*, an abstract of |For verdicts, ")
_VERDICTS = {"done": "Done", "partly": "Partly done", "not found": "Not found in these papers"}
_REBUILT = {"embeddings": "the search", "graph": "the links", "model": "the forecast"}


def review(result: ReviewResult) -> None:
    drafts, verbose = result.best_first(), terminal.verbose.get()
    if len(drafts) > 1 and not verbose:
        _ranking(drafts)
    else:
        for draft in drafts:
            _draft(draft, result)
    say("")
    _wrapped(f"{result.searched if verbose else f'Compared with {result.field}.'} {result.age}")
    if verbose and result.trust:
        _wrapped(result.trust)
    for notice in result.notices:
        is_of_scores = notice.kind == Kind.TRUST and not result.llm
        if not (_SAID_ALREADY.match(notice) or (is_of_scores and not drafts[0].rank)):
            _wrapped(f"Note: {notice}", style="yellow")
    ending(result.model_copy(update={"notices": []}), {"BibTeX": result.bib})


def search(result: SearchResult) -> None:
    if result.papers and all(paper.closeness == "nothing close" for paper in result.papers):
        say("Nothing is close. These are the nearest.", "bold")
    for number, paper in enumerate(result.papers, 1):
        if terminal.verbose.get():
            _prior_work(paper, f"{number:>2}. ", verbose=True)
        else:
            _line(paper.title, "", f"{number:>2}. ")
            _line(f"{paper.year}{_marks(paper)}, id {paper.id}", "", "    ", "dim")
    if not result.papers:
        say("Nothing was found.", "bold")
    _wrapped(result.searched)
    ending(result, {"BibTeX": result.bib})


def update(result: UpdateResult) -> None:
    change = f"Added {result.added:,}" if result.added > 0 else f"Took out {-result.added:,}"
    change = change if result.added else "No new papers"
    _wrapped(f"{change}: {result.field} has {result.papers:,} papers.", style="bold")
    rebuilt = ", ".join(_REBUILT.get(name, f"the {name}") for name in result.rebuilt)
    _wrapped(f"Rebuilt {rebuilt}." if rebuilt else "Everything was up to date.")
    ending(result)


def _ranking(drafts: list[Review]) -> None:
    _wrapped(f"{len(drafts):,} drafts, by their forecast of citations", style="bold")
    for draft in drafts[:_DRAFTS]:
        score = draft.score.percentile if draft.score else None
        figure = "not scored" if score is None else f"percentile {score:.0f}"
        _line(draft.title or draft.abstract, f" ({figure})", f"{draft.rank or '-':>3}. ", "bold")
        doubts = [f"Cites a retracted paper: {paper.title}" for paper in draft.retracted]
        doubts += [warning.message for warning in draft.warnings]
        doubts += [
            f"Very close: {p.title}" for p in draft.prior_work if p.closeness == "very close"
        ]
        for doubt in doubts[:1]:
            _wrapped(doubt, "     ", "yellow", lines=1)
        for paper in [] if draft.outside else draft.missing[:1]:
            _line(f"Missing: {paper.title}", f" ({paper.year})", "     ")
    if len(drafts) > _DRAFTS:
        say(f"The page has the other {len(drafts) - _DRAFTS:,}, and each one's review.")


def _draft(draft: Review, result: ReviewResult) -> None:
    from raysys.report.review import what_was_read

    verbose = terminal.verbose.get()
    _wrapped(draft.title or draft.abstract, style="bold", lines=2)
    _wrapped(" ".join([what_was_read(draft), *draft.remarks]))
    for paper in draft.retracted:
        _wrapped(f"It cites a retracted paper: {paper.title} ({paper.year}).", style="bold red")
    for warning in draft.warnings:
        _wrapped(f"Warning: {warning.message}", style="yellow")
    if draft.changes and not verbose:
        _changes(draft.changes, draft, _CHANGED)
        return
    if verbose or not draft.outside:
        _missing(draft, verbose)
        _heading("Closest earlier work" if draft.prior_work else "No earlier work was found.")
        for paper in draft.prior_work[: None if verbose else _CLOSEST]:
            _prior_work(paper, " - ", verbose)
    if claims := [claim for claim in draft.claims if verbose or result.llm]:
        _heading("Claim by claim" + (f", with the verdicts of {result.llm}" if result.llm else ""))
    for claim in claims:
        _claim(claim, verbose)
    _forecast(draft, verbose)
    if draft.changes:
        _changes(draft.changes, draft, None)
    if verbose:
        _wrapped(draft.searched or "")
        say("")


def _missing(draft: Review, verbose: bool) -> None:
    shown = draft.missing[: None if verbose else _MISSING]
    if shown:
        rest = f" ({len(shown)} of {len(draft.missing)}; the page has all)"
        _heading("Papers that it may need to cite" + rest * (len(shown) < len(draft.missing)))
    for number, paper in enumerate(shown, 1):
        _paper(paper, f"{number:>2}. ", "", verbose)
        place = textwrap.shorten(paper.section or "", 28, placeholder="...")
        passage = f'{f"In {place}" if place else "At"}: "{paper.passage}"'
        _wrapped(passage, "    ", lines=3 if verbose else 1)
        _wrapped(paper.reason, "    ", "dim")
        if verbose:
            _wrapped(f'It says: "{paper.sentence}"', "    ", "dim")


def _forecast(draft: Review, verbose: bool) -> None:
    from raysys.report.review import forecast_sentence

    if not (draft.score and draft.score.rank):
        return
    say("")
    _wrapped(forecast_sentence(draft.score))
    if verbose:
        _wrapped(" ".join([*draft.score.remarks, "These parts add up to its score:"]))
        for reason in draft.reasons:
            _wrapped(f"{reason.part.capitalize()}. {reason.detail}", f"{reason.effect:+z7.2f}  ")


def _changes(changes: Changes, draft: Review, most: int | None) -> None:
    from raysys.report.review import changed_lists, score_change

    _heading(f"Since {changes.against}")
    _wrapped(score_change(changes, draft.score))
    lists = changed_lists(changes)
    for heading, items in lists.items():
        say(f"{heading} ({len(items)})", "bold")
        for item in items[:most]:
            _wrapped(item, " - ", lines=most and 1)
    if not lists:
        say("Its claims, prior work and missing citations are the same.")


def _claim(claim: Claim, verbose: bool) -> None:
    _wrapped(claim.text, " * ", "cyan", lines=None if verbose else 1)
    if (verdict := claim.verdict) and verdict.paper:
        _paper(verdict.paper, f"   {_VERDICTS[verdict.verdict]}: ", "", verbose)
    elif verdict or claim.dropped:
        _wrapped(_VERDICTS["not found"] if verdict else f"No verdict. {claim.dropped}", "   ")
    for paper in claim.prior_work if verbose else ():
        _prior_work(paper, "   - ", False)


def _marks(paper: PriorWork) -> str:
    cited = {True: "cited", False: "not cited", None: None}[paper.cited]
    marks = filter(None, ["RETRACTED" * paper.retracted, paper.closeness, cited])
    return "".join(f", {mark}" for mark in marks)


def _prior_work(paper: PriorWork, lead: str, verbose: bool) -> None:
    _paper(paper, lead, _marks(paper), verbose)
    if verbose and paper.passage != paper.title:
        _wrapped(f'"{paper.passage}"', " " * len(lead), "dim")


def _paper(paper: CorpusPaper, lead: str, marks: str, verbose: bool) -> None:
    title, facts = paper.title or paper.id, f" ({paper.year}{marks})"
    if not verbose:
        _line(title, facts, lead)
        return
    _wrapped(title + facts, lead)
    if paper.url:
        terminal.verbatim(" " * len(lead) + paper.url, style="dim")


def _heading(text: str) -> None:
    say("")
    _wrapped(text, style="bold")


def _line(text: str, facts: str, lead: str, style: str | None = None) -> None:
    """One line, in which the text is cut so that the facts after it fit."""
    room = max(terminal.line_width() - len(lead + facts), 12)
    text = printable(text)
    say(lead + (text if len(text) <= room else f"{text[: room - 3].rstrip()}...") + facts, style)


def _wrapped(text: str, lead: str = "", style: str | None = None, lines: int | None = None) -> None:
    """`lead` starts the first line, and the others are indented as far."""
    wrapper = textwrap.TextWrapper(
        terminal.line_width(),
        lead,
        " " * len(lead),
        break_on_hyphens=False,
        max_lines=lines,
        placeholder=" ...",
    )
    say(wrapper.fill(printable(text)), style)
