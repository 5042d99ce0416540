"""What the reward model's network learns from: real pairs, some altered as they are read."""

from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.forecast.audit.alterations import favourite_terms
from raysys.ideate.data.pairs import goals_and_ideas
from raysys.ideate.reward.negatives import Spoiler, joined
from raysys.ideate.reward.same_goal import nearest_goals
from raysys.ideate.reward.words import WordWeights

_TEXTS_FOR_TERMS, _TERMS = 8000, 300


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
    """Those that the network reads, each with its `label`, `word_score` and `near_goal`."""
    words: WordWeights
    terms: list[str]
    """Those that the word features favour, best first."""

    def example(self, row: int, epoch: int, options: RewardSettings) -> Example:
        """The same row and epoch give the same example, on any worker and after a restart."""
        draw, [pair] = (
            Random(f"{options.seed} {epoch} {row}"),
            self.pairs[row : row + 1].to_pylist(),
        )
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


def training_set(pairs: pa.Table, options: RewardSettings) -> TrainingSet:
    """The word features get all of `pairs`. The network gets a draw that favours new ones."""
    (words, scores), draw = WordWeights.fit(pairs), np.random.default_rng(options.seed)
    pairs = pairs.append_column("word_score", pa.array(scores))
    luck = draw.exponential(size=len(pairs)) / pairs["weight"].to_numpy() ** 2
    order = np.lexsort([luck, ~pairs["typical"].to_numpy()])
    read = pairs.take(np.sort(order[: options.network_pairs]))
    goals, ideas = goals_and_ideas(read)
    near_goals, terms = read["goal"], list[str]()
    if options.altered_share or options.same_goal_share:
        near_goals = near_goals.take(nearest_goals(goals, options.goal_encoder)[0])
        goals, ideas = goals[:_TEXTS_FOR_TERMS], ideas[:_TEXTS_FOR_TERMS]
        texts = list(map("{} {}".format, goals, ideas))
        terms = favourite_terms(texts, read["word_score"].to_numpy()[: len(texts)], _TERMS)
    read = read.select(["goal", "idea", "label", "word_score"]).append_column(
        "near_goal", near_goals
    )
    return TrainingSet(read, words, terms)
