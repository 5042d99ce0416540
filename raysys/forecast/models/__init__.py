"""Every forecaster, behind one interface."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Protocol, cast

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.data.field import History, Papers
from raysys.stats import Floats
from raysys.workspace.folder import Tensors
from raysys.workspace.manifest import digest

DEFAULT = "stack"
ABLATIONS = ("no-spine", "no-inspiration", "no-vanguard", "full-graph", "random-graph")


class Forecaster(Protocol):
    """A module with these two functions. A fitted model is its arrays and nothing else."""

    def fit(self, history: History, settings: Settings, seed: int) -> Tensors: ...

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        """Higher is more impact. A paper's score does not depend on the others in the call."""
        ...


@dataclass(frozen=True)
class Method:
    name: str
    sections: tuple[str, ...]
    """The settings that it reads, beside `impact`."""
    uses_graph: bool = False
    random: bool = False
    """Whether the seed matters enough for a backtest to try several."""
    revision: int = 1
    prompted: bool = False
    """Whether it asks a language model in place of being fitted. Such a one only backtests."""
    uses_references: bool = False
    """Whether a paper's own reference list, where it has one, bears on its score."""

    @property
    def forecaster(self) -> Forecaster:
        module, _, ablation = self.name.partition("-")
        if ablation:
            return cast(Forecaster, import_module(f"{__name__}.ablations").Ablated(ablation))
        return cast(Forecaster, import_module(f"{__name__}.{module}"))

    def fingerprint(self, settings: Settings, inputs: Mapping[str, str]) -> str:
        """With the cutoff and the seed, all that decides its scores."""
        used = {name: value for name, value in inputs.items() if self.uses_graph or name != "graph"}
        return digest([self.name, self.revision, settings.sections("impact", *self.sections), used])


_FAME = Method("fame", ("fame",), uses_graph=True, random=True, revision=2)
METHODS = {
    method.name: method
    for method in (
        Method("stack", ("kernel", "stack"), uses_references=True),
        Method("kernel", ("kernel",), revision=2),
        _FAME,
        *(replace(_FAME, name=f"fame-{name}") for name in ABLATIONS),
        Method("ridge", ("baselines",)),
        Method("svr", ("baselines",)),
        Method("xgboost", ("boosting",), random=True),
        Method("mlp", ("networks",), random=True),
        Method("transformer", ("networks",), random=True),
        Method("tgcn", ("networks",), uses_graph=True, random=True),
        Method("llm", ("prompted",), random=True, prompted=True),
        Method("llm+fame", ("prompted", "fame"), uses_graph=True, random=True, prompted=True),
        Method("tournament", ("prompted",), prompted=True),
    )
}


def method_named(name: str) -> Method:
    """A prompted one may name its model, as in `llm@judge`."""
    kind, _, llm = name.partition("@")
    if llm and kind in METHODS and METHODS[kind].prompted:
        return replace(METHODS[kind], name=name)
    if name != "default" and name not in METHODS:
        raise UserError(f"There is no forecaster '{name}': choose default, {', '.join(METHODS)}.")
    return METHODS[DEFAULT if name == "default" else name]
