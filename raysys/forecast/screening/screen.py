"""The screen: it lowers the score of a text that looks altered, and words the reason."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from raysys.forecast.data.field import Mask, Papers
from raysys.forecast.screening.discount import Discount
from raysys.forecast.screening.evidence import Evidence
from raysys.forecast.screening.lexicon import Lexicon
from raysys.forecast.screening.tokens import Text, sentences_of
from raysys.forecast.screening.warnings import DraftWarning, WarningKind
from raysys.stats import Floats
from raysys.workspace.folder import Tensors

_LIKELY, _NAMED = 0.5, 5


@dataclass(frozen=True)
class Screen:
    lexicon: Lexicon
    discount: Discount

    @classmethod
    def within(cls, model: Tensors) -> "Screen | None":
        """The screen among a forecaster's arrays, if it has one."""

        def arrays(kind: Any) -> Tensors:
            return {field.name: model[f"screen.{field.name}"] for field in fields(kind)}

        if "screen.terms" not in model:
            return None
        return cls(Lexicon(**arrays(Lexicon)), Discount(**arrays(Discount)))

    def tensors(self) -> Tensors:
        parts = self.lexicon, self.discount
        return {f"screen.{f.name}": getattr(part, f.name) for part in parts for f in fields(part)}

    def discounts(self, papers: Papers, scores: Floats) -> Floats:
        """What each paper loses of the score that its text earned."""
        return self.discount.amounts(Evidence(self.lexicon, sentences_of(papers)), scores)

    def is_warned(self, papers: Papers) -> Mask:
        chances = self.discount.chances(Evidence(self.lexicon, sentences_of(papers)))
        return np.asarray(sum(chances) >= _LIKELY)

    def warnings(self, papers: Papers) -> list[list[DraftWarning]]:
        """For each paper, the alteration that it more likely has than not, if any."""
        texts = sentences_of(papers)
        stuffed, nonsense, scrambled = self.discount.chances(Evidence(self.lexicon, texts))
        warnings: list[list[DraftWarning]] = [[] for _ in texts]
        for n in np.flatnonzero(stuffed + nonsense + scrambled >= _LIKELY):
            is_scrambled = scrambled[n] > stuffed[n] + nonsense[n]
            warnings[n] = [_incoherent(texts[n]) if is_scrambled else self._stuffed(texts[n])]
        return warnings

    def _stuffed(self, text: Text) -> DraftWarning:
        evidence = Evidence(self.lexicon, [text])
        _, first, last = evidence.paid
        suspect_pay = self.discount.suspicion(evidence) * evidence.pay
        names: list[str] = []
        for n in np.argsort(-suspect_pay, kind="stable"):
            name = evidence.stream.spelling(first[n], last[n])
            if len(names) < _NAMED and not any(name in other or other in name for other in names):
                names.append(name)
        quoted = ", ".join(f'"{name}"' for name in names)
        message = (
            "It has more of the model's favourite terms than its subject explains, so its score "
            "was lowered." + (f" The most out of place are {quoted}." if names else "")
        )
        by_sentence = np.bincount(evidence.stream.sentence[first], suspect_pay, len(text))
        return DraftWarning(WarningKind.STUFFED, message, text[int(by_sentence.argmax())] or None)


def _incoherent(text: Text) -> DraftWarning:
    message = "It does not read as prose, so its score was lowered."
    return DraftWarning(WarningKind.INCOHERENT, message, max(text[1:] or text, key=len))
