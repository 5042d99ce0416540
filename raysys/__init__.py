"""Forecast which research ideas are likely to matter. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raysys.errors import UserError

if TYPE_CHECKING:
    from raysys.pipeline.api import RewardModel, Scorer, run_forecast
    from raysys.pipeline.proposing import Ideator
    from raysys.pipeline.reviewing import Reviewer

__all__ = ["Ideator", "Reviewer", "RewardModel", "Scorer", "UserError", "run_forecast"]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """Imports on first use, which keeps `--help` quick."""
    if name in __all__:
        home = {"Ideator": "proposing", "Reviewer": "reviewing"}.get(name, "api")
        return getattr(import_module(f"raysys.pipeline.{home}"), name)
    raise AttributeError(f"module 'raysys' has no attribute '{name}'")
