"""What a generation engine is given and returns, and how much of a GPU it may take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from raysys.llm.generation.adapter import Adapter
from raysys.runtime.memory import PROCESS, USABLE, Footprint, gib, shape_of


@dataclass(frozen=True)
class Request:
    prompt: list[int]
    max_tokens: int
    temperature: float = 0
    top_p: float = 1
    repetition_penalty: float = 1
    stops: Sequence[int] = ()
    schema: dict[str, Any] | None = None
    """A JSON schema. Decoding keeps to it, and ends when it is complete."""
    seed: int | None = None


@dataclass
class Completion:
    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    """Each token's log-probability, before temperature, top-p and the repetition penalty."""
    cut_off: bool = False


@dataclass(frozen=True)
class EngineSpec:
    model: str
    device: str
    flag: str
    """The flag that names the model, for messages."""
    context: int
    """The most tokens of a prompt and its completion. A GPU may have room for fewer."""
    batch_size: int
    lora_rank: int = 0
    adapter_folder: str | None = None
    """A PEFT adapter that every request uses."""
    gpus: int = 1
    reserved: float = 0
    """Bytes of the GPU to leave for other models, which may not have loaded yet."""
    vllm: Mapping[str, Any] = field(default_factory=dict)


class Engine(Protocol):
    context: int

    def use(self, adapter: Adapter | None) -> None:
        """Changes the adapter while no request is unfinished. None is the base model."""
        ...

    def step(self, arrived: Mapping[str, Request]) -> dict[str, Completion]:
        """Takes new requests by name, does some work, and returns those that have finished."""
        ...

    def close(self) -> None:
        """Gives up the model's memory."""
        ...


def generate(engine: Engine, requests: Sequence[Request]) -> list[Completion]:
    finished = engine.step({str(place): request for place, request in enumerate(requests)})
    while len(finished) < len(requests):
        finished |= engine.step({})
    return [finished[str(place)] for place in range(len(requests))]


@dataclass(frozen=True)
class GpuBudget:
    """An engine's part of its GPUs, in bytes over all of them."""

    footprint: Footprint
    total: float
    fixed: float
    """The part for weights and activations."""
    spare: float
    """What is left for the sequences."""

    @classmethod
    def of(cls, spec: EngineSpec, width: int) -> "GpuBudget":
        import torch

        footprint = Footprint(shape_of(spec.model, spec.flag), width)
        free, total = torch.cuda.mem_get_info()
        room = spec.gpus * min(USABLE * total - spec.reserved - PROCESS, USABLE * free)
        fixed = footprint.engine(spec.lora_rank, spec.batch_size)
        return cls(footprint, spec.gpus * total, fixed, room - fixed)

    def shortfall(self, model: str) -> MemoryError:
        needs, has = gib(self.fixed), gib(self.fixed + self.spare)
        return MemoryError(f"{model} needs {needs} and a cache, and the GPU has {has} for it")
