"""Putting written ideas through a review: their prior work, the doubts about them, their flaws."""

from collections.abc import Sequence

from raysys.corpus.clean.text import match_key, paper_text
from raysys.corpus.drafts import Draft
from raysys.forecast.scoring.results import distrusted
from raysys.forecast.screening.warnings import WarningKind
from raysys.ideate.propose.answers import Written
from raysys.ideate.propose.literature import Literature
from raysys.ideate.propose.ranking import Candidate, scored
from raysys.ideate.propose.results import Flaw
from raysys.ideate.rl.guards import shared_phrases
from raysys.ideate.rl.rewards import RewardFunction
from raysys.review.reviewer import DISTINCT_TITLE, Reviewer

PRIOR_WORK = 3
COPIED_SHARE = 0.4
_RESTATED_SHARE = 0.6
_LEAST_LENGTH = 40
_OFF_GOAL = -0.9


class Checker:
    """Holds what is slow to load, so that a server answers many goals with one."""

    def __init__(self, reviewer: Reviewer, rewards: RewardFunction) -> None:
        self.reviewer, self.rewards = reviewer, rewards
        self.literature = Literature(reviewer.library, reviewer.searcher)

    def check(self, goal: str, ideas: Sequence[Written]) -> list[Candidate]:
        if not ideas:
            return []
        drafts = [Draft(str(n), i.title, i.method, None, None) for n, i in enumerate(ideas)]
        candidates = scored(self.rewards, goal, ideas, self.rewards.forecast_drafts(drafts))
        for candidate, draft in zip(candidates, drafts, strict=True):
            self._describe(candidate, draft)
            _add_doubts(candidate, goal)
            if not candidate.flaw:
                self._set_aside_if_copied(candidate)
            for warning in candidate.idea.warnings:
                if warning.kind == WarningKind.STUFFED:
                    candidate.set_aside(Flaw.STUFFED, warning.message)
        return candidates

    def _describe(self, candidate: Candidate, draft: Draft) -> None:
        idea, written = candidate.idea, candidate.written
        idea.title = written.title
        idea.difference, idea.experiment = written.difference, written.experiment
        idea.papers = self.reviewer.papers([s.row for s in written.builds_on if s.row is not None])
        idea.builds_on = [paper.id for paper in idea.papers]
        idea.own_work = [source.id for source in written.builds_on if source.row is None]
        idea.prior_work = self.reviewer.skim(draft, PRIOR_WORK) if written.method else []
        idea.verdict, idea.revisions = None, []

    def _set_aside_if_copied(self, candidate: Candidate) -> None:
        """An idea is a paper's if it has many of that paper's phrases, its title or its meaning."""
        idea, reviewer = candidate.idea, self.reviewer
        summaries = {s.row: s.shown for s in candidate.written.offered if s.row is not None}
        papers = [*idea.prior_work, *reviewer.papers(list(summaries))]
        texts, title = reviewer.texts([paper.id for paper in papers]), match_key(idea.title)
        for paper in papers:
            if (share := shared_phrases(idea.idea, texts[paper.id])) >= COPIED_SHARE:
                reason = f'{share:.0%} of its phrases are those of "{paper.title}" ({paper.year}).'
                candidate.set_aside(Flaw.DONE, reason, paper)
        for paper in papers:
            if len(title) >= DISTINCT_TITLE and title == match_key(paper.title):
                candidate.set_aside(Flaw.DONE, f"A paper of {paper.year} has its title.", paper)
        vectors = self.rewards.vectors([paper_text(idea.title, idea.idea), *summaries.values()])
        cosines = [paper.similarity if reviewer.reads_meaning else 0 for paper in idea.prior_work]
        for paper, cosine in zip(papers, [*cosines, *vectors[1:] @ vectors[0]], strict=True):
            if cosine >= self.literature.near_copy:
                reason = f'It says nearly the same as "{paper.title}" ({paper.year}).'
                candidate.set_aside(Flaw.DONE, reason, paper)


def _add_doubts(candidate: Candidate, goal: str) -> None:
    idea, invented = candidate.idea, candidate.written.invented
    strays = idea.scores.get("off_goal", 0) <= _OFF_GOAL
    restates = shared_phrases(idea.idea, goal) >= _RESTATED_SHARE
    remarks = {
        "It also named a paper that it was not shown, which has been taken out.": invented,
        "It has little to do with the goal.": strays,
        "It mostly repeats the goal.": restates,
    }
    idea.remarks = [remark for remark, holds in remarks.items() if holds]
    is_thin = restates or len(idea.idea) < _LEAST_LENGTH
    candidate.doubts = strays, is_thin, distrusted(idea.warnings), idea.cut_off, invented
