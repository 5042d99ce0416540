"""The results of the forecasting and workspace commands, for people."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import yaml

from raysys.cli.terminal import counts, ending, first, say, short_path, table, verbatim, verbose

if TYPE_CHECKING:
    from raysys.config.settings import Settings
    from raysys.corpus.ingest.papers import IngestResult
    from raysys.corpus.signals.adding import SignalsResult
    from raysys.doctor.checks import DoctorResult
    from raysys.forecast.backtest.backtest import BacktestResult
    from raysys.forecast.backtest.evaluator import Leaderboard
    from raysys.forecast.backtest.protocol import BacktestSetup
    from raysys.forecast.embeddings.embed import EmbedResult
    from raysys.forecast.graph.edges import GraphResult
    from raysys.forecast.scoring.fit import FitResult
    from raysys.forecast.scoring.results import Neighbour, Score
    from raysys.pipeline.api import PairScore, ScoreResult
    from raysys.pipeline.bulk import BulkResult
    from raysys.pipeline.commands import ForecastResult
    from raysys.pipeline.examples import Examples
    from raysys.pipeline.results import DryRunResult
    from raysys.pipeline.status import StatusResult
    from raysys.report.tables import Table
    from raysys.serve.launch import ServeResult
    from raysys.stage import SummaryResult
    from raysys.study.study import StudyResult
    from raysys.study.sweep import SweepResult

CLASSES = (">Very low", ">Low", ">Medium", ">High", ">Very high")
_MOST_DRAFTS, _MOST_MERGES, _MOST_TOPICS, _MOST_NOTES, _TITLE_LENGTH = 10, 3, 8, 3, 80


def dry_run(result: DryRunResult) -> None:
    rows = [(s.name, f"to build: {s.why}" if s.build else "up to date") for s in result.plan]
    table("Plan", ("Stage", "State"), rows)
    for estimate in result.stages:
        say(str(estimate))
    say("No call was made." if result.stages else "No call is needed.")
    ending(result)


def stage(result: SummaryResult) -> None:
    say(yaml.safe_dump(result.model_extra, sort_keys=False).rstrip())
    ending(result)


def ranking(read: IngestResult, scores: list[Score]) -> None:
    """The first part of what `forecast` prints, which does not wait for the backtest."""
    if verbose.get():
        ingest(read)
    else:
        say(f"Learnt from {_papers(read)}.")
        if read.dropped:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in read.dropped.items())
            say(f"Dropped rows: {reasons}.")
    _drafts(scores)


def forecast(result: ForecastResult) -> None:
    _trust(result.trust)
    if verbose.get() or not result.scores:
        _backtests(result)
    ending(result)
    if result.examples:
        _next_step(result.examples)


def _next_step(examples: Examples) -> None:
    words = ["raysys", "review", short_path(examples.manuscript)]
    if (workspace := short_path(examples.workspace)) != "workspace":
        words += ["-w", workspace]
    say("\nNext, review an example manuscript that lacks a citation:")
    verbatim(f"  {shlex.join(words)}", style="bold")


def ingest(result: IngestResult) -> None:
    cited = "" if result.total_citations is None else f"{result.total_citations:,} citations and "
    say(
        f"Read {result.read:,} rows and kept {_papers(result)}, with {cited}{result.edges:,} links "
        "from one of them to another."
    )
    for source, columns in first(list(result.columns.items()), 2):
        taken = ", ".join(f"{field}={name!r}" for field, name in columns.items())
        say(f"  Columns of {source}: {taken}")
    if result.retracted:
        say(f"  Marked {result.retracted:,}: retracted")
    counts(result.dropped)
    for merge in first(result.merges, _MOST_MERGES):
        row = f" row {merge.row}" if merge.row else ""
        say(f"  Merged {merge.source}{row} into {merge.into}: {merge.reason}")
    steps = [(step.step, f"{step.papers:,}") for step in result.funnel]
    table("Papers left after each filter", ("Filter", ">Papers"), steps)
    ending(result, {"Dropped and merged rows": result.dropped_rows})


def _papers(result: IngestResult) -> str:
    kind = "synthetic papers" if result.synthetic else "papers"
    return f"{result.kept:,} {kind}, {result.first_year} to {result.last_year}"


def signals(result: SignalsResult) -> None:
    ends = ("found", "zero", "not found", "withheld", "failed", "no identifier")
    rows = [
        (*name.replace("_", " ").split("."), *(f"{outcomes.get(end, 0):,}" for end in ends))
        for name, outcomes in result.lookups.items()
    ]
    headers = ("Service", "Signal", *(f">{end.capitalize()}" for end in ends))
    table(f"Look-ups of {result.papers:,} papers", headers, rows)
    for database, papers in result.counted_by.items():
        say(f"{papers:,} papers have citation counts from {database}.")
    ending(result, {"Each paper's outcome": result.details})


def embed(result: EmbedResult) -> None:
    origin = ", ".join([*result.models, result.runtime])
    say(f"{result.papers:,} papers have vectors of {result.size} numbers ({origin}).")
    ending(result)


def graph(result: GraphResult) -> None:
    kind, near = "verified" if result.verified else "unverified", result.neighbours
    origin = f"{result.citations:,} citations" if near is None else f"{near:,} neighbours"
    say(f"{result.edges:,} {kind} edges from {origin}.")
    say("An edge joins a paper to an earlier one that may have inspired it.")
    counts(result.dropped)
    ending(result, {"Verdicts": result.verdicts, "GraphML": result.graphml})


def fit(result: FitResult) -> None:
    topics = first(result.topics, _MOST_TOPICS)
    more = f"; and {left} more" if (left := len(result.topics) - len(topics)) else ""
    say(f"Fitted the {result.forecaster} forecaster on {result.papers:,} papers.")
    say(f"Topics: {'; '.join(topics)}{more}.")
    if result.audit and not result.audit.failed:
        say("It passed its audit: no hype, padding or buzzword clearly gained 5 percentiles.")
    if result.audit and verbose.get():
        from raysys.report import tables

        table(f"Audit on {result.audit.papers} held-out papers", *tables.audit(result.audit))
    ending(result)


def backtest(result: BacktestResult) -> None:
    _trust(result.trust, before="")
    _backtests(result)
    ending(result)


def _backtests(result: BacktestResult) -> None:
    from raysys.report import tables

    if not result.forecasters:
        return
    live = tables.live_forecasters(result)
    title = f"Backtest, knowing only the citations made by each cutoff: {_windows(result)}"
    table(title, *_in_brief(live))
    if verbose.get() or not live.rows:
        kind = "Backtest with hindsight" if live.rows else "Backtest"
        _leaderboard(f"{kind}: {_windows(result)}", result)


def _leaderboard(title: str, compared: Leaderboard) -> None:
    from raysys.report import tables

    table(title, *_in_brief(tables.forecasters(compared)))


def _in_brief(board: Table) -> tuple[list[str], list[list[str]]]:
    """Without `--verbose`: fewer columns, and a difference only in words."""
    if verbose.get():
        return list(board.headers), list(map(list, board.rows))
    kept = [n for n, header in enumerate(board.headers) if header not in (">Seed SD", ">Top 5")]
    rows = [[row[n].rpartition("), ")[2] for n in kept] for row in board.rows]
    return [board.headers[n] for n in kept], rows


def _trust(trust: str, before: str = "\n") -> None:
    from raysys.forecast.backtest.trust import in_brief

    say(before + (trust if verbose.get() else in_brief(trust)))


def sweep(result: SweepResult) -> None:
    from raysys.report import tables

    changed = tables.settings(result.changed)
    say(f"The winner has {changed}." if changed else "Nothing beat the settings it started from.")
    say("`raysys fit --forecaster fame` now uses the winner.")
    _leaderboard(f"On later papers: {_windows(result)}", result)
    say(
        f"\nTuned on cutoffs {result.tuned_on[0][:7]} to {result.tuned_on[-1][:7]}: "
        f"{len(result.simplex)} sets of loss weights, and {len(result.trials)} of other settings, "
        f"of which {result.stopped_early} were stopped early."
    )
    if verbose.get():
        table("Best trials", *tables.trials(result, 5))
    ending(result, {"Settings": result.config})


def study(result: StudyResult) -> None:
    from raysys.report import tables

    experiments, sections = result.experiments, dict[str, Any]()
    if experiments.baselines:
        sections["Baselines"] = _in_brief(tables.forecasters(experiments.baselines))
    if experiments.ablations:
        sections["Ablations"] = _in_brief(tables.forecasters(experiments.ablations))
    if labels := experiments.labels:
        sections[f"Labels as known at the cutoff: {labels.dated_by}"] = tables.labels(labels)
    if drafts := experiments.drafts:
        sections[f"Later papers as drafts, by {drafts.forecaster}"] = tables.drafts(drafts)
        sections["Their chances of the top 10%"] = tables.chances(drafts)
    if signals := experiments.signals:
        sections["Impact signals"] = tables.distributions(signals)
        sections["Agreement with ratings"] = tables.ratings(signals)
    titles = [title for title, (_, rows) in sections.items() if rows]
    say(f"Study: {_windows(result)}")
    for title in (shown := first(titles, 1)):
        table(title, *sections[title])
    if more := len(titles) - len(shown):
        say(f"\nThe report and --verbose have the study's other tables ({more}).")
    ending(result)


def score(result: ScoreResult | BulkResult) -> None:
    from raysys.pipeline.api import PairScore, ScoreResult

    if not isinstance(result, ScoreResult):
        say(f"Scored {result.drafts:,} drafts.")
        ending(result, {"Scores": result.out})
        return
    _pairs([entry for entry in result.scores if isinstance(entry, PairScore)])
    _drafts([entry for entry in result.scores if not isinstance(entry, PairScore)])
    if result.trust:
        _trust(result.trust, before=f"\nScored against {result.field}. ")
    if result.early_citations:
        _early_citations(result)
        say(result.early_citations.trust)
    ending(result)


def status(result: StatusResult) -> None:
    rows = [
        (
            name,
            artefact.state,
            f"{artefact.rows.kept:,}" if artefact.rows else "",
            f"{artefact.created:%Y-%m-%d %H:%M}" if artefact.created else "",
            "" if artefact.state in ("done", "running") else f"raysys {artefact.command}",
        )
        for name, artefact in result.artefacts.items()
    ]
    states = Counter(artefact.state for artefact in result.artefacts.values())
    title = ", ".join(f"{count} {state}" for state, count in states.items())
    headers = ("Result", "State", ">Rows", "Built (UTC)", "To build")
    table(f"{short_path(result.workspace)}: {title}", headers, rows)
    for name, artefact in result.artefacts.items():
        if artefact.error:
            say(f"The last build of {name} failed. {artefact.error}", style="yellow")
    if writer := result.writer:
        say(f"Process {writer.pid} on {writer.host} is writing.")


def doctor(result: DoctorResult) -> None:
    failed = [check for check in result.checks if not check.ok]
    names = ", ".join(check.name for check in failed)
    say(f"Failed: {names}." if failed else f"All {len(result.checks)} checks passed.", style="bold")
    fitting = ", ".join(name for name, fits in result.presets.items() if fits)
    say(f"Presets that fit this hardware: {fitting or 'none'}.")
    rows = [
        (
            check.name,
            "ok" if check.ok else "FAILED",
            f"{check.detail}\n{check.remedy or ''}".strip(),
        )
        for check in (result.checks if verbose.get() else failed)
    ]
    table("Checks", ("Check", "Result", "Found"), rows)
    if verbose.get():
        table("Presets that do not fit", ("Preset", "Why not"), result.why_not.items())


def serve(result: ServeResult) -> None:
    say(f"Stopped serving at {result.url}")


def settings(result: Settings) -> None:
    print(yaml.safe_dump(result.to_json(), sort_keys=False), end="")


def _drafts(scores: list[Score]) -> None:
    from raysys.forecast.scoring.results import best_first
    from raysys.report.figures import RANKING, RANKING_KEY, ranking_row

    drafts = first(best_first(scores), _MOST_DRAFTS)
    title = _best_first("Drafts", len(drafts), len(scores))
    if verbose.get():
        table(title, RANKING, [ranking_row(draft, _about(draft)) for draft in drafts])
        if any(draft.subject_score is not None for draft in drafts):
            say(RANKING_KEY)
    elif drafts:
        table(title, ("#", "Id", ">Percentile", ">Top 10%", "Draft"), map(_brief_row, drafts))
        say(
            "The percentile is among recent papers, with its likely range. Top 10% is the chance "
            "of ending in the tenth with most impact.",
            style="dim",
        )
        _notes(drafts)


def _best_first(noun: str, shown: int, total: int) -> str:
    part = f" ({shown} of {total:,}: --verbose has all)" if shown < total else ""
    return f"{noun}, best first{part}"


def _brief_row(draft: Score) -> tuple[str, ...]:
    from raysys.report.figures import standing

    shown, title = standing(draft), shorten(draft.title, _TITLE_LENGTH, placeholder=" ...")
    percentile = shown.percentile + (f" ({shown.spread})" if shown.spread else "")
    return shown.rank, draft.id, percentile or "not scored", shown.top_tenth, title


def _notes(drafts: Sequence[Score]) -> None:
    """Each is said once, after the ids of the drafts that it is about."""
    ids = defaultdict(list)
    for draft in drafts:
        if draft.nearest and draft.nearest[0].closeness == "very close":
            ids[f"It is very close to {_named(draft.nearest[0])}."].append(draft.id)
        for warning in draft.warnings:
            ids[warning.message].append(draft.id)
    for draft in drafts:
        for remark in draft.remarks:
            ids[remark].append(draft.id)
    for note in list(ids)[:_MOST_NOTES]:
        say(f"- {', '.join(ids[note])}: {note}", style="yellow")
    if (more := len(ids) - _MOST_NOTES) > 0:
        say(f"- --verbose has the other notes on these drafts ({more}).", style="yellow")


def _early_citations(result: ScoreResult) -> None:
    from raysys.forecast.scoring.early.results import PublishedScore

    papers = [(s, s.early_citations) for s in result.scores if isinstance(s, PublishedScore)]
    rows = [
        (
            paper.id,
            str(early.age_months),
            f"{early.citations:,}",
            *(f"{p:.0f}" for p in (paper.percentile, early.citations_percentile, early.percentile)),
            paper.title,
        )
        for paper, early in sorted(papers, key=lambda pair: -(pair[1].percentile or 0))
        if not early.why_not
    ]
    headers = ("Id", ">Months", ">Citations", ">Text", ">For its age", ">Both", "Paper")
    shown = first(rows, _MOST_DRAFTS)
    table(_best_first("With early citations", len(shown), len(rows)), headers, shown)
    say(
        "The last three figures are percentiles: of its text's score, of its citations for its "
        "age, and of the citations that both together forecast for it from now on."
    )


def _named(paper: Neighbour) -> str:
    return f'"{paper.title or paper.id}" ({paper.published[:4]})'


def _about(draft: Score) -> str:
    from raysys.forecast.scoring.results import SCORED_ON
    from raysys.report.figures import WARNING_LABELS

    lines = [f"scored on: {SCORED_ON[draft.basis]}", f"topic: {draft.topic}"]
    lines = lines if draft.rank else []
    lines += [f"{paper.closeness or 'near'}: {_named(paper)}" for paper in draft.nearest[:1]]
    for warning in draft.warnings:
        lines.append(f"warning, {WARNING_LABELS[warning.kind].lower()}: {warning.message}")
        lines += [f'  "{warning.sentence}"'] if warning.sentence else []
    notes = draft.remarks if draft.warnings or draft.remarks else filter(None, [draft.note])
    lines += [f"note: {note}" for note in notes]
    lines += [f"tied with the next, {draft.tied_with}"] if draft.tied_with else []
    return "\n  ".join([draft.title, *lines])


def _pairs(scores: list[PairScore]) -> None:
    rows = [
        (
            s.id,
            f"{s.reward:.2f}",
            f"{s.percentile:.0f}",
            *(f"{p:.0%}" for p in s.probabilities),
            s.note or "",
        )
        for s in sorted(scores, key=lambda score: (-score.reward, -score.percentile))
    ]
    headers, shown = ("Id", ">Reward", ">Percentile", *CLASSES, "Note"), first(rows, _MOST_DRAFTS)
    table(_best_first("Pairs", len(shown), len(rows)), headers, shown)


def _windows(setup: BacktestSetup) -> str:
    earliest, latest = (setup.windows[place].cutoff[:7] for place in (0, -1))
    parts = [f"{setup.window_months}-month windows", f"cutoffs {earliest} to {latest}"]
    if setup.horizon:
        parts.append(f"citations within {setup.horizon} years")
    if setup.labels == "known":
        parts.append("labels as known at the cutoff")
    return ", ".join(parts) + (f" ({setup.dated_by})" if len(parts) > 2 else "")
