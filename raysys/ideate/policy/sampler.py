"""Sampling ideas from a policy, by vLLM or transformers. It needs no Ray."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

from raysys.config.alignment import PolicySettings, SamplingSettings
from raysys.errors import UserError
from raysys.ideate.policy.adapters import Adapter

Generated = tuple[list[int], list[float]]
"""Tokens, and their log-probabilities before temperature, top-p and the penalty."""


@dataclass(frozen=True)
class Rollout:
    idea: str
    tokens: list[int]
    log_probs: list[float]
    cut_off: bool


@dataclass(frozen=True)
class Group:
    """Ideas for one goal, from one version of the policy."""

    goal: str
    prompt: list[int]
    rollouts: list[Rollout]
    version: int
    seconds: float
    """Its share of the time spent generating."""


@dataclass(frozen=True)
class SamplerSpec:
    policy: PolicySettings
    sampling: SamplingSettings
    max_tokens: int
    lora_rank: int
    device: str
    memory_share: float = 0.85
    """Of the GPU, for vLLM."""


class RolloutEngine(Protocol):
    def use(self, adapter: Adapter | None) -> None:
        """None is the base model."""
        ...

    def generate(self, prompts: Sequence[list[int]], count: int, seed: int) -> list[Generated]:
        """`count` for each prompt, in order."""
        ...


def engine_name(sampling: SamplingSettings, device: str) -> str:
    installed = find_spec("vllm") is not None
    if sampling.engine == "vllm" and not installed:
        raise UserError("vLLM is not installed: install raysys[gpu], or use --engine transformers.")
    if sampling.engine == "auto":
        return "vllm" if installed and device == "cuda" else "transformers"
    return sampling.engine


class Sampler:
    def __init__(self, setup: SamplerSpec) -> None:
        from raysys.ideate.policy.prompt import PolicyPrompt

        self.policy, self.prompt = setup.policy, PolicyPrompt(setup.policy)
        self.engine = engine_name(setup.sampling, setup.device)
        self._engine: RolloutEngine
        if self.engine == "vllm":
            from raysys.ideate.policy.vllm_engine import VllmEngine

            self._engine = VllmEngine(setup, self.prompt.stops, self.prompt.longest)
        else:
            from raysys.ideate.policy.transformers_engine import TransformersEngine

            self._engine = TransformersEngine(setup, self.prompt.stops)
        self._version: int | None = None

    def sample(
        self, adapter: Adapter | None, goals: Sequence[str], count: int, seed: int
    ) -> list[Group]:
        """Adapters must be of one run, since they are told apart by their version."""
        started, version = time.monotonic(), adapter.version if adapter else None
        if version != self._version:
            self._engine.use(adapter)
            self._version = version
        prompts = list(map(self.prompt.of, goals))
        rollouts = [
            Rollout(
                self.prompt.text(tokens), tokens, log_probs, tokens[-1] not in self.prompt.stops
            )
            for tokens, log_probs in self._engine.generate(prompts, count, seed)
        ]
        seconds = (time.monotonic() - started) / len(goals)
        return [
            Group(goal, prompt, rollouts[n * count : (n + 1) * count], version or 0, seconds)
            for n, (goal, prompt) in enumerate(zip(goals, prompts, strict=True))
        ]
