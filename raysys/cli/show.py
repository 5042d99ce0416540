"""The results of the forecasting and workspace commands, for people."""

from __future__ import annotations

from typing import TYPE_CHECKING

import yaml

from raysys.cli.terminal import counts, ending, say, table

if TYPE_CHECKING:
    from raysys.config.settings import Settings
    from raysys.corpus.ingest.papers import IngestResult
    from raysys.corpus.signals.adding import SignalsResult
    from raysys.doctor.checks import DoctorResult
    from raysys.forecast.backtest.backtest import BacktestResult
    from raysys.forecast.backtest.protocol import BacktestSetup
    from raysys.forecast.embeddings.embed import EmbedResult
    from raysys.forecast.graph.edges import GraphResult
    from raysys.forecast.scoring.fit import FitResult
    from raysys.forecast.scoring.results import Score
    from raysys.pipeline.api import PairScore, ScoreResult
    from raysys.pipeline.results import DryRunResult
    from raysys.pipeline.status import StatusResult
    from raysys.serve.launch import ServeResult
    from raysys.stage import SummaryResult
    from raysys.study.study import StudyResult
    from raysys.study.sweep import SweepResult

CLASSES = (">Very low", ">Low", ">Medium", ">High", ">Very high")


def dry_run(result: DryRunResult) -> None:
    rows = [(s.name, f"to build: {s.why}" if s.build else "up to date") for s in result.plan]
    table("Plan", ("Stage", "State"), rows)
    for estimate in result.stages:
        say(str(estimate))
    say("No call was made." if result.stages else "No call is needed.")
    ending(result)


def stage(result: SummaryResult) -> None:
    print(yaml.safe_dump(result.model_extra, sort_keys=False), end="")
    ending(result)


def ranking(read: IngestResult, scores: list[Score]) -> None:
    """The first part of what `forecast` prints, which does not wait for the backtest."""
    ingest(read)
    _drafts(scores)


def ingest(result: IngestResult) -> None:
    cited = "" if result.total_citations is None else f"{result.total_citations:,} citations and "
    say(
        f"Read {result.read:,} rows and kept {result.kept:,} "
        f"{'synthetic ' if result.synthetic else ''}papers, {result.first_year} to "
        f"{result.last_year}, with {cited}{result.edges:,} links from one of them to another."
    )
    for source, columns in result.columns.items():
        taken = ", ".join(f"{field}={name!r}" for field, name in columns.items())
        say(f"  Columns of {source}: {taken}")
    if result.retracted:
        say(f"  Marked {result.retracted:,}: retracted")
    counts(result.dropped)
    for merge in result.merges:
        row = f" row {merge.row}" if merge.row else ""
        say(f"  Merged {merge.source}{row} into {merge.into}: {merge.reason}")
    if result.merges and (more := result.dropped["duplicate"] - len(result.merges)):
        say(f"  The other {more:,} merges are among the dropped rows, each with its reason.")
    table(
        "Funnel", ("Step", ">Papers"), [(step.step, f"{step.papers:,}") for step in result.funnel]
    )
    if result.dropped_rows:
        say(f"  The dropped rows are in {result.dropped_rows}")
    ending(result)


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
    counts(result.dropped)
    ending(result, {"Verdicts": result.verdicts, "Graphml": result.graphml})


def fit(result: FitResult) -> None:
    say(f"Fitted {result.method} on {result.papers:,} papers. Topics: {'; '.join(result.topics)}.")
    if result.audit:
        from raysys.report import tables

        table(f"Audit on {result.audit.papers} held-out papers", *tables.audit(result.audit))
    ending(result)


def backtest(result: BacktestResult) -> None:
    from raysys.report import tables

    if result.forecasters:
        live = tables.live_forecasters(result)
        table("Live backtest, knowing only the citations made by each cutoff", *live)
        kind = "Backtest with hindsight" if live.rows else "Backtest"
        table(f"{kind}: {_windows(result)}", *tables.forecasters(result))
    say(result.trust, style="bold")
    ending(result)


def sweep(result: SweepResult) -> None:
    from raysys.report import tables

    say(
        f"Tuned on cutoffs {result.tuned_on[0][:7]} to {result.tuned_on[-1][:7]}: "
        f"{len(result.simplex)} sets of loss weights, and {len(result.trials)} of other settings, "
        f"of which {result.stopped_early} were stopped early."
    )
    table("Best trials", *tables.trials(result, 5))
    changed = tables.settings(result.changed)
    say(f"The winner has {changed}." if changed else "Nothing beat the settings it started from.")
    table(f"On later papers: {_windows(result)}", *tables.forecasters(result))
    say("`raysys fit --forecaster fame` now uses the winner.")
    ending(result, {"Settings": result.config})


def study(result: StudyResult) -> None:
    from raysys.report import tables

    say(f"Study: {_windows(result)}")
    experiments = result.experiments
    for title, board in (
        ("Baselines", experiments.baselines),
        ("Ablations", experiments.ablations),
    ):
        if board:
            table(title, *tables.forecasters(board))
    if labels := experiments.labels:
        table(f"Labels as known at the cutoff: {labels.dated_by}", *tables.labels(labels))
    if drafts := experiments.drafts:
        table(f"Later papers as drafts, by {drafts.forecaster}", *tables.drafts(drafts))
        table("Their chances of the top 10%", *tables.chances(drafts))
    if signals := experiments.signals:
        table("Impact signals", *tables.distributions(signals))
        table("Agreement with ratings", *tables.ratings(signals))
    ending(result)


def score(result: ScoreResult) -> None:
    from raysys.pipeline.api import PairScore

    if result.csv:
        print(result.csv, end="")
        return
    _pairs([entry for entry in result.scores if isinstance(entry, PairScore)])
    _drafts([entry for entry in result.scores if not isinstance(entry, PairScore)])
    if result.trust:
        say(f"Scored against {result.field}. {result.trust}")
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
    table(result.workspace, ("Artefact", "State", ">Rows", "Built (UTC)", "To build"), rows)
    for name, artefact in result.artefacts.items():
        if artefact.error:
            say(f"The last build of {name} failed. {artefact.error}", style="yellow")
    if writer := result.writer:
        say(f"Process {writer.pid} on {writer.host} is writing.")


def doctor(result: DoctorResult) -> None:
    rows = [
        (
            check.name,
            "ok" if check.ok else "FAILED",
            "\n".join(filter(None, [check.detail, check.remedy])),
        )
        for check in result.checks
    ]
    table("Checks", ("Check", "Result", "Found"), rows)
    fits = [
        (n, "yes" if ok else "no", result.why_not.get(n, "")) for n, ok in result.presets.items()
    ]
    table("Presets", ("Preset", "Fits", "Why not"), fits)
    failed = [check.name for check in result.checks if not check.ok]
    say(f"Failed: {', '.join(failed)}." if failed else "Every check passed.", style="bold")


def serve(result: ServeResult) -> None:
    say(f"Stopped serving at {result.url}")


def settings(result: Settings) -> None:
    print(yaml.safe_dump(result.to_json(), sort_keys=False), end="")


def _drafts(scores: list[Score]) -> None:
    from raysys.forecast.scoring.results import best_first
    from raysys.report.figures import RANKING, RANKING_KEY, ranking_row

    rows = [ranking_row(draft, _about(draft)) for draft in best_first(scores)]
    table("Drafts, best first", RANKING, rows)
    if any(draft.subject_score is not None for draft in scores):
        say(RANKING_KEY)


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
    table("With early citations, best first", headers, rows)
    say(
        "The last three figures are percentiles: of its text's score, of its citations for its "
        "age, and of the citations that both together forecast for it from now on."
    )


def _about(draft: Score) -> str:
    from raysys.forecast.scoring.results import SCORED_ON
    from raysys.report.figures import WARNING_LABELS

    lines = [f"scored on: {SCORED_ON[draft.basis]}", f"topic: {draft.topic}"]
    lines = lines if draft.rank else []
    lines += [f"near: {p.title or p.id} ({p.published[:4]})" for p in draft.nearest[:1]]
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
    table("Pairs, best first", ("Id", ">Reward", ">Percentile", *CLASSES, "Note"), rows)


def _windows(setup: BacktestSetup) -> str:
    first, last = (setup.windows[place].cutoff[:7] for place in (0, -1))
    parts = [f"{setup.window_months}-month windows", f"cutoffs {first} to {last}"]
    if setup.horizon:
        parts.append(f"citations within {setup.horizon} years")
    if setup.labels == "known":
        parts.append("labels as known at the cutoff")
    return ", ".join(parts) + (f" ({setup.dated_by})" if len(parts) > 2 else "")
