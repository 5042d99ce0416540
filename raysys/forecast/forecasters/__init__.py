"""Every forecaster, behind one interface."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol, cast

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.field import History, Papers
from raysys.forecast.impact import Floats
from raysys.workspace.folder import Tensors

DEFAULT = "kernel"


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

    @property
    def forecaster(self) -> Forecaster:
        return cast(Forecaster, import_module(f"{__name__}.{self.name}"))

    def identity(self, settings: Settings) -> dict[str, Any]:
        """With the data and the seed, all that decides its scores."""
        own = settings.sections("impact", *self.sections)
        return {"method": self.name, "revision": self.revision, **own}


METHODS = {
    method.name: method
    for method in (
        Method("fame", ("fame", "topics"), uses_graph=True, random=True),
        Method("kernel", ("kernel",)),
        Method("ridge", ("baselines",)),
        Method("svr", ("baselines",)),
    )
}


def method_named(name: str) -> Method:
    if name != "default" and name not in METHODS:
        raise UserError(f"There is no forecaster '{name}': choose default, {', '.join(METHODS)}.")
    return METHODS[DEFAULT if name == "default" else name]
