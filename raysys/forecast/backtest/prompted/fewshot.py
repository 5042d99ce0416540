"""FAME's few-shot baseline, and its appendix C: the same with the manifold's score shown."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field, create_model

from raysys.config.forecasting import PromptedSettings
from raysys.forecast.backtest.prompted.inputs import WindowInputs, answer_tokens, reasoning_field
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.runtime.running import Shared
from raysys.stats import Floats, Indices

SCALES = ("novelty", "interestingness", "potential_impact")
_RECENT_PAPERS = 300

_INSTRUCTIONS = """\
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


def choose_hints(inputs: WindowInputs, unseen: int, count: int) -> Indices:
    """Places among the training papers: one from each band of weight, so that all levels show.

    They come from the newest `unseen`, which are past the model's knowledge, if those are enough.
    """
    pool = np.arange(len(inputs.training))[
        -(unseen if unseen >= count else max(_RECENT_PAPERS, count)) :
    ]
    draw = np.random.default_rng(inputs.seed)
    ranked = pool[np.argsort(inputs.weight[pool], kind="stable")]
    bands = np.array_split(ranked, min(count, len(pool))) if count else []
    return draw.permutation(np.array([draw.choice(band) for band in bands], np.int64))


def rows(inputs: WindowInputs, settings: PromptedSettings, unseen: int) -> pa.Table:
    hints, count = choose_hints(inputs, unseen, settings.hints), len(inputs.test)
    columns = {
        "paper": inputs.test,
        "hints": pa.repeat(pa.scalar(inputs.training[hints], pa.list_(pa.int64())), count),
        "weights": pa.repeat(pa.scalar(inputs.weight[hints], pa.list_(pa.float64())), count),
        "seed": np.full(count, inputs.seed),
    }
    if (prior := inputs.prior) is not None:
        columns |= {"prior": prior, "z": (prior - prior.mean()) / (prior.std() or 1)}
    return pa.table(columns)


def question(settings: PromptedSettings, papers: Shared[pa.Table]) -> Question:
    scales: dict[str, Any] = {name: (int, Field(ge=1, le=10)) for name in SCALES}
    answer = create_model("Rating", __base__=Answer, notes=reasoning_field(settings), **scales)
    instructions = _INSTRUCTIONS.format(words=settings.reasoning_words)
    prompt = partial(_prompt, instructions=instructions, papers=papers)
    return Question("rating", prompt, answer, answer_tokens(settings))


KEEP: Sequence[str] = ("paper",)


def scores(inputs: WindowInputs, answers: pa.Table) -> Floats:
    """The mean of the three scales. A paper without an answer has none."""
    mean = np.mean([answers[name].to_numpy() for name in SCALES], axis=0)
    return np.asarray(mean[np.argsort(answers["paper"].to_numpy())])


def _prompt(row: dict[str, Any], instructions: str, papers: Shared[pa.Table]) -> Prompt:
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
