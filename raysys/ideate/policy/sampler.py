"""Sampling ideas from a policy, by vLLM or transformers. It needs no Ray."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from raysys.config.alignment import PolicySettings, SamplingSettings
from raysys.llm.generation import open_engine, require_vllm
from raysys.llm.generation.adapter import Adapter
from raysys.llm.generation.engine import EngineSpec, Request, generate
from raysys.workspace.folder import Folder

CONTEXTS = "contexts.parquet"
_DECODING = {"temperature", "top_p", "repetition_penalty"}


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
    reserved: float = 0
    """Bytes of the GPU to leave for the models beside it."""
    context: Folder | None = None
    """The `context` artefact, which has the earlier papers for each goal of the pairs."""


def read_contexts(folder: Folder) -> dict[str, str]:
    """The earlier papers that a policy reads with each goal, from the `context` artefact."""
    table = folder.read_table(CONTEXTS, ["goal", "context"]).to_pydict()
    return dict(zip(table["goal"], table["context"], strict=True))


def engine_name(sampling: SamplingSettings, device: str) -> str:
    if sampling.engine == "vllm":
        require_vllm("--engine transformers")
    if sampling.engine == "auto":
        return "vllm" if device == "cuda" and find_spec("vllm") else "transformers"
    return sampling.engine


class Sampler:
    def __init__(self, spec: SamplerSpec) -> None:
        from raysys.ideate.policy.prompt import PolicyPrompt

        self._spec, self.policy, self.prompt = spec, spec.policy, PolicyPrompt(spec.policy)
        engine = EngineSpec(
            spec.policy.model,
            spec.device,
            "--policy-model",
            self.prompt.longest + spec.max_tokens + 1,
            spec.sampling.batch_size,
            spec.lora_rank,
            reserved=spec.reserved,
            vllm=spec.sampling.vllm,
        )
        self._engine = open_engine(engine_name(spec.sampling, spec.device), engine)
        if self._engine.context < engine.context and "max_model_len" not in engine.vllm:
            raise MemoryError(f"the GPU has room for only {self._engine.context} tokens of an idea")
        self._version: int | None = None
        self._contexts = read_contexts(spec.context) if spec.context else None

    def sample(
        self,
        adapter: Adapter | None,
        goals: Sequence[str],
        count: int,
        seed: int,
        contexts: Sequence[str] = (),
    ) -> list[Group]:
        """Adapters must be of one run, since they are told apart by their version.

        `contexts` has one for each goal. Without it, they come from the spec's artefact, if any.
        """
        started, version = time.monotonic(), adapter.version if adapter else None
        if version != self._version:
            self._engine.use(adapter)
            self._version = version
        contexts = contexts or [self._contexts[goal] if self._contexts else "" for goal in goals]
        prompts = list(map(self.prompt.of, goals, contexts))
        decoding = self._spec.sampling.model_dump(include=_DECODING)
        decoding["stops"] = self.prompt.stops
        seeds = [seed, *random.Random(seed).sample(range(2**31), len(prompts) * count - 1)]
        requests = [
            Request(prompts[place // count], self._spec.max_tokens, seed=drawn, **decoding)
            for place, drawn in enumerate(seeds)
        ]
        rollouts = [
            Rollout(self.prompt.text(done.tokens), done.tokens, done.log_probs, done.cut_off)
            for done in generate(self._engine, requests)
        ]
        seconds = (time.monotonic() - started) / len(goals)
        return [
            Group(goal, prompt, rollouts[n * count : (n + 1) * count], version or 0, seconds)
            for n, (goal, prompt) in enumerate(zip(goals, prompts, strict=True))
        ]
