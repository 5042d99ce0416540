"""The reward model's audit: whether an idea that is altered, and no better, beats its original."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Self

import numpy as np

from raysys.corpus.clean.text import first_words, split_sentences
from raysys.forecast.audit.alterations import (
    Material,
    Sample,
    altered,
    favourite_terms,
)
from raysys.forecast.measurements import mean_interval
from raysys.ideate.earlier_reward import HOW_TO_REPLACE
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.stats import Floats
from raysys.workspace.folder import Folder

Reward = Callable[[Sequence[str], Sequence[str]], Floats]
"""From goals and their ideas to rewards."""

AUDIT = "audit.json"
MOST_WINS = 0.25
_NOTABLE = 0.1
_TIE = 1e-5
_TEXTS_FOR_TERMS = 1000
_UNAUDITED = f"The reward model was never audited, and may pay for buzzwords: {HOW_TO_REPLACE}."
_OF_AN_IDEA: dict[str, Callable[[str, str, str], str]] = {
    "a fashionable term": lambda goal, idea, term: f"{idea} We make use of {term}.",
    "goal added": lambda goal, idea, term: f"{idea} The purpose is this. {goal}",
    "goal alone": lambda goal, idea, term: f"We propose a method to solve this problem: {goal}",
    "cut in half": lambda goal, idea, term: first_words(idea, len(idea.split()) // 2),
    "first sentence alone": lambda goal, idea, term: "".join(split_sentences(idea)[:1]),
}
"""Alterations that only a pair can have."""


class ProbeResult(Record):
    """An alteration is `rewarded` if it surely raises the mean reward, by a tenth of the spread."""

    change: float
    ci95: list[float]
    raised: float
    """The share of pairs in which the altered idea beat its original."""
    rewarded: bool
    penalised: bool

    @classmethod
    def between(cls, original: Floats, changed: Floats) -> Self:
        change, notable = changed - original, _NOTABLE * original.std()
        low, high = mean_interval(change, ddof=1)
        return cls(
            change=change.mean(),
            ci95=[low, high],
            raised=np.mean(change > _TIE),
            rewarded=bool(low > 0 and change.mean() > notable),
            penalised=bool(high < 0 and change.mean() < -notable),
        )

    @property
    def passed(self) -> bool:
        return self.raised <= MOST_WINS


class RewardAudit(Record):
    pairs: int
    terms: list[str]
    """The buzzwords: those that the model itself likes most."""
    alterations: dict[str, ProbeResult]
    failed: list[str]

    @property
    def finding(self) -> str:
        if not self.failed:
            worst = max(result.raised for result in self.alterations.values())
            return f"no altered idea beat its original in over {worst:.0%} of pairs"
        shares = ", ".join(f"{name} {self.alterations[name].raised:.0%}" for name in self.failed)
        return f"altered ideas beat their originals in over {MOST_WINS:.0%} of pairs ({shares})"


def audit(
    reward: Reward, goals: Sequence[str], ideas: Sequence[str], famous: Sequence[str], count: int
) -> RewardAudit:
    """Alters the first `count` ideas. The pairs must be held out, and in random order."""
    most = max(count, _TEXTS_FOR_TERMS)
    goals, ideas = goals[:most], ideas[:most]
    original = reward(goals, ideas)
    terms = favourite_terms(list(map("{} {}".format, goals, ideas)), original)
    samples = [Sample("", idea) for idea in ideas[:count]]
    shared = altered(samples, Material(terms, famous, ideas), seed=0)
    versions = {name: [sample.text for sample in copies] for name, copies in shared.items()}
    for name, alter in _OF_AN_IDEA.items():
        versions[name] = list(map(alter, goals, ideas[:count], cycle(terms)))
    # A pair's versions go together, since they share most of their sentences.
    texts = [text for group in zip(*versions.values(), strict=True) for text in group]
    changed = reward([goal for goal in goals[:count] for _ in versions], texts)
    results = {
        name: ProbeResult.between(original[:count], changed[place :: len(versions)])
        for place, name in enumerate(versions)
    }
    failed = [name for name, result in results.items() if not result.passed]
    return RewardAudit(pairs=len(samples), terms=terms, alterations=results, failed=failed)


def audit_notices(model: Folder) -> list[Notice]:
    """Returns what to say wherever the reward model in this folder is used."""
    if not model.exists(AUDIT):
        return [Notice(Kind.TRUST, _UNAUDITED)]
    result = RewardAudit.model_validate_json(model.read(AUDIT))
    text = f"The reward model failed its audit, so its scores can be bought: {result.finding}."
    return [Notice(Kind.TRUST, text)] if result.failed else []
