"""The backtest's runs that ask a language model. The journal is their cache."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import Settings
from raysys.forecast.backtest.prompted import fewshot, tournament
from raysys.forecast.backtest.prompted.inputs import WindowInputs
from raysys.forecast.backtest.runs import Run
from raysys.forecast.data.field import day_number, labelled
from raysys.forecast.data.loading import Corpus
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared, dataset_of
from raysys.stats import Floats


@dataclass
class Asked:
    scores: dict[Run, Floats] = field(default_factory=dict)
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each forecaster's result."""
    notices: list[str] = field(default_factory=list)


def prompted_scores(
    runs: Sequence[Run],
    priors: Mapping[Run, Floats],
    corpus: Corpus,
    settings: Settings,
    engine: LlmClient,
    llms: Mapping[str, Llm],
) -> Asked:
    asked = Asked()
    if not llms:
        return asked
    connect(settings.ray, corpus.workspace.root)
    dates = corpus.index.select(["published", "precision"])
    papers = Shared(dates.append_column("text", corpus.texts()))
    for name, llm in llms.items():
        kind = tournament if name.startswith("tournament") else fewshot
        own = [run for run in runs if run.method.name == name]
        inputs_by_run = [_sitting(run, priors.get(run), corpus, settings) for run in own]
        tables = []
        for number, inputs in enumerate(inputs_by_run):
            table = kind.rows(inputs, settings.prompted, _unseen(inputs, corpus, llm))
            tables.append(table.append_column("run", [np.full(len(table), number)]))
        question, rows = kind.question(settings.prompted, papers), pa.concat_tables(tables)
        with suppress(DryRun):  # so that a dry run prices every forecaster
            answers = engine.ask(llm, question, dataset_of(rows), ["run", *kind.KEEP])
            table = answers.table()
            for number, (run, inputs) in enumerate(zip(own, inputs_by_run, strict=True)):
                scores = kind.scores(inputs, table.filter(pc.field("run") == number))
                asked.scores[run] = _median_where_missing(scores)
            seen = _seen_windows(own, llm)
            counts = {"prompts": len(answers), "failed": answers.failed, "cut": answers.cut}
            asked.details[name] = {"llm": llm.model, **counts, "llm_may_have_seen": seen}
            asked.notices += [f"{name}: {text}" for text in answers.notices() + _leak(llm, seen)]
    if len(asked.details) < len(llms):
        raise DryRun
    return asked


def _sitting(run: Run, prior: Floats | None, corpus: Corpus, settings: Settings) -> WindowInputs:
    training, test = run.window.training(corpus.calendar), run.window.test(corpus.calendar)
    dated = corpus.dated if run.known else None
    training, weight = labelled(training, corpus.signals, dated, settings.impact, run.known_on)
    return WindowInputs(np.flatnonzero(training), weight, np.flatnonzero(test), run.seed, prior)


def _unseen(inputs: WindowInputs, corpus: Corpus, llm: Llm) -> int:
    """How many training papers are newer than the model's knowledge."""
    if llm.knowledge_cutoff is None:
        return 0
    return int((corpus.calendar.start[inputs.training] > day_number(llm.knowledge_cutoff)).sum())


def _median_where_missing(scores: Floats) -> Floats:
    known = scores[~np.isnan(scores)]
    return np.nan_to_num(scores, nan=float(np.median(known)) if len(known) else 0)


def _seen_windows(runs: Sequence[Run], llm: Llm) -> list[str] | None:
    if llm.knowledge_cutoff is None:
        return None
    known_until = day_number(llm.knowledge_cutoff)
    return sorted({r.window.label for r in runs if day_number(r.window.cutoff) < known_until})


def _leak(llm: Llm, seen: list[str] | None) -> list[str]:
    if seen is None:
        return [f"{llm.model} may know how the test papers fared: set llm.knowledge_cutoff."]
    return [f"{llm.model} may know how the papers after {', '.join(seen)} fared."] if seen else []
