"""Scoring ideas and choosing the best that differ, however they were written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from raysys.forecast.scoring.results import Score
from raysys.ideate.propose.answers import Written, is_refusal
from raysys.ideate.propose.results import Flaw, Idea, Proposals, SetAside
from raysys.ideate.rl.rewards import RewardFunction
from raysys.review.results import CorpusPaper
from raysys.stats import Vectors


@dataclass(eq=False)
class Candidate:
    written: Written
    idea: Idea
    vector: Vectors
    doubts: tuple[bool, ...]
    """Ideas are ranked by these first, and only then by score."""
    flaw: SetAside | None = None

    @property
    def order(self) -> tuple[tuple[bool, ...], float]:
        return self.doubts, -self.idea.score

    def set_aside(self, kind: Flaw, reason: str, paper: CorpusPaper | None = None) -> None:
        """An idea keeps the first flaw that is found in it."""
        title, method = self.written.title, self.written.method
        paper = CorpusPaper(**dict(paper)) if paper else None
        flaw = SetAside(title=title, idea=method, kind=kind, reason=reason, paper=paper)
        self.flaw = self.flaw or flaw


def scored(
    rewards: RewardFunction, goal: str, ideas: Sequence[Written], forecasts: Sequence[Score]
) -> list[Candidate]:
    """Sets aside those that are no idea at all. There may be no forecasts."""
    methods, candidates = [written.method for written in ideas], []
    parts = rewards.parts([goal] * len(ideas), methods, forecasts)
    totals, vectors = rewards.total(parts), rewards.vectors(methods)
    for place, written in enumerate(ideas):
        idea = Idea(
            idea=written.method,
            score=round(float(totals[place]), 6),
            scores={name: round(float(values[place]), 6) for name, values in parts.items()},
            cut_off=written.cut_off,
            percentile=forecasts[place].percentile if forecasts else None,
            nearest=forecasts[place].nearest if forecasts else [],
            warnings=forecasts[place].warnings if forecasts else [],
        )
        candidate = Candidate(written, idea, vectors[place], doubts=(written.cut_off,))
        if is_refusal(written.method):
            candidate.set_aside(Flaw.REFUSAL, "The model declined to answer.")
        elif not any(map(str.isalnum, written.method)):
            if written.invented:
                candidate.set_aside(Flaw.INVENTED, "It rests on a paper that it was not shown.")
            candidate.set_aside(Flaw.EMPTY, "It describes no method.")
        candidates.append(candidate)
    return candidates


def choose(
    pool: Sequence[Candidate], wanted: int, near_duplicate: float, variety: float
) -> tuple[list[Candidate], int]:
    """Maximal marginal relevance. Returns the ideas, best first, and how many repeated one."""
    left = [candidate for candidate in pool if not candidate.flaw]
    chosen, sound = list[Candidate](), len(left)
    likeness: dict[Candidate, float] = {}  # the highest cosine with an idea that is chosen
    while left and len(chosen) < wanted:
        pick = min(left, key=lambda c: (c.doubts, variety * likeness.get(c, 0) - c.idea.score))
        chosen.append(pick)
        for other in left:
            likeness[other] = max(likeness.get(other, -1), float(other.vector @ pick.vector))
        left = [other for other in left if other is not pick and likeness[other] < near_duplicate]
    return sorted(chosen, key=lambda candidate: candidate.order), sound - len(chosen) - len(left)


def shortlist(
    source: str, goal: str, pool: Sequence[Candidate], chosen: Sequence[Candidate], repeats: int
) -> Proposals:
    flaws = [candidate.flaw for candidate in pool if candidate.flaw]
    dropped = Counter(flaw.kind.value for flaw in flaws) + Counter({"near duplicate": repeats})
    return Proposals(
        source=source,
        goal=goal,
        ideas=[candidate.idea for candidate in chosen],
        sampled=len(pool),
        dropped=dict(dropped),
        set_aside=flaws,
    )
