"""Ideas from a language model that reads the literature: proposed, checked, revised and chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from raysys.config.alignment import IdeateSettings
from raysys.corpus.clean.text import paper_text, split_sentences
from raysys.corpus.drafts import Draft
from raysys.forecast.library.search import best
from raysys.ideate.propose.answers import Written
from raysys.ideate.propose.checking import Checker
from raysys.ideate.propose.literature import Role, Source, handfuls
from raysys.ideate.propose.questions import NEARLY_ALL, PROPOSE, REVISE, Request, ask_for_ideas
from raysys.ideate.propose.ranking import Candidate, choose, shortlist
from raysys.ideate.propose.results import Flaw, Idea, Proposals, Revision
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.review.results import Claim
from raysys.review.verdicts import judge_claims

_OWN_POOL = 12
_ROUND_BITS = 16
_ALL = 1.0
"""The samples are paid for, so a later step that fails only leaves them as they are."""
_MOSTLY_COPIES = (
    "Most of the model's ideas have been done. A small model copies the papers that it is shown: "
    "use a stronger one, or --no-literature."
)


@dataclass(frozen=True)
class Brief:
    """What is asked for."""

    goal: str
    wanted: int
    samples: int
    seed: int
    own_work: Sequence[Source] = ()
    draft: Draft | None = None
    """If given, the samples are revisions of it."""


@dataclass
class Proposer:
    """The work on one brief."""

    brief: Brief
    checker: Checker
    options: IdeateSettings
    client: LlmClient
    llm: Llm
    notices: list[Notice] = field(default_factory=list)

    def run(self, report: Callable[[str], None]) -> Proposals:
        """`report` is told of each step as it starts."""
        brief, rounds, original = self.brief, self.options.rounds, None
        report("Reading the literature")
        offers = self._offers()
        if draft := brief.draft:
            [original] = self.checker.check(brief.goal, [Written(draft.title, draft.abstract)])
            report(f"Writing and checking {brief.samples} revisions")
            pool = list(self._revise([original] * brief.samples, offers, 0).values())
        else:
            report(f"Writing and checking {brief.samples} ideas")
            pool = self.checker.check(brief.goal, list(filter(None, self._ask(offers, 0))))
        for number in range(2 if draft else 1, rounds + 1):
            report(f"Revising the best, in round {number} of {rounds}")
            self._improve(pool, number)
        if self.options.verdicts:
            report("Asking whether they have been done")
            self._add_verdicts(pool)

        proposals = shortlist(self.llm.model, brief.goal, pool, *self._choose(pool))
        if not original and proposals.dropped.get(Flaw.DONE, 0) > len(pool) / 2:
            self.notices.append(Notice(Kind.TRUST, _MOSTLY_COPIES))
        if original and all(idea.score <= original.idea.score for idea in proposals.ideas):
            self.notices.append(Notice(Kind.TRUST, "No revision scores above the draft."))
        proposals.searched = self.checker.reviewer.skimmed
        proposals.original = original.idea if original else None
        proposals.notices = list(dict.fromkeys(self.notices))
        return proposals

    def _offers(self) -> list[list[Source]]:
        """The sources of each sample. Own work takes turns, from the closest to the goal."""
        brief, literature = self.brief, self.checker.literature
        query, own_work = brief.draft.text if brief.draft else brief.goal, brief.own_work
        if len(own_work) > 1:
            vectors = self.checker.rewards.vectors([query, *(source.shown for source in own_work)])
            own_work = [own_work[place] for place in best(vectors[1:] @ vectors[0], _OWN_POOL)]
        starts = [[source] for source in own_work[: brief.samples]] or [[]]
        series = []
        for number, start in enumerate(starts):
            text = " ".join([query, *(source.shown for source in start)])
            try:
                self.checker.rewards.remember_forecasters_vectors()
                vector = self.checker.reviewer.vector(text)
            except DryRun:  # it would come from a server, and words alone are enough for a price
                vector = None
            pools = literature.pools(text, vector)
            series.append(handfuls(pools, self.options.papers, [brief.seed, number]))
        turns = [sample % len(starts) for sample in range(brief.samples)]
        papers = literature.sources([next(series[turn]) for turn in turns])
        return [starts[turn] + handful for turn, handful in zip(turns, papers, strict=True)]

    def _choose(self, pool: Sequence[Candidate]) -> tuple[list[Candidate], int]:
        return choose(pool, self.brief.wanted, self.options.near_duplicate, self.options.variety)

    def _improve(self, pool: list[Candidate], number: int) -> None:
        """A revision takes its idea's place only if it is sound and ranks higher."""
        chosen, _ = self._choose(pool)
        sources = [candidate.written.builds_on for candidate in chosen]
        for place, revised in self._revise(chosen, sources, number).items():
            if not revised.flaw and revised.order < chosen[place].order:
                pool[pool.index(chosen[place])] = revised

    def _add_verdicts(self, pool: Sequence[Candidate]) -> None:
        """Goes on until each idea that would be shown has been asked about."""
        asked: list[Candidate] = []
        while unasked := [c for c in self._choose(pool)[0] if c not in asked]:
            asked += unasked
            questions = []
            for idea in (candidate.idea for candidate in unasked):
                claim = Claim(text=idea.idea, prior_work=idea.prior_work, verdict=None)
                questions.append((idea.title, claim, idea.prior_work))
            reviewer = self.checker.reviewer
            self.notices += judge_claims(questions, reviewer, self.client, self.llm, _ALL)
            for candidate, (_, claim, _) in zip(unasked, questions, strict=True):
                candidate.idea.verdict = verdict = claim.verdict
                if verdict and verdict.verdict == "done" and (paper := verdict.paper):
                    where = f'The model found it in "{paper.title}" ({paper.year})'
                    candidate.set_aside(Flaw.DONE, f"{where}: {verdict.quote}", paper)

    def _revise(
        self, candidates: Sequence[Candidate], others: Sequence[Sequence[Source]], number: int
    ) -> dict[int, Candidate]:
        """Each idea is shown `others` and its prior work. Returns those that changed, by place."""
        ideas = [candidate.idea for candidate in candidates]
        offers = []
        for sources, prior_work in zip(others, self._prior_work(ideas), strict=True):
            offers.append(list({source.id: source for source in (*sources, *prior_work)}.values()))
        answers = self._ask(offers, number, [paper_text(idea.title, idea.idea) for idea in ideas])
        changed = {n: new for n, new in enumerate(answers) if new and new.method != ideas[n].idea}
        checked = self.checker.check(self.brief.goal, list(changed.values()))
        for place, new in zip(changed, checked, strict=True):
            new.idea.revisions = [*ideas[place].revisions, _revision(ideas[place], new)]
        return dict(zip(changed, checked, strict=True))

    def _prior_work(self, ideas: Sequence[Idea]) -> list[list[Source]]:
        reviewer, closest = self.checker.reviewer, []
        for idea in ideas:
            rows = reviewer.rows([paper.id for paper in idea.prior_work])
            closest.append([(Role.CLOSEST, r) for r in rows if not reviewer.library.retracted[r]])
        return self.checker.literature.sources(closest)

    def _ask(
        self, offers: Sequence[Sequence[Source]], number: int, drafts: Sequence[str] = ()
    ) -> list[Written | None]:
        """A new idea for each offer, or a revision of its draft, in round `number`."""
        first_sample = (self.brief.seed << _ROUND_BITS | number) << _ROUND_BITS
        requests = [
            Request(self.brief.goal, first_sample + n, offered, drafts[n] if drafts else None)
            for n, offered in enumerate(offers)
        ]
        question, max_failed = REVISE if drafts else PROPOSE, _ALL if number else NEARLY_ALL
        ideas, notices = ask_for_ideas(self.client, self.llm, question, requests, max_failed)
        self.notices += notices
        return ideas


def _revision(old: Idea, new: Candidate) -> Revision:
    before, after = ([idea.title, *split_sentences(idea.idea)] for idea in (old, new.idea))
    return Revision(
        removed=[sentence for sentence in before if sentence and sentence not in after],
        added=[sentence for sentence in after if sentence and sentence not in before],
        why=new.written.why,
    )
