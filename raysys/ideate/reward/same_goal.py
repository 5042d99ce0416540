"""Papers with nearly the same goal, which show whether a score tells their ideas apart."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pyarrow as pa

from raysys.corpus.clean.text import first_words
from raysys.forecast.embeddings.encoder import cpu_runtime, remembering_encoder
from raysys.forecast.measurements import Difference, mean_interval
from raysys.records import Record
from raysys.stats import Floats, Indices, Vectors

_GOAL_WORDS = 48
_BLOCK = 2048
_NEARLY_THE_SAME = 0.7
_MOST_GOALS, _MOST_CONTESTS, _LEAST_CONTESTS = 8000, 500, 10


class SameGoal(Record):
    """How often the better cited of two ideas wins. Too few contests give no figures."""

    contests: int
    accuracy: float | None = None
    ci95: list[float] | None = None
    baselines: dict[str, float] = {}
    margins: dict[str, Difference] = {}

    @classmethod
    def measure(cls, rewards: Floats, baselines: Mapping[str, Floats]) -> Self:
        """Each has the scores of the rows that `contests` gave."""
        wins = _wins(rewards)
        if len(wins) < _LEAST_CONTESTS:
            return cls(contests=len(wins))
        others = {name: _wins(scores) for name, scores in baselines.items()}
        return cls(
            contests=len(wins),
            accuracy=wins.mean(),
            ci95=mean_interval(wins),
            baselines={name: theirs.mean() for name, theirs in others.items()},
            margins={
                name: Difference(
                    difference=(wins - theirs).mean(), ci95=mean_interval(wins - theirs)
                )
                for name, theirs in others.items()
            },
        )


def nearest_goals(vectors: Vectors) -> tuple[Indices, Floats]:
    """For each goal's vector, the place of the other that is most like it, and their cosine."""
    nearest, cosines = [], []
    for start in range(0, len(vectors), _BLOCK):
        block = vectors[start : start + _BLOCK] @ vectors.T
        np.fill_diagonal(block[:, start:], -1)
        nearest.append(block.argmax(axis=1))
        cosines.append(block.max(axis=1))
    return np.concatenate(nearest), np.concatenate(cosines)


def contests(pairs: pa.Table, encoder: str) -> pa.Table:
    """Four rows a contest: the better cited idea under each of the two goals, then the other idea.

    The pairs must be in random order. None is in two contests, and the closest goals go first.
    """
    papers = pairs[:_MOST_GOALS].select(["goal", "idea", "rank_score"]).to_pylist()
    openings = [first_words(paper["goal"], _GOAL_WORDS) for paper in papers]
    vectors = remembering_encoder(encoder, cpu_runtime(encoder), "cpu").encode(openings)
    nearest, cosines = nearest_goals(vectors)
    used, rows = set[int](), list[dict[str, str]]()
    for first in np.argsort(-cosines, kind="stable").tolist():
        if cosines[first] < _NEARLY_THE_SAME or len(used) == 2 * _MOST_CONTESTS:
            break
        places = {first, int(nearest[first])}
        rivals = sorted((papers[place] for place in places), key=lambda paper: -paper["rank_score"])
        if used.isdisjoint(places) and rivals[0]["rank_score"] > rivals[1]["rank_score"]:
            used |= places
            rows += [{"goal": a["goal"], "idea": b["idea"]} for b in rivals for a in rivals]
    return pa.Table.from_pylist(rows, pa.schema({"goal": pa.string(), "idea": pa.string()}))


def _wins(scores: Floats) -> Floats:
    """One for each contest that the better cited idea wins, and a half for a tie."""
    better, worse = scores.reshape(-1, 2, 2).sum(axis=2).T
    return np.asarray((np.sign(better - worse) + 1) / 2)
