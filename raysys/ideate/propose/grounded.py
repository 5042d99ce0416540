"""Ideas from a language model that reads the literature: proposed, checked, revised and chosen."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from raysys.config.alignment import IdeateSettings
from raysys.corpus.clean.text import paper_text, split_sentences
from raysys.corpus.drafts import Draft
from raysys.forecast.library.search import best
from raysys.ideate.propose.checking import Checked, Checker, set_aside
from raysys.ideate.propose.choosing import choose
from raysys.ideate.propose.citations import Written, read_answer
from raysys.ideate.propose.literature import Literature, Role, Source, handfuls
from raysys.ideate.propose.plain import NEARLY_ALL
from raysys.ideate.propose.questions import PROPOSE, REVISE, as_row
from raysys.ideate.propose.results import Flaw, Proposals, Revision
from raysys.ideate.rl.rewards import RewardFunction
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.prompts import Question
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.review.results import Claim
from raysys.review.reviewer import Reviewer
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


class Proposer:
    """Holds what is slow to load, so that a server answers many goals with one."""

    def __init__(
        self, reviewer: Reviewer, rewards: RewardFunction, options: IdeateSettings
    ) -> None:
        self.reviewer, self.rewards, self.options = reviewer, rewards, options
        self.literature = Literature(reviewer.library)
        self.checker = Checker(reviewer, self.literature, rewards)

    def propose(
        self, brief: Brief, client: LlmClient, llm: Llm, report: Callable[[str], None]
    ) -> Proposals:
        """`report` is told of each step as it starts."""
        return _Search(self, brief, client, llm, report).run()

    def offers(self, brief: Brief) -> list[list[Source]]:
        """The sources of each sample. Own work takes turns, from the closest to the goal."""
        own, query = list(brief.own_work), brief.draft.text if brief.draft else brief.goal
        if len(own) > 1:
            vectors = self.rewards.vectors([query, *(source.shown for source in own)])
            own = [own[n] for n in best(vectors[1:] @ vectors[0], _OWN_POOL)]
        starts = [[source] for source in own] or [[]]
        series = []
        for number, start in enumerate(starts[: brief.samples]):
            text = " ".join([query, *(source.shown for source in start)])
            try:
                vector = self.reviewer.vector(text)
            except DryRun:  # it would come from a server, and words alone are enough for a price
                vector = None
            pools = self.literature.pools(text, vector)
            series.append(handfuls(pools, self.options.papers, [brief.seed, number]))
        turns = [number % len(series) for number in range(brief.samples)]
        papers = self.literature.sources([next(series[turn]) for turn in turns])
        return [[*starts[turn], *found] for found, turn in zip(papers, turns, strict=True)]


class _Search:
    """The work on one brief."""

    def __init__(
        self,
        proposer: Proposer,
        brief: Brief,
        client: LlmClient,
        llm: Llm,
        report: Callable[[str], None],
    ) -> None:
        self._with, self._brief, self._options = proposer, brief, proposer.options
        self._client, self._llm, self._report = client, llm, report
        self._notices: list[Notice] = []

    def run(self) -> Proposals:
        brief, options, original = self._brief, self._options, None
        self._report("Reading the literature")
        offers = self._with.offers(brief)
        if draft := brief.draft:
            [original] = self._check([Written(draft.title, draft.abstract)])
            self._report(f"Writing and checking {brief.samples} revisions")
            revised = self._revise([original] * brief.samples, offers, 0)
            pool = [own for own in revised if own]
        else:
            self._report(f"Writing and checking {brief.samples} ideas")
            pool = self._check([own for own in self._ask(PROPOSE, offers, 0) if own])
        for number in range(1 + bool(draft), options.rounds + 1):
            self._report(f"Revising the best, in round {number} of {options.rounds}")
            pool = self._after_a_round(pool, number)
        if options.verdicts:
            self._report("Asking whether they have been done")
            pool = self._after_verdicts(pool)
        chosen, repeats = choose(pool, brief.wanted, options)
        flaws = [own.flaw for own in pool if own.flaw]
        dropped = Counter(flaw.kind.value for flaw in flaws) + Counter({"near duplicate": repeats})
        if not original and dropped[Flaw.DONE] > len(pool) / 2:
            self._notices.append(Notice(Kind.TRUST, _MOSTLY_COPIES))
        if original and all(own.idea.score <= original.idea.score for own in chosen):
            self._notices.append(Notice(Kind.TRUST, "No revision scores above the draft."))
        return Proposals(
            source=self._llm.model,
            goal=brief.goal,
            ideas=[own.idea for own in chosen],
            sampled=len(pool),
            dropped=dict(dropped),
            set_aside=flaws,
            searched=self._with.reviewer.skimmed,
            original=original.idea if original else None,
            notices=list(dict.fromkeys(self._notices)),
        )

    def _after_a_round(self, pool: list[Checked], number: int) -> list[Checked]:
        """A revision takes its idea's place only if it is sound and ranks higher."""
        chosen = choose(pool, self._brief.wanted, self._options)[0]
        revised = self._revise(chosen, [own.written.builds_on for own in chosen], number)
        better = {
            id(old): new
            for old, new in zip(chosen, revised, strict=True)
            if new and not new.flaw and new.order < old.order
        }
        return [better.get(id(own), own) for own in pool]

    def _after_verdicts(self, pool: list[Checked]) -> list[Checked]:
        """Goes on until each idea that would be shown has been asked about."""
        asked: set[int] = set()
        while unasked := [
            own
            for own in choose(pool, self._brief.wanted, self._options)[0]
            if id(own) not in asked
        ]:
            asked |= set(map(id, unasked))
            ideas, done = [own.idea for own in unasked], {}
            claims = [Claim(text=i.idea, prior_work=i.prior_work, verdict=None) for i in ideas]
            questions = [(i.title, c, c.prior_work) for i, c in zip(ideas, claims, strict=True)]
            self._notices += judge_claims(
                questions, self._with.reviewer, self._client, self._llm, _ALL
            )
            for own, claim in zip(unasked, claims, strict=True):
                own.idea.verdict = verdict = claim.verdict
                if verdict and verdict.paper and verdict.verdict == "done":
                    paper = verdict.paper
                    said = f'The model found it in "{paper.title}" ({paper.year}): {verdict.quote}'
                    done[id(own)] = replace(own, flaw=set_aside(own.idea, Flaw.DONE, said, paper))
            pool = [done.get(id(own), own) for own in pool]
        return pool

    def _revise(
        self, ideas: Sequence[Checked], others: Sequence[Sequence[Source]], number: int
    ) -> list[Checked | None]:
        """Each idea is shown its prior work and `others`. None if it failed or did not change."""
        reviewer, literature = self._with.reviewer, self._with.literature
        ids = [[paper.id for paper in own.idea.prior_work] for own in ideas]
        rows = [[r for r in reviewer.rows(own) if not reviewer.library.retracted[r]] for own in ids]
        closest = literature.sources([[(Role.CLOSEST, row) for row in own] for own in rows])
        offers = [
            list({source.id: source for source in (*more, *prior)}.values())
            for prior, more in zip(closest, others, strict=True)
        ]
        drafts = [paper_text(own.written.title, own.written.method) for own in ideas]
        answers = self._ask(REVISE, offers, number, drafts)
        changed = {
            place: new
            for place, (old, new) in enumerate(zip(ideas, answers, strict=True))
            if new and new.method != old.written.method
        }
        checked = dict(zip(changed, self._check(list(changed.values())), strict=True))
        for place, new in checked.items():
            new.idea.revisions = [*ideas[place].idea.revisions, _revision(ideas[place], new)]
        return [checked.get(place) for place in range(len(ideas))]

    def _ask(
        self,
        question: Question,
        offers: Sequence[Sequence[Source]],
        number: int,
        drafts: Sequence[str] = (),
    ) -> list[Written | None]:
        goal, first = self._brief.goal, (self._brief.seed << _ROUND_BITS | number) << _ROUND_BITS
        rows = [
            as_row(goal, offered, first + place, drafts[place] if drafts else "")
            for place, offered in enumerate(offers)
        ]
        max_failed = _ALL if number else NEARLY_ALL
        written, notices = ask_for_ideas(
            self._client, self._llm, question, rows, offers, max_failed
        )
        self._notices += notices
        return written

    def _check(self, written: Sequence[Written]) -> list[Checked]:
        return self._with.checker.check(self._brief.goal, written)


def ask_for_ideas(
    client: LlmClient,
    llm: Llm,
    question: Question,
    rows: Sequence[dict[str, Any]],
    offers: Sequence[Sequence[Source]],
    max_failed: float | None = None,
) -> tuple[list[Written | None], list[Notice]]:
    """An idea for each row, or None where its call failed. It starts no Ray."""
    if not rows:
        return [], []
    table = pa.Table.from_pylist([row | {"place": place} for place, row in enumerate(rows)])
    answers = client.ask(llm, question, table, ["place"], max_failed)
    given = zip(answers.table().sort_by("place").to_pylist(), rows, offers, strict=True)
    return [
        None if answer["failure"] else read_answer(answer, offered, f"{row['goal']} {row['draft']}")
        for answer, row, offered in given
    ], answers.notices()


def _revision(old: Checked, new: Checked) -> Revision:
    before, after = ([c.idea.title, *split_sentences(c.idea.idea)] for c in (old, new))
    return Revision(
        removed=[own for own in before if own and own not in after],
        added=[own for own in after if own and own not in before],
        why=new.written.why,
    )
