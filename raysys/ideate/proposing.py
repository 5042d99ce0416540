"""Ideas for one goal: many are sampled, and the best that differ are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pydantic import Field

from raysys.config.alignment import PolicySettings
from raysys.config.settings import Settings
from raysys.forecast.scoring.results import Neighbour
from raysys.forecast.screening.warnings import DraftWarning
from raysys.ideate.policy.sampler import Sampler, SamplerSpec
from raysys.ideate.rl.rewards import RewardFunction
from raysys.llm.client import LlmClient
from raysys.llm.generation.adapter import Adapter
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.models import best_device
from raysys.runtime.progress import progress
from raysys.runtime.running import dataset_of
from raysys.stats import Vectors


@dataclass(frozen=True)
class Candidates:
    ideas: list[str]
    cut_off: list[bool]
    notices: list[Notice]


class Idea(Record):
    idea: str
    score: float = Field(description="The weighted sum of `scores`.")
    scores: dict[str, float]
    cut_off: bool
    percentile: float | None
    nearest: list[Neighbour]
    warnings: list[DraftWarning]


class Proposal(Answer):
    idea: str = Field(json_schema_extra={"maxLength": 2400})


def from_policy(
    policy: PolicySettings,
    adapter: Adapter | None,
    settings: Settings,
    goal: str,
    count: int,
    reserved: float,
) -> Candidates:
    """In this process, with no Ray."""
    options, device = settings.ideate, best_device()
    rank = adapter.rank if adapter else 0
    with progress(f"Sampling {count} ideas"):
        sampler = Sampler(
            SamplerSpec(policy, settings.sampling, options.max_tokens, rank, device, reserved)
        )
        return sampled(sampler, adapter, [goal], count, options.seed)[0]


def sampled(
    sampler: Sampler, adapter: Adapter | None, goals: Sequence[str], count: int, seed: int
) -> list[Candidates]:
    cut = f"The policy read only the first {sampler.policy.goal_tokens} tokens of the goal."
    return [
        Candidates(
            [rollout.idea for rollout in group.rollouts],
            [rollout.cut_off for rollout in group.rollouts],
            [Notice(Kind.CUT, cut)] if sampler.prompt.cuts(group.goal) else [],
        )
        for group in sampler.sample(adapter, goals, count, seed)
    ]


def from_llm(client: LlmClient, llm: Llm, settings: Settings, goal: str, count: int) -> Candidates:
    """Answers are journalled, so asking for more pays only for the new ones."""
    llm = llm.model_copy(update={"temperature": llm.temperature or settings.sampling.temperature})
    prompt = partial(_prompt, instructions=settings.policy.instructions, seed=settings.ideate.seed)
    rows = dataset_of(pa.table({"number": range(count), "goal": [goal] * count}))
    answers = client.ask(llm, Question("idea", prompt, Proposal, 700), rows, ["number"])
    ideas = [
        idea.strip() for idea in answers.table().sort_by("number")["idea"].drop_null().to_pylist()
    ]
    return Candidates(ideas, [False] * len(ideas), answers.notices())


def _prompt(row: dict[str, Any], instructions: str, seed: int) -> Prompt:
    return Prompt(instructions, [("goal", row["goal"])], seed << 32 | row["number"])


def best(
    rewards: RewardFunction, goal: str, candidates: Candidates, wanted: int, near_duplicate: float
) -> tuple[list[Idea], dict[str, int]]:
    """The ideas, best first, and how many were dropped. Those that were cut off come last."""
    written = dict(zip(candidates.ideas, candidates.cut_off, strict=True))
    ideas = [idea for idea in written if idea]
    dropped = {"empty": candidates.ideas.count("")}
    if not ideas:
        return [], dropped
    goals = [goal] * len(ideas)
    forecasts = rewards.forecasts(goals, ideas)
    parts = rewards.parts(goals, ideas, forecasts)
    total = rewards.total(parts)
    order = sorted(range(len(ideas)), key=lambda n: (written[ideas[n]], -total[n]))
    kept = distinct(rewards.vectors(ideas), order, near_duplicate)
    dropped["near duplicate"] = len(candidates.ideas) - dropped["empty"] - len(kept)
    ranked = [
        Idea(
            idea=ideas[n],
            score=round(float(total[n]), 6),
            scores={name: round(float(values[n]), 6) for name, values in parts.items()},
            cut_off=written[ideas[n]],
            percentile=forecasts[n].percentile if forecasts else None,
            nearest=forecasts[n].nearest if forecasts else [],
            warnings=forecasts[n].warnings if forecasts else [],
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
