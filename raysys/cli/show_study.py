"""Results of backtests, sweeps and studies, for people."""

from raysys.cli.command import Document
from raysys.cli.terminal import location, notices, say, table


def sweep(document: Document) -> None:
    from raysys.report import tables
    from raysys.study.sweep import SweepSummary

    cutoffs = document["tuned_on"]
    say(
        f"Tuned on cutoffs {cutoffs[0][:7]} to {cutoffs[-1][:7]}: {len(document['simplex'])} sets "
        f"of loss weights, and {len(document['trials'])} of other settings, of which "
        f"{document['stopped_early']} were stopped early."
    )
    table("Best trials", *tables.trials(SweepSummary.model_validate(document), 5))
    changed = tables.settings(document["changed"])
    say(f"The winner has {changed}." if changed else "Nothing beat the settings it started from.")
    forecasters(f"On later papers: {windows(document)}", document)
    say("`raysys fit --forecaster fame` now uses the winner.")
    notices(document)
    location("Settings", document["config"])
    location("Report", document["report"])


def study(document: Document) -> None:
    from raysys.report import tables
    from raysys.study.study import StudySummary

    found = StudySummary.model_validate(document).experiments
    say(f"Study: {windows(document)}")
    for name in ("baselines", "ablations"):
        if board := getattr(found, name):
            table(name.capitalize(), *tables.forecasters(board))
    if labels := found.labels:
        table(f"Labels as known at the cutoff: {labels.dated_by}", *tables.labels(labels))
    if drafts := found.drafts:
        table(f"Later papers as drafts, by {drafts.forecaster}", *tables.drafts(drafts))
        table("Their 80% intervals and chances of the top 10%", *tables.intervals(drafts))
    if signals := found.signals:
        table("Impact signals", *tables.distributions(signals))
        table("Agreement with ratings", *tables.ratings(signals))
    notices(document)
    location("Report", document["report"])


def forecasters(title: str, compared: Document) -> None:
    from raysys.forecast.backtest.evaluator import Leaderboard
    from raysys.report import tables

    table(title, *tables.forecasters(Leaderboard.model_validate(compared)))


def windows(document: Document) -> str:
    first, last = (document["windows"][place]["cutoff"][:7] for place in (0, -1))
    parts = [f"{document['window_months']}-month windows", f"cutoffs {first} to {last}"]
    if document["horizon"]:
        parts.append(f"citations within {document['horizon']} years")
    if document["labels"] == "known":
        parts.append("labels as known at the cutoff")
    return ", ".join(parts) + (f" ({document['dated_by']})" if document["dated_by"] else "")
