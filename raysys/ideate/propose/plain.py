"""Ideas as plain text, from a policy or from the goal alone: the best that differ are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pydantic import Field

from raysys.config.settings import Settings
from raysys.ideate.policy.sampler import Rollout, Sampler
from raysys.ideate.propose.refusals import is_refusal
from raysys.ideate.propose.results import Idea, score_fields
from raysys.ideate.rl.rewards import RewardFunction
from raysys.llm.client import LlmClient
from raysys.llm.generation.adapter import Adapter
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.stats import Vectors

NEARLY_ALL = 0.99
"""The share of a goal's samples that may fail."""


@dataclass(frozen=True)
class Candidates:
    ideas: list[str]
    cut_off: list[bool]
    notices: list[Notice]


class Proposal(Answer):
    idea: str = Field(json_schema_extra={"maxLength": 2400})


def sampled(
    sampler: Sampler, adapter: Adapter | None, goals: Sequence[str], count: int, seed: int
) -> list[Candidates]:
    groups = sampler.sample(adapter, goals, count, seed)
    return [_candidates(sampler, group.goal, group.rollouts) for group in groups]


def sampled_in_context(
    sampler: Sampler, adapter: Adapter | None, goal: str, contexts: Sequence[str], seed: int
) -> Candidates:
    """One idea for each context."""
    groups = sampler.sample(adapter, [goal] * len(contexts), 1, seed, contexts)
    return _candidates(sampler, goal, [group.rollouts[0] for group in groups])


def _candidates(sampler: Sampler, goal: str, rollouts: Sequence[Rollout]) -> Candidates:
    cut = f"The policy read only the first {sampler.policy.goal_tokens} tokens of the goal."
    return Candidates(
        [rollout.idea for rollout in rollouts],
        [rollout.cut_off for rollout in rollouts],
        [Notice(Kind.CUT, cut)] if sampler.prompt.cuts(goal) else [],
    )


def from_llm(
    client: LlmClient, llm: Llm, settings: Settings, goal: str, count: int, seed: int
) -> Candidates:
    """Answers are journalled, so asking for more pays only for the new ones."""
    goals = [(goal, seed << 32 | n) for n in range(count)]
    answers, notices = ask(client, llm, settings, goals, NEARLY_ALL)
    ideas = [idea for idea in answers if idea is not None]
    return Candidates(ideas, [False] * len(ideas), notices)


def ask(
    client: LlmClient,
    llm: Llm,
    settings: Settings,
    goals: Sequence[tuple[str, int]],
    max_failed: float | None = None,
) -> tuple[list[str | None], list[Notice]]:
    """An idea for each goal and sample number, or None where the call failed."""
    prompt = partial(_prompt, instructions=settings.policy.instructions)
    rows = [{"place": n, "goal": goal, "sample": sample} for n, (goal, sample) in enumerate(goals)]
    question = Question("idea", prompt, Proposal, 700)
    answers = client.ask(llm, question, pa.Table.from_pylist(rows), ["place"], max_failed)
    ideas = answers.table().sort_by("place")["idea"].to_pylist()
    return [idea and idea.strip() for idea in ideas], answers.notices()


def _prompt(row: dict[str, Any], instructions: str) -> Prompt:
    return Prompt(instructions, [("goal", row["goal"])], row["sample"])


def best(
    rewards: RewardFunction, goal: str, candidates: Candidates, wanted: int, near_duplicate: float
) -> tuple[list[Idea], dict[str, int]]:
    """The ideas, best first, and how many were dropped. Those that were cut off come last."""
    written = dict(zip(candidates.ideas, candidates.cut_off, strict=True))
    ideas = [idea for idea in written if idea and not is_refusal(idea)]
    refusals = sum(map(is_refusal, candidates.ideas))
    dropped = {"empty": candidates.ideas.count(""), "refusal": refusals}
    if not ideas:
        return [], {reason: count for reason, count in dropped.items() if count}
    goals = [goal] * len(ideas)
    forecasts = rewards.forecasts(goals, ideas)
    parts = rewards.parts(goals, ideas, forecasts)
    total = rewards.total(parts)
    order = sorted(range(len(ideas)), key=lambda n: (written[ideas[n]], -total[n]))
    kept = distinct(rewards.vectors(ideas), order, near_duplicate)
    dropped["near duplicate"] = len(candidates.ideas) - sum(dropped.values()) - len(kept)
    ranked = [
        Idea(
            idea=ideas[n],
            cut_off=written[ideas[n]],
            **score_fields(n, total, parts, forecasts),
        )
        for n in kept[:wanted]
    ]
    return ranked, {reason: count for reason, count in dropped.items() if count}


def distinct(vectors: Vectors, order: Sequence[int], least: float) -> list[int]:
    kept: list[int] = []
    for place in order:
        if not (vectors[kept] @ vectors[place] >= least).any():
            kept.append(place)
    return kept


def for_sampling(llm: Llm, settings: Settings) -> Llm:
    """A model that writes ideas must not give the same one every time."""
    return llm.model_copy(update={"temperature": llm.temperature or settings.sampling.temperature})
