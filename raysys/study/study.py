"""The `study` artefact: the FAME paper's experiments, and ours, on one corpus."""

from collections.abc import Callable
from typing import Any

from raysys.config.forecasting import StudySettings
from raysys.corpus.ratings import Ratings, read_ratings
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.data.loading import Corpus
from raysys.forecast.models import METHODS
from raysys.study import comparisons
from raysys.study.drafts import drafts
from raysys.study.signals import signals
from raysys.study.views import views
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, content_key, digest
from raysys.workspace.remote import local_file


def ratings_for(corpus: Corpus, options: StudySettings) -> Ratings | None:
    if options.ratings is None:
        return None
    papers = corpus.index.select(["id", "title"]).append_column("doi", corpus.column("doi"))
    return read_ratings(local_file(options.ratings), options.rating_columns, papers)


def study(bench: Backtest, ratings: Ratings | None) -> Manifest:
    settings = bench.settings

    def build(folder: Folder) -> Outcome:
        experiments: dict[str, Callable[[Backtest], dict[str, Any]]] = {
            "baselines": comparisons.baselines,
            "ablations": comparisons.ablations,
            "labels": comparisons.labels,
            "drafts": drafts,
            "views": lambda bench: views(bench, folder),
            "signals": lambda bench: signals(bench, ratings),
        }
        chosen, notices = set(settings.study.experiments), bench.notices()
        if "labels" in chosen and len(chosen) > 1 and bench.corpus.dated is None:
            chosen.remove("labels")
            notices.append("`labels` was left out: the corpus has no yearly counts or references.")
        found = {name: run(bench) for name, run in experiments.items() if name in chosen}
        notices += [notice for result in found.values() for notice in result.pop("notices", ())]
        assert bench.graph is not None
        if "ablations" in chosen and not bench.graph.summary["verified"]:
            notices.append("The graph is unverified, unlike the paper's: see `raysys graph --llm`.")
        if "ablations" in chosen and not bench.graph.summary["edges"]:
            notices.append("The graph has no edges: try `raysys graph --candidates neighbours`.")
        summary = bench.summary() | {"experiments": found}
        return Outcome(rows=bench.rows(), summary=summary, notices=list(dict.fromkeys(notices)))

    fitted = [method for method in METHODS.values() if not method.prompted]
    sections = {section for method in fitted for section in method.sections}
    chosen = settings.sections("study", "backtest", "impact", "fit", *sections)
    del chosen["backtest"]["forecasters"]
    chosen["revisions"] = {method.name: method.revision for method in fitted}
    inputs = bench.inputs
    if ratings:
        values = {name: content_key(own.tobytes().hex()) for name, own in ratings.values.items()}
        inputs |= {"source:ratings": digest([values, ratings.notices])}
    recipe = Recipe(name="study", settings=chosen, inputs=inputs)
    return bench.corpus.workspace.ensure(recipe, build)
