"""Every forecaster, behind one interface."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Protocol, cast

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.data.field import History, Papers
from raysys.stats import Floats
from raysys.workspace.folder import Tensors
from raysys.workspace.manifest import digest

DEFAULT, BASELINE = "stack", "recency"
ABLATIONS = ("no-spine", "no-inspiration", "no-vanguard", "full-graph", "random-graph")
MOST_IN_A_SHARD = 100_000
_BYTES_A_PAPER_IN_A_SHARD, _BYTES_A_VECTOR = 11_000, 3200


class Forecaster(Protocol):
    """A module or object with these two functions. A fitted model is nothing but its arrays."""

    def fit(self, history: History, settings: Settings, seed: int) -> Tensors: ...

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        """A score for each paper, higher for more impact, and independent of the other papers."""
        ...


@dataclass(frozen=True)
class Method:
    name: str
    sections: tuple[str, ...]
    """The settings that it reads, beside `impact`."""
    code: str = ""
    """Its `module:object` in this package, unless it is the module of its own name."""
    uses_graph: bool = False
    random: bool = False
    """Whether the seed matters enough for a backtest to try several."""
    revision: int = 1
    prompted: bool = False
    """Whether it asks a language model in place of being fitted. Such a one only backtests."""
    uses_references: bool = False
    """Whether a paper's own reference list, where it has one, bears on its score."""
    has_parts: bool = False
    """Whether its score is split into what the subject earns and what the draft earns within it."""
    holds_vectors: bool = False
    """Whether its fit has all the vectors in memory at once."""

    def memory(self, papers: int) -> int:
        """The bytes that a fit may take, beside the field."""
        for_vectors = papers * _BYTES_A_VECTOR if self.holds_vectors else 0
        return min(papers, MOST_IN_A_SHARD) * _BYTES_A_PAPER_IN_A_SHARD + for_vectors

    @property
    def forecaster(self) -> Forecaster:
        if ablation := self.name.partition("-")[2]:
            return cast(Forecaster, resolve_name(f"{__name__}.fame:Ablated")(ablation))
        return cast(Forecaster, resolve_name(f"{__name__}.{self.code or self.name}"))

    def fingerprint(self, settings: Settings, inputs: Mapping[str, str]) -> str:
        """A digest of all that decides the method's scores, apart from the cutoff and the seed."""
        used = {name: value for name, value in inputs.items() if self.uses_graph or name != "graph"}
        return digest([self.name, self.revision, settings.sections("impact", *self.sections), used])


_FAME = Method("fame", ("fame",), uses_graph=True, random=True, revision=3)
METHODS = {
    method.name: method
    for method in (
        Method("stack", ("kernel", "stack"), revision=3, uses_references=True, has_parts=True),
        Method("kernel", ("kernel",), "kernel:KERNEL", revision=2),
        Method("recency", ("kernel",), "kernel:RECENCY"),
        _FAME,
        *(replace(_FAME, name=f"fame-{name}") for name in ABLATIONS),
        Method("ridge", ("baselines",), "baselines:RIDGE", holds_vectors=True),
        Method("svr", ("baselines",), "baselines:SVR"),
        Method("xgboost", ("boosting",), "baselines:XGBOOST", random=True, holds_vectors=True),
        Method("mlp", ("networks",), "neural:MLP", random=True, holds_vectors=True),
        Method("transformer", ("networks",), "neural:TRANSFORMER", random=True, holds_vectors=True),
        Method(
            "tgcn", ("networks",), "neural:TGCN", uses_graph=True, random=True, holds_vectors=True
        ),
        Method("llm", ("prompted",), random=True, prompted=True),
        Method("llm+fame", ("prompted", "fame"), uses_graph=True, random=True, prompted=True),
        Method("tournament", ("prompted",), prompted=True),
    )
}


def method_named(name: str) -> Method:
    """The method of this name. A prompted method may name its model, as in `llm@judge`."""
    kind, _, llm = name.partition("@")
    if llm and kind in METHODS and METHODS[kind].prompted:
        return replace(METHODS[kind], name=name)
    if name != "default" and name not in METHODS:
        raise UserError(f"There is no forecaster '{name}': choose default, {', '.join(METHODS)}.")
    return METHODS[DEFAULT if name == "default" else name]
