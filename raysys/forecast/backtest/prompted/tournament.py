"""FAME's appendix A.2: papers meet in pairs, and a paper's score is its share of wins."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import create_model

from raysys.config.forecasting import PromptedSettings
from raysys.corpus.clean.dates import Published
from raysys.errors import UserError
from raysys.forecast.backtest.prompted.inputs import WindowInputs, answer_tokens, reasoning_field
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.runtime.running import Shared
from raysys.stats import Floats, Indices

KEEP: Sequence[str] = ("a", "b")
_MOST_GAMES = 5_000_000

_INSTRUCTIONS = """\
You compare two research papers of the same field and period, A and B, knowing only their dates, \
titles and abstracts. Say which of them will gather more citations. The order in which they are \
shown means nothing. First give your reasoning, in at most {words} words, then the winner."""


def pairings(count: int, opponents: int | None, seed: int) -> Indices:
    """Two rows, with each pair in both orders. Every paper meets the same number of others."""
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


def rows(inputs: WindowInputs, settings: PromptedSettings, unseen: int) -> pa.Table:
    a, b = inputs.test[pairings(len(inputs.test), settings.opponents, inputs.seed)]
    return pa.table({"a": a, "b": b})


def question(settings: PromptedSettings, papers: Shared[pa.Table]) -> Question:
    fields: dict[str, Any] = {"reasoning": reasoning_field(settings), "winner": Literal["A", "B"]}
    answer = create_model("Game", __base__=Answer, **fields)
    instructions = _INSTRUCTIONS.format(words=settings.reasoning_words)
    prompt = partial(_prompt, instructions=instructions, papers=papers)
    return Question("comparison", prompt, answer, answer_tokens(settings))


def scores(inputs: WindowInputs, answers: pa.Table) -> Floats:
    """A game without an answer is not counted. A paper with no game has no score."""
    played = answers.filter(answers["winner"].is_valid())
    a, b = (inputs.test.searchsorted(played[side].to_numpy()) for side in KEEP)
    winners = np.where(played["winner"].to_numpy() == "A", a, b)
    games = np.bincount(np.concatenate([a, b]), minlength=len(inputs.test))
    return np.asarray(np.bincount(winners, minlength=len(games)) / np.where(games, games, np.nan))


def _prompt(row: dict[str, Any], instructions: str, papers: Shared[pa.Table]) -> Prompt:
    shown = ((side, papers.value.slice(row[side], 1).to_pylist()[0]) for side in KEEP)
    data = [
        (f"paper_{side.upper()}", f"Date: {Published(p['published'], p['precision'])}\n{p['text']}")
        for side, p in shown
    ]
    return Prompt(instructions, data)
