"""Putting written ideas through a review: their scores, their prior work, and their flaws."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from raysys.corpus.clean.text import match_key, paper_text
from raysys.corpus.drafts import Draft
from raysys.forecast.scoring.results import distrusted
from raysys.forecast.screening.warnings import WarningKind
from raysys.ideate.propose.citations import Written
from raysys.ideate.propose.literature import Literature
from raysys.ideate.propose.refusals import is_refusal
from raysys.ideate.propose.results import Flaw, Idea, SetAside, score_fields
from raysys.ideate.rl.guards import shared_phrases
from raysys.ideate.rl.rewards import RewardFunction
from raysys.review.results import CorpusPaper
from raysys.review.reviewer import DISTINCT_TITLE, Reviewer
from raysys.stats import Vectors

PRIOR_WORK = 3
COPIED_SHARE = 0.4
_LEAST_LENGTH = 40
_OFF_GOAL = -0.9
_REMEMBERED = 1024
_INVENTED = "It also named a paper that it was not shown, which has been taken out."
_STRAYS = "It has little to do with the goal."
_RESTATES, _RESTATED_SHARE = "It mostly repeats the goal.", 0.6


@dataclass(frozen=True)
class Checked:
    written: Written
    idea: Idea
    vector: Vectors
    flaw: SetAside | None

    @property
    def doubts(self) -> tuple[bool, ...]:
        """Ideas are ranked by these first, and only then by score."""
        strays, warned = _STRAYS in self.idea.remarks, distrusted(self.idea.warnings)
        thin = len(self.written.method) < _LEAST_LENGTH or _RESTATES in self.idea.remarks
        return strays, thin, warned, self.written.cut_off, self.written.invented

    @property
    def order(self) -> tuple[tuple[bool, ...], float]:
        return self.doubts, -self.idea.score


class Checker:
    def __init__(self, reviewer: Reviewer, literature: Literature, rewards: RewardFunction) -> None:
        self._reviewer, self._literature, self._rewards = reviewer, literature, rewards
        self._vector = lru_cache(_REMEMBERED)(lambda text: rewards.vectors([text])[0])

    def check(self, goal: str, written: Sequence[Written]) -> list[Checked]:
        if not written:
            return []
        methods, rewards = [own.method for own in written], self._rewards
        drafts = [Draft(str(n), own.title, own.method, None, None) for n, own in enumerate(written)]
        forecasts = rewards.forecast_drafts(drafts)
        parts = rewards.parts([goal] * len(written), methods, forecasts)
        total, vectors, checked = rewards.total(parts), rewards.vectors(methods), []
        for n, own in enumerate(written):
            strays = "off_goal" in parts and parts["off_goal"][n] <= _OFF_GOAL
            doubts = {
                _INVENTED: own.invented,
                _STRAYS: strays,
                _RESTATES: shared_phrases(own.method, goal) >= _RESTATED_SHARE,
            }
            rows = [source.row for source in own.builds_on if source.row is not None]
            papers = self._reviewer.papers(rows)
            idea = Idea(
                idea=own.method,
                cut_off=own.cut_off,
                **score_fields(n, total, parts, forecasts),
                title=own.title,
                difference=own.difference,
                experiment=own.experiment,
                builds_on=[paper.id for paper in papers],
                papers=papers,
                own_work=[source.id for source in own.builds_on if source.row is None],
                prior_work=self._reviewer.skim(drafts[n], PRIOR_WORK) if own.method else [],
                verdict=None,
                revisions=[],
                remarks=[remark for remark, holds in doubts.items() if holds],
            )
            checked.append(Checked(own, idea, vectors[n], self._flaw(goal, own, idea)))
        return checked

    def _flaw(self, goal: str, written: Written, idea: Idea) -> SetAside | None:
        if is_refusal(written.method):
            return set_aside(idea, Flaw.REFUSAL, "The model declined to answer.")
        if not any(map(str.isalnum, written.method)):
            if written.invented:
                return set_aside(idea, Flaw.INVENTED, "It rests on a paper that it was not shown.")
            return set_aside(idea, Flaw.EMPTY, "It describes no method.")
        if copied := self._copied(written, idea):
            return copied
        stuffed = (warning for warning in idea.warnings if warning.kind == WarningKind.STUFFED)
        return next((set_aside(idea, Flaw.STUFFED, warning.message) for warning in stuffed), None)

    def _copied(self, written: Written, idea: Idea) -> SetAside | None:
        """An idea is a paper's if it has that paper's title, many of its phrases or its meaning."""
        shown = {own.row: own.shown for own in written.offered if own.row is not None}
        offered = self._reviewer.papers(list(shown))
        papers, title = [*idea.prior_work, *offered], match_key(written.title)
        texts = self._reviewer.texts([paper.id for paper in papers])
        for paper in papers:
            if (share := shared_phrases(written.method, texts[paper.id])) >= COPIED_SHARE:
                said = f'{share:.0%} of its phrases are those of "{paper.title}" ({paper.year}).'
                return set_aside(idea, Flaw.DONE, said, paper)
        for paper in papers:
            if len(title) >= DISTINCT_TITLE and title == match_key(paper.title):
                return set_aside(idea, Flaw.DONE, f"A paper of {paper.year} has its title.", paper)
        own, by_meaning = (
            self._vector(paper_text(idea.title, idea.idea)),
            self._reviewer.reads_meaning,
        )
        similarities = [found.similarity * by_meaning for found in idea.prior_work]
        similarities += [float(own @ self._vector(summary)) for summary in shown.values()]
        for paper, similarity in zip(papers, similarities, strict=True):
            if similarity >= self._literature.near_copy:
                said = f'It says nearly the same as "{paper.title}" ({paper.year}).'
                return set_aside(idea, Flaw.DONE, said, paper)
        return None


def set_aside(idea: Idea, kind: Flaw, reason: str, paper: CorpusPaper | None = None) -> SetAside:
    named = CorpusPaper(**dict(paper)) if paper else None
    return SetAside(title=idea.title, idea=idea.idea, kind=kind, reason=reason, paper=named)
