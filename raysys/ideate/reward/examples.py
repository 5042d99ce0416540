"""What the reward model's network learns from: real pairs, some altered as they are read."""

from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.forecast.audit.alterations import favourite_terms
from raysys.ideate.data.pairs import goals_and_ideas
from raysys.ideate.reward.features import Features
from raysys.ideate.reward.negatives import Spoiler, joined
from raysys.ideate.reward.same_goal import nearest_goals
from raysys.ideate.reward.stuffing import fit_stuffing
from raysys.stats import Vectors

_TEXTS_FOR_TERMS, _TERMS, _STUFFED = 8000, 300, 2000


class Example(NamedTuple):
    goal: str
    idea: str
    is_filler: list[bool]
    """For each character of the idea."""
    label: int
    """-1 if nothing is left of the real idea."""


@dataclass(frozen=True)
class TrainingSet:
    pairs: pa.Table
    """Those that the network reads, each with its `label`, `feature_score` and `near_goal`."""
    features: Features
    terms: list[str]
    """Those that the features favour, best first."""

    def example(self, row: int, epoch: int, options: RewardSettings) -> Example:
        """The same row and epoch give the same example, on any worker and after a restart."""
        draw = Random(f"{options.seed} {epoch} {row}")
        [pair] = self.pairs[row : row + 1].to_pylist()
        goal, near_goal = pair["goal"], pair["near_goal"]
        if draw.random() < options.same_goal_share:  # so the idea must account for the label
            goal, near_goal = near_goal, goal
        pieces = [(pair["idea"], False)]
        if draw.random() < options.altered_share:
            pieces = Spoiler(goal, pair["idea"], self.terms, near_goal, self._ideas, draw).altered()
        idea, is_filler = joined(pieces)
        return Example(goal, idea, is_filler, -1 if all(is_filler) else pair["label"])

    @cached_property
    def _ideas(self) -> list[str]:
        return list(self.pairs["idea"].to_pylist())


def training_set(pairs: pa.Table, options: RewardSettings, *blocks: Vectors) -> TrainingSet:
    """The features get all of `pairs`. The network gets a draw that favours new ones.

    `blocks` have the `pair_vectors`, in order, if the settings use any.
    """
    vectors = np.concatenate(blocks) if options.uses_vectors else None
    features, scores = Features.fit(pairs, vectors if options.word_weight else None)
    luck = np.random.default_rng(options.seed).exponential(size=len(pairs))
    order = np.lexsort([luck / pairs["weight"].to_numpy() ** 2, ~pairs["typical"].to_numpy()])
    rows = np.sort(order[: options.network_pairs])
    read, scores = pairs.select(["goal", "idea", "label"]).take(rows), scores[rows]
    near_goals, terms = read["goal"], list[str]()
    if vectors is not None:
        near_goals = near_goals.take(nearest_goals(vectors[rows, 0])[0])
    if options.altered_share:
        goals, ideas = goals_and_ideas(read[:_TEXTS_FOR_TERMS])
        texts, draw = list(map("{} {}".format, goals, ideas)), Random(options.seed)
        terms = favourite_terms(texts, scores[: len(texts)], _TERMS)
        spoilers = (Spoiler("", idea, terms, "", (), draw) for idea in ideas[:_STUFFED])
        fitted = fit_stuffing(features.words, (joined(s.terms_scattered()) for s in spoilers))
        features = replace(features, words=replace(features.words, stuffing=fitted))
    read = read.append_column("feature_score", pa.array(scores))
    return TrainingSet(read.append_column("near_goal", near_goals), features, terms)
