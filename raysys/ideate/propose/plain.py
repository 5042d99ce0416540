"""Ideas as plain text, from a policy or from the goal alone. They are ranked, but not checked."""

from collections.abc import Sequence
from dataclasses import dataclass

from raysys.ideate.policy.sampler import Group, Sampler
from raysys.ideate.propose.answers import Written
from raysys.ideate.propose.grounded import Brief
from raysys.ideate.propose.questions import NEARLY_ALL, Request, ask_for_ideas, plain_question
from raysys.ideate.propose.ranking import choose, scored, shortlist
from raysys.ideate.propose.results import Proposals
from raysys.ideate.rl.rewards import RewardFunction
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice


@dataclass(frozen=True)
class Candidates:
    ideas: list[str]
    cut_off: list[bool]
    notices: list[Notice]


def from_groups(sampler: Sampler, groups: Sequence[Group]) -> Candidates:
    """The groups are all for one goal."""
    rollouts = [rollout for group in groups for rollout in group.rollouts]
    cut = f"The policy read only the first {sampler.policy.goal_tokens} tokens of the goal."
    return Candidates(
        [rollout.idea for rollout in rollouts],
        [rollout.cut_off for rollout in rollouts],
        [Notice(Kind.CUT, cut)] if sampler.prompt.cuts(groups[0].goal) else [],
    )


def from_llm(client: LlmClient, llm: Llm, instructions: str, brief: Brief) -> Candidates:
    """Answers are journalled, so asking for more pays only for the new ones."""
    requests = [Request(brief.goal, brief.seed << 32 | number) for number in range(brief.samples)]
    question = plain_question(instructions)
    answers, notices = ask_for_ideas(client, llm, question, requests, NEARLY_ALL)
    ideas = [answer.method for answer in answers if answer]
    return Candidates(ideas, [False] * len(ideas), notices)


def best(
    rewards: RewardFunction, source: str, goal: str, given: Candidates, wanted: int, near: float
) -> Proposals:
    """An idea is dropped if its cosine with a better one is `near` or more."""
    cut_off = zip(given.ideas, given.cut_off, strict=True)
    ideas = [Written("", idea, cut_off=is_cut) for idea, is_cut in cut_off]
    pool = scored(rewards, goal, ideas, rewards.forecasts([goal] * len(ideas), given.ideas))
    proposals = shortlist(source, goal, pool, *choose(pool, wanted, near, variety=0))
    proposals.notices = given.notices
    return proposals
