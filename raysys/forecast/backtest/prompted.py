"""Forecasters that prompt a language model in place of being fitted. The journal caches them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, create_model

from raysys.config.forecasting import PromptedSettings
from raysys.corpus.clean.dates import Published
from raysys.errors import UserError
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.backtest.runs import BacktestRun
from raysys.forecast.data.field import day_number, labelled
from raysys.llm.client import LlmClient
from raysys.llm.journal.answers import Answers
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import Llm
from raysys.runtime.running import Shared, dataset_of
from raysys.stats import Floats, Indices

_SCALES = ("novelty", "interestingness", "potential_impact")
_RECENT_PAPERS = 300
_MOST_GAMES = 5_000_000
_CHARACTERS_A_WORD = 7

_RATE = """\
You assess a new research paper before anyone knows how it will be received. The examples are \
earlier papers of the same field, each with the impact weight that it went on to earn (a \
logarithm of its citations and other attention). Use them to see what this field rewards.
Rate the paper against typical work of the field, with whole numbers from 1 to 10, where 5 is \
ordinary and 9 or 10 is rare: novelty (how far it departs from known work), interestingness \
(how much researchers will want to know its answer) and potential_impact (how much later work \
will build on it). First give your notes, in at most {words} words."""
_WITH_PRIOR = """
A model of where each topic is heading has also scored the paper: from -1 to 1, and in standard \
deviations among the papers of its time. Weigh this as evidence, and still judge the paper \
yourself."""
_COMPARE = """\
You compare two research papers of the same field and period, A and B, knowing only their dates, \
titles and abstracts. Say which of them will gather more citations. The order in which they are \
shown means nothing. First give your reasoning, in at most {words} words, then the winner."""


@dataclass(frozen=True)
class WindowInputs:
    """What is known for one window and seed. Papers are rows of the corpus, oldest first."""

    training: Indices
    training_weight: Floats
    unseen: int
    """How many of the training papers are newer than the model's knowledge."""
    test: Indices
    seed: int
    prior: Floats | None
    """FAME's scores of the test papers, if they are to be shown."""


class FewShot:
    """FAME's few-shot baseline, and its appendix C: the same with the manifold's score shown."""

    keep: Sequence[str] = ("paper",)
    question_name, answer_name, reasoning_field, instructions = "rating", "Rating", "notes", _RATE
    answer_fields: dict[str, Any] = {name: (int, Field(ge=1, le=10)) for name in _SCALES}

    def rows(self, inputs: WindowInputs, settings: PromptedSettings) -> pa.Table:
        hints, count = choose_hints(inputs, settings.hints), len(inputs.test)
        weights = inputs.training_weight[hints]
        columns = {
            "paper": inputs.test,
            "hints": pa.repeat(pa.scalar(inputs.training[hints], pa.list_(pa.int64())), count),
            "weights": pa.repeat(pa.scalar(weights, pa.list_(pa.float64())), count),
            "seed": np.full(count, inputs.seed),
        }
        if (prior := inputs.prior) is not None:
            columns |= {"prior": prior, "z": (prior - prior.mean()) / (prior.std() or 1)}
        return pa.table(columns)

    def prompt(self, row: dict[str, Any], instructions: str, papers: Shared[pa.Table]) -> Prompt:
        """The examples come first, so that servers can reuse their work on them."""
        texts = papers.value["text"]
        data = [
            ("example", f"Impact weight {weight:.2f}. {texts[hint].as_py()}")
            for hint, weight in zip(row["hints"], row["weights"], strict=True)
        ]
        data.append(("paper", texts[row["paper"]].as_py()))
        if "prior" in row:
            instructions += _WITH_PRIOR
            data.append(("trend_score", f"{row['prior']:+.2f}, or {row['z']:+.1f} deviations"))
        return Prompt(instructions, data, row["seed"])

    def scores(self, inputs: WindowInputs, answers: pa.Table) -> Floats:
        """A paper's score is the mean of the three scales, or NaN without an answer."""
        mean = np.mean([answers[name].to_numpy() for name in _SCALES], axis=0)
        return np.asarray(mean[np.argsort(answers["paper"].to_numpy())])


class Tournament:
    """FAME's appendix A.2: papers meet in pairs, and a paper's score is its share of wins."""

    keep: Sequence[str] = ("a", "b")
    question_name, answer_name, reasoning_field = "comparison", "Game", "reasoning"
    instructions = _COMPARE
    answer_fields: dict[str, Any] = {"winner": Literal["A", "B"]}

    def rows(self, inputs: WindowInputs, settings: PromptedSettings) -> pa.Table:
        a, b = inputs.test[pairings(len(inputs.test), settings.opponents, inputs.seed)]
        return pa.table({"a": a, "b": b})

    def prompt(self, row: dict[str, Any], instructions: str, papers: Shared[pa.Table]) -> Prompt:
        data = []
        for side in self.keep:
            [paper] = papers.value.slice(row[side], 1).to_pylist()
            published = Published(paper["published"], paper["precision"])
            data.append((f"paper_{side.upper()}", f"Date: {published}\n{paper['text']}"))
        return Prompt(instructions, data)

    def scores(self, inputs: WindowInputs, answers: pa.Table) -> Floats:
        """A game without an answer is not counted, and a paper with no game scores NaN."""
        played = answers.filter(answers["winner"].is_valid())
        a, b = (inputs.test.searchsorted(played[side].to_numpy()) for side in self.keep)
        games = np.bincount(np.concatenate([a, b]), minlength=len(inputs.test))
        wins = np.bincount(np.where(played["winner"].to_numpy() == "A", a, b), minlength=len(games))
        return np.asarray(wins / np.where(games, games, np.nan))


def prompted_scores(
    backtest: Backtest,
    priors: Mapping[BacktestRun, Floats | None],
    client: LlmClient,
    llms: Mapping[str, Llm],
) -> tuple[dict[BacktestRun, pa.Table], dict[str, Answers]]:
    """The table of each run in `priors`, and the answers that each forecaster got."""
    if not llms:
        return {}, {}
    corpus, settings = backtest.corpus, backtest.settings.prompted
    dates = corpus.index.select(["published", "precision"])
    papers, tables = Shared(dates.append_column("text", corpus.texts())), {}

    def ask(name: str) -> Answers:
        llm = llms[name]
        kind = Tournament() if name.startswith("tournament") else FewShot()
        runs = {r: _inputs(backtest, r, llm, p) for r, p in priors.items() if r.method.name == name}
        parts = enumerate(kind.rows(inputs, settings) for inputs in runs.values())
        rows = pa.concat_tables(t.append_column("run", [np.full(len(t), n)]) for n, t in parts)
        question = _question(kind, settings, papers)
        answers = client.ask(llm, question, dataset_of(rows), ["run", *kind.keep])
        table = answers.table()
        for number, (run, inputs) in enumerate(runs.items()):
            scores = kind.scores(inputs, table.filter(pc.field("run") == number))
            tables[run] = pa.table({"score": _median_where_missing(scores)})
        return answers

    return tables, client.each(llms, ask)


def choose_hints(inputs: WindowInputs, count: int) -> Indices:
    """Places among the training papers: one from each band of weight, so that all levels show.

    They come from the papers that are past the model's knowledge, if those are enough.
    """
    newest = inputs.unseen if inputs.unseen >= count else max(_RECENT_PAPERS, count)
    pool, draw = np.arange(len(inputs.training))[-newest:], np.random.default_rng(inputs.seed)
    ranked = pool[np.argsort(inputs.training_weight[pool], kind="stable")]
    bands = np.array_split(ranked, min(count, len(pool))) if count else []
    return draw.permutation(np.array([draw.choice(band) for band in bands], np.int64))


def pairings(count: int, opponents: int | None, seed: int) -> Indices:
    """The games, as two rows with each pair in both orders. All papers play equally often."""
    everyone = opponents is None or opponents >= count - 1
    if count * (count - 1 if everyone else opponents or 0) > _MOST_GAMES:
        raise UserError(
            f"A tournament of {count:,} papers is over {_MOST_GAMES:,} games: "
            "lower prompted.opponents, or shorten --window."
        )
    seats = np.random.default_rng(seed).permutation(count)
    near = np.arange(1, (opponents or 0) // 2 + 1)
    steps = np.arange(1, count) if everyone else np.concatenate([near, -near])
    return np.stack(
        [np.tile(seats, len(steps)), np.concatenate([np.roll(seats, s) for s in steps])]
    )


def _question(
    kind: FewShot | Tournament, settings: PromptedSettings, papers: Shared[pa.Table]
) -> Question:
    words = settings.reasoning_words
    reasoning = str, Field(json_schema_extra={"maxLength": _CHARACTERS_A_WORD * words})
    fields: dict[str, Any] = {kind.reasoning_field: reasoning} | kind.answer_fields
    answer = create_model(kind.answer_name, __base__=Answer, **fields)
    prompt = partial(kind.prompt, instructions=kind.instructions.format(words=words), papers=papers)
    return Question(kind.question_name, prompt, answer, answer_tokens=64 + 3 * words)


def _inputs(backtest: Backtest, run: BacktestRun, llm: Llm, prior: Floats | None) -> WindowInputs:
    corpus, impact = backtest.corpus, backtest.settings.impact
    training, test = run.window.training(corpus.calendar), run.window.test(corpus.calendar)
    dated = corpus.dated if run.known else None
    training, weight = labelled(training, corpus.signals, dated, impact, run.known_on)
    known_until = day_number(llm.knowledge_cutoff) if llm.knowledge_cutoff else np.inf
    rows, unseen = np.flatnonzero(training), (corpus.calendar.start[training] > known_until).sum()
    return WindowInputs(rows, weight, int(unseen), np.flatnonzero(test), run.seed, prior)


def _median_where_missing(scores: Floats) -> Floats:
    known = scores[~np.isnan(scores)]
    return np.nan_to_num(scores, nan=float(np.median(known)) if len(known) else 0)
