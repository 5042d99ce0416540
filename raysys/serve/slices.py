"""A large request goes to its model a slice at a time.

So a small request waits for one slice and not for the whole, and work stops when its client leaves.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from raysys.forecast.scoring.results import Score, ranked
from raysys.pipeline.served import FORECAST, REVIEW
from raysys.records import Json
from raysys.serve.router import ModelRouter

SLICE = 8
"""Texts to score. A review takes as long as all of them, so its slice is one draft."""
_SCORES = TypeAdapter(list[Score])


async def ask_in_slices(router: ModelRouter, model: str, items: Sequence[Any]) -> Json:
    """Gives the answer that one version of the model gives to all of `items` at once."""
    size = 1 if model == REVIEW else SLICE
    answers: list[Json] = []
    for start in range(0, len(items), size):
        answers.append(await router.ask(model, items[start : start + size]))
        if answers[-1]["version"] != answers[0]["version"]:
            return await router.ask(model, items)  # replicas may differ while a model is replaced
    if len(answers) == 1:
        return answers[0]
    key = "reviews" if model == REVIEW else "scores"
    results = [result for answer in answers for result in answer[key]]
    if model == FORECAST:
        results = _ranked(results)
    elif model == REVIEW:
        _rank_reviews(results)
    return answers[0] | {key: results}


def _ranked(scores: list[Json]) -> list[Json]:
    return list(_SCORES.dump_python(ranked(_SCORES.validate_python(scores)), mode="json"))


def _rank_reviews(reviews: list[Json]) -> None:
    """With no forecaster, they keep the order that they came in."""
    scores = iter(_ranked([review["score"] for review in reviews if review["score"]]))
    for place, review in enumerate(reviews, 1):
        score = next(scores) if review["score"] else None
        review.update(score=score, rank=score["rank"] if score else place)
