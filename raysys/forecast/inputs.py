"""What the forecasting stages read from their context, and their checks of the corpus."""

from collections.abc import Iterable

from raysys.corpus.ingest.checks import require_enough
from raysys.corpus.schema import PapersSummary
from raysys.forecast.data.loading import Corpus
from raysys.forecast.data.windows import Window, choose_windows, parse_cutoffs, parse_length
from raysys.forecast.models import method_named
from raysys.stage import Context
from raysys.workspace.manifest import Manifest

FIELD = ("papers", "embeddings")
WINDOWS = ("backtest.cutoffs", "backtest.window", "backtest.seeds", "backtest.labels")


def corpus_of(context: Context) -> Corpus:
    return Corpus(context.workspace, context["papers"], context.settings.impact.horizon)


def uses_graph(forecasters: Iterable[str]) -> bool:
    return any(method_named(name).uses_graph for name in forecasters)


def graph_for(context: Context, forecasters: Iterable[str]) -> Manifest | None:
    return context["graph"] if uses_graph(forecasters) else None


def require_counted_papers(context: Context) -> None:
    require_enough(int(corpus_of(context).calendar.counted.sum()))


def check_periods(context: Context) -> None:
    """A mistyped cutoff or window is refused before any work."""
    options = context.settings.backtest
    if options.cutoffs:
        parse_cutoffs(options.cutoffs)
    if options.window:
        parse_length(options.window)


def windows_of(context: Context) -> list[Window]:
    require_enough(PapersSummary.of(context["papers"]).with_counts)
    corpus = corpus_of(context)
    if context.settings.backtest.labels == "known":
        corpus.require_dated("--labels known")
    return choose_windows(corpus.calendar, context.settings.backtest)[0]
