"""The language of a field, and whether a draft is in another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from raysys.forecast.screening.tokens import Stream, commonest, places, tokenise
from raysys.forecast.screening.warnings import DraftWarning, WarningKind
from raysys.stats import Indices
from raysys.workspace.folder import Tensors

_COMMON, _SAMPLED, _OPENING = 1000, 20, 200
_FAMILIAR, _UNLIKELY = 0.5, 1e-3


@dataclass(frozen=True)
class Language:
    code: str
    """In ISO 639."""
    tokens: Indices
    """Sorted hashes of the field's commonest words."""

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Language":
        openings = " ".join(text[:_OPENING] for text in texts[:: len(texts) // _SAMPLED + 1])
        return cls(next(iter(_chances(openings))), commonest(Stream.of([texts]).hashes, _COMMON)[0])

    @classmethod
    def from_tensors(cls, stored: Tensors) -> "Language":
        return cls(stored["language"].tobytes().decode(), stored["tokens"])

    def tensors(self) -> Tensors:
        return {"language": np.frombuffer(self.code.encode(), np.uint8), "tokens": self.tokens}

    def warning(self, text: str) -> DraftWarning | None:
        """A text is foreign if few of its words are the field's, and an identifier is sure."""
        words = Stream.of([[word for word in tokenise(text) if len(word) > 1]]).hashes
        if (places(self.tokens, words) >= 0).sum() > _FAMILIAR * len(words):
            return None
        if (chances := _chances(text))[self.code] >= _UNLIKELY:
            return None
        message = (
            f'It seems to be in the language "{next(iter(chances))}" and the model reads '
            f'"{self.code}", so it cannot be scored: translate it.'
        )
        return DraftWarning(WarningKind.LANGUAGE, message)


def _chances(text: str) -> dict[str, float]:
    """The probability of each language, likeliest first."""
    return dict(_identifier().rank(text.lower()))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
