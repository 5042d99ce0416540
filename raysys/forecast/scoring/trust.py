"""How far to trust a forecaster's ranking, in plain words that lead with the live figure."""

from collections.abc import Iterator

from raysys.forecast.backtest.evaluator import ForecasterMetrics, ForecasterResult, Leaderboard
from raysys.forecast.backtest.protocol import BacktestSetup
from raysys.forecast.data.labels import INSIDE
from raysys.forecast.data.loading import Corpus
from raysys.forecast.scoring.fit import ModelSummary
from raysys.notices import Kind, Notice
from raysys.workspace.manifest import Manifest
from raysys.workspace.migrations.scoring import predates_discount, stands_alone
from raysys.workspace.store import Workspace

UNKNOWN = "How far to trust the ranking is unknown: no backtest covers this forecaster."
_STRENGTHS = (
    (0.5, "The ranking is a good guide, though single papers will still surprise"),
    (0.3, "The ranking is a moderate guide: use it to shortlist, not to decide"),
    (-1.0, "The ranking is a weak guide: treat even large differences as hints"),
)
_NEAR_CHANCE = 0.1
_BIASED = (
    "Citations are a biased proxy for worth. They favour large communities, fashionable topics "
    "and well-known authors."
)
_NO_DISCOUNT = (
    "An earlier release fitted this model, so it does not lower the score of a stuffed draft or "
    "warn of one: run `raysys fit`."
)


def result_for(model: Manifest | None, backtest: Manifest) -> tuple[str, ForecasterResult] | None:
    """The backtest's result for the very forecaster and settings that score drafts."""
    for name, fingerprint in backtest.settings["methods"].items():
        if model is None or fingerprint == model.settings["method"]:
            return name, Leaderboard.of(backtest).forecasters[name]
    return None


def backtest_of(workspace: Workspace, model: Manifest) -> Manifest | None:
    """The workspace's backtest, if it covers this model."""
    backtest = workspace.manifest("backtest")
    return backtest if backtest and result_for(model, backtest) else None


def trust_sentence(model: Manifest | None, backtest: Manifest | None) -> str:
    """From the backtest; or else from the windows on which the model's chances were fitted."""
    if backtest and (tested := result_for(model, backtest)):
        return " ".join(_from_backtest(*tested, BacktestSetup.of(backtest))).strip()
    summary = model and ModelSummary.of(model)
    if summary and (calibration := summary.calibration) and calibration.metrics:
        sentences = _verdict(summary.forecaster, calibration.metrics, calibration.dated_by)
        return " ".join([*sentences, within_subject(calibration.within_subject)]).strip()
    return UNKNOWN


def _from_backtest(name: str, result: ForecasterResult, setup: BacktestSetup) -> Iterator[str]:
    quoted = result.with_abstracts or result
    leading = quoted.live or quoted
    is_live = bool(quoted.live) or setup.labels == "known"
    yield from _verdict(name, leading.text_only or leading, setup.dated_by if is_live else None)
    if leading.text_only:
        figure = f"{leading.spearman:.2f}"
        yield f"That is from text alone; with each paper's references it reached {figure}."
    if quoted.live:
        figure = f"{(quoted.text_only or quoted).spearman:.2f}"
        yield f"With hindsight, learning from today's counts, it reaches {figure}."
    if result.with_abstracts:
        everyone = result.live or result
        yield "These figures are from the papers that have an abstract, as a draft has."
        figure = f"{(everyone.text_only or everyone).spearman:.2f}"
        yield f"With bare titles included, the first is {figure}."
    if leading.over_recency and leading.over_recency.ci95[0] <= 0:
        yield "It is not clearly better than ranking texts by how recent they sound."
    yield within_subject(leading.within_subject)


def within_subject(result: ForecasterMetrics | None) -> str:
    """How well the part of a score that is not its subject's has forecast."""
    if result is None:
        return ""
    low, high = result.ci95
    figure = f"Spearman {result.spearman:z.2f} ({low:z.2f} to {high:z.2f})"
    if low <= 0 or result.spearman < _NEAR_CHANCE:
        return f"Within one subject it is near chance, at {figure}: it cannot tell which is better."
    return f"Within one subject it reached {figure}."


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
            "With hindsight labels, papers before a cutoff carry today's counts. A live forecast "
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


def _verdict(name: str, result: ForecasterMetrics, dated_by: str | None) -> list[str]:
    """`dated_by` is where the labels of a live test came from; None for hindsight labels."""
    low, high = result.ci95
    verdict = "Do not rely on the ranking, which cannot be told from chance"
    if low > 0:
        verdict = next(text for least, text in _STRENGTHS if result.spearman >= least)
    count = len(result.windows)
    knowing = " knowing only the citations made by then," if dated_by else ""
    sentences = [
        f"{verdict}. In {count} past {'windows' if count > 1 else 'window'},{knowing} the `{name}` "
        f"forecaster agreed with real impact at Spearman {result.spearman:.2f} (95% interval "
        f"{low:.2f} to {high:.2f}), and {result.top10_precision:.0%} of its top tenth reached "
        "the true top tenth, against 10% by chance."
    ]
    if low > 0 and result.top10_precision_ci95[0] <= 0.1:
        sentences.append("It is not clearly better than chance at finding the very top.")
    if dated_by == INSIDE:
        sentences.append(f"The figure is likely too low, since it learnt only from {INSIDE}.")
    elif dated_by is None:
        sentences.append(
            "The figure is likely too high for a live forecast, since it learnt from today's "
            "counts, with hindsight."
        )
    return sentences
