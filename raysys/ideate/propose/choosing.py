"""Choosing a list of ideas for variety as well as score."""

from collections.abc import Sequence

from raysys.config.alignment import IdeateSettings
from raysys.ideate.propose.checking import Checked


def choose(
    pool: Sequence[Checked], wanted: int, options: IdeateSettings
) -> tuple[list[Checked], int]:
    """Maximal marginal relevance. Returns the ideas, best first, and how many repeated one."""
    chosen: list[Checked] = []
    left = [own for own in pool if not own.flaw]
    sound = len(left)

    def likeness(own: Checked) -> float:
        return max((float(own.vector @ other.vector) for other in chosen), default=0)

    while left and len(chosen) < wanted:
        pick = min(left, key=lambda c: (c.doubts, options.variety * likeness(c) - c.idea.score))
        chosen.append(pick)
        left = [own for own in left if own is not pick and likeness(own) < options.near_duplicate]
    return sorted(chosen, key=lambda own: own.order), sound - len(chosen) - len(left)
