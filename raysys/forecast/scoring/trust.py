"""What is said wherever a model is used: how far to trust it, its caveats and its notices."""

from raysys.forecast.backtest.protocol import BacktestSetup
from raysys.forecast.backtest.trust import UNKNOWN, backtest_trust, verdict, within_subject
from raysys.forecast.data.loading import Corpus
from raysys.forecast.scoring.fit import ModelSummary
from raysys.notices import Kind, Notice
from raysys.workspace.manifest import Manifest
from raysys.workspace.migrations.scoring import predates_discount, stands_alone
from raysys.workspace.store import Workspace

_BIASED = (
    "Citations are a biased proxy for worth. They favour large communities, fashionable topics "
    "and well-known authors."
)
_NO_DISCOUNT = (
    "An earlier release fitted this model, so it does not lower the score of a stuffed draft or "
    "warn of one: run `raysys fit`."
)


def name_in(backtest: Manifest, model: Manifest | None) -> str | None:
    """The backtest's name for the very forecaster and settings that score drafts."""
    for name, fingerprint in backtest.settings["methods"].items():
        if model is None or fingerprint == model.settings["method"]:
            return str(name)
    return None


def backtest_of(workspace: Workspace, model: Manifest) -> Manifest | None:
    """The workspace's backtest, if it covers this model."""
    backtest = workspace.manifest("backtest")
    return backtest if backtest and name_in(backtest, model) else None


def trust_sentence(model: Manifest | None, backtest: Manifest | None) -> str:
    """From the backtest; or else from the windows on which the model's chances were fitted."""
    if backtest and (name := name_in(backtest, model)):
        return backtest_trust(backtest, name)
    summary = model and ModelSummary.of(model)
    if summary and (calibration := summary.calibration) and calibration.metrics:
        sentences = verdict(summary.forecaster, calibration.metrics, calibration.dated_by)
        return " ".join([*sentences, within_subject(calibration.within_subject)]).strip()
    return UNKNOWN


def caveats(model: Manifest | None, backtest: Manifest | None) -> list[str]:
    """What the figures leave out. `backtest` may also be a study or a sweep."""
    if backtest is None:
        return [_BIASED]
    setup, sentences = BacktestSetup.of(backtest), [_BIASED]
    if setup.labels == "known":
        sentences.append(
            "Forecasters learnt only from citations made before each cutoff. These are "
            f"{setup.dated_by}."
        )
    else:
        live = any(row.get("live") for row in backtest.summary.get("forecasters", {}).values())
        sentences.append(
            "With hindsight, the papers that a test learns from carry today's counts. A live "
            "forecast "
            "learns from recent papers that have hardly been cited, so "
            + ("go by the live figures." if live else "expect it to do somewhat worse.")
        )
    seen = [window.encoder_may_have_seen for window in setup.windows]
    if None in seen:
        sentences.append(
            "The encoder's knowledge cutoff is unknown, so it may have seen the test papers in its "
            "own training."
        )
    elif any(seen) and not (model and ModelSummary.of(model).synthetic):
        sentences.append(
            f"The encoder may have seen the test papers of {seen.count(True)} of the {len(seen)} "
            "windows in its own training."
        )
    return sentences


def describe(workspace: Workspace, model: Manifest) -> tuple[str, list[Notice]]:
    """The name of the model's field, and what to say wherever the model is used."""
    summary, notices = ModelSummary.of(model), list(model.notices)
    field, synthetic = summary.field, summary.synthetic
    if workspace.is_stale(model):
        notices.append(Notice(Kind.STALE, "The model is older than the corpus: run `raysys fit`."))
    elif not stands_alone(model) and (papers := workspace.manifest("papers")):
        corpus = Corpus(workspace, papers)
        field, synthetic = corpus.name, corpus.summary.synthetic
    if synthetic:
        notices.append(Notice(Kind.SYNTHETIC, "The model was fitted on a synthetic field."))
    if predates_discount(model):
        notices.append(Notice(Kind.STALE, _NO_DISCOUNT))
    return field or f"an unnamed field of {model.rows.read:,} papers", notices
