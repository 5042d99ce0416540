"""A warning about a draft, and its kinds."""

from dataclasses import dataclass
from enum import StrEnum


class WarningKind(StrEnum):
    STUFFED = "stuffed"
    INCOHERENT = "incoherent"
    FAR = "far"
    LANGUAGE = "language"
    IN_CORPUS = "in_corpus"


@dataclass(frozen=True)
class DraftWarning:
    kind: WarningKind
    message: str
    sentence: str | None = None
    """The sentence of the draft, or its title, that the warning is about."""
