"""What a prompted forecaster is given for one window and seed."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from raysys.config.forecasting import PromptedSettings
from raysys.stats import Floats, Indices

_CHARACTERS_A_WORD = 7


@dataclass(frozen=True)
class WindowInputs:
    """Papers are rows of the corpus, oldest first."""

    training: Indices
    weight: Floats
    """Of the training papers."""
    test: Indices
    seed: int
    prior: Floats | None
    """FAME's scores of the test papers, if they are to be shown."""


def reasoning_field(settings: PromptedSettings) -> tuple[type, Any]:
    longest = _CHARACTERS_A_WORD * settings.reasoning_words
    return str, Field(json_schema_extra={"maxLength": longest})


def answer_tokens(settings: PromptedSettings) -> int:
    return 64 + 3 * settings.reasoning_words
