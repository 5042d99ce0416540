"""What changed from one review to another: of an earlier draft, or against an earlier corpus."""

from collections.abc import Sequence
from math import hypot
from typing import TypeVar

from raysys.corpus.clean.text import match_key
from raysys.review.results import Changes, CorpusPaper, Review

_Paper = TypeVar("_Paper", bound=CorpusPaper)


def changes(old: Review, new: Review) -> Changes:
    gone = _lacking(old.missing, new.missing)
    moved = noise = None
    if old.score and new.score and old.score.score is not None and new.score.score is not None:
        moved = round(new.score.score - old.score.score, 6)
        if old.score.noise is not None and new.score.noise is not None:
            noise = round(hypot(old.score.noise, new.score.noise), 6)  # as for a tie in a ranking
    return Changes(
        against=old.origin or old.id,
        claims_added=_new_claims(new, old),
        claims_removed=_new_claims(old, new),
        prior_work_added=_lacking(new.prior_work, old.prior_work),
        prior_work_removed=_lacking(old.prior_work, new.prior_work),
        missing_added=_lacking(new.missing, old.missing),
        missing_now_cited=[paper for paper in gone if paper.id in new.cited],
        missing_removed=[paper for paper in gone if paper.id not in new.cited],
        percentile_before=old.score.percentile if old.score else None,
        score_change=moved,
        noise=noise,
        beyond_noise=None if moved is None or noise is None else abs(moved) > noise,
    )


def _lacking(papers: Sequence[_Paper], others: Sequence[CorpusPaper]) -> list[_Paper]:
    ids = {paper.id for paper in others}
    return [paper for paper in papers if paper.id not in ids]


def _new_claims(review: Review, other: Review) -> list[str]:
    """A sentence that the other draft has too is no change, even if it is no claim there."""
    texts = [other.title, other.abstract, *(paragraph.text for paragraph in other.body)]
    written = match_key(" ".join([*texts, *(claim.text for claim in other.claims)]))
    return [claim.text for claim in review.claims if match_key(claim.text) not in written]
