"""The screen that a draft passes before it is scored: what to warn of, and what to leave out.

It reads words alone. Each limit is a quantile of recent real papers that it has not learnt from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from raysys.corpus.clean.text import match_key, split_sentences
from raysys.forecast.data.field import Papers
from raysys.forecast.data.impact import recency
from raysys.forecast.scoring.results import DraftWarning, WarningKind
from raysys.forecast.screening.coherence import WordOrder, grammar_share, language_of, title_fit
from raysys.forecast.screening.lexicon import Lexicon, Term, hashed, hashed_terms, places, terms_of
from raysys.forecast.screening.stuffing import Evidence, Stuffing
from raysys.stats import Floats
from raysys.workspace.folder import Tensors

MOST_PAPERS = 8000
"""It learns from this many of the newest papers."""

_NEWEST, _HALF_LIFE_YEARS = 1000, 3.0
_WARNED, _TRIMMED, _LOOSE = 0.008, 0.1, 0.2
_LEAST_EVIDENCE = 6.0
_STRAY = 0.4
_FAMILIAR = 0.5
_NAMED = 6


@dataclass(frozen=True)
class Reading:
    """A draft as it is scored."""

    sentences: list[str]
    """What is kept of each sentence of the abstract, which may be nothing."""
    abstract: str
    warnings: list[DraftWarning] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Limits:
    stuffed: float
    stuffed_sentence: float
    stray_terms: float
    """With this much evidence of stuffing, the terms behind it are left out."""
    loose_tie: float
    loose_pay: float
    """Loosely tied sentences are left out if together they are paid this much."""
    grammar: float
    title_fit: float


@dataclass(frozen=True)
class Screen:
    stuffing: Stuffing
    order: WordOrder
    limits: Limits
    language: str
    """The field's, or empty if that is unclear."""

    @classmethod
    def fit(cls, papers: Papers, scores: Floats) -> "Screen":
        """`papers` are oldest first, and `scores` are the forecaster's."""
        texts, weight = papers.texts.to_pylist(), recency(papers.days, _HALF_LIFE_YEARS)
        terms, rows = list(map(hashed_terms, texts)), np.arange(len(texts))

        def learn(rows: Any) -> Lexicon:
            own = [terms[row] for row in rows]
            return Lexicon.learn(own, papers.vectors[rows], scores[rows], weight[rows])

        unseen = rows[-min(_NEWEST, len(rows) // 2) :: 2]
        trial = learn(np.setdiff1d(rows, unseen))
        stuffing = Stuffing.fit(trial, [trial.known(texts[row]) for row in unseen])
        limits = _limits(stuffing, titles_and_abstracts(papers.take(unseen)))
        language = language_of(" ".join(texts[row][:200] for row in unseen[-20:])) or ""
        return cls(Stuffing(learn(rows), stuffing.weights), WordOrder.learn(texts), limits, language)

    @classmethod
    def from_tensors(cls, stored: Tensors) -> "Screen":
        lexicon, order = (
            {own.name: stored[own.name] for own in fields(kind)} for kind in (Lexicon, WordOrder)
        )
        return cls(
            Stuffing(Lexicon(**lexicon), stored["weights"]),
            WordOrder(**order),
            Limits(*stored["limits"]),
            stored["language"].tobytes().decode().strip(),
        )

    def tensors(self) -> Tensors:
        return (vars(self.stuffing.lexicon) | vars(self.order)) | {
            "weights": self.stuffing.weights,
            "limits": np.array(list(vars(self.limits).values())),
            "language": np.frombuffer(f"{self.language} ".encode(), np.uint8),
        }

    def read(self, title: str, abstract: str) -> Reading:
        whole = split_sentences(abstract)
        if foreign := self._foreign(abstract or title):
            return Reading(whole, abstract, [foreign])
        kept, remarks = _without_repeats(whole), []
        if kept != whole:
            remarks.append("Sentences that it repeats were read once.")
        evidence = self.stuffing.evidence([self.stuffing.lexicon.known(s) for s in (title, *kept)])
        warnings = [*self._stuffed([title, *kept], evidence), *self._incoherent(title, kept)]
        loose = _loose(evidence, self.limits.loose_tie)
        if evidence.pay[1:][loose].sum() > self.limits.loose_pay and 2 * loose.sum() < len(kept):
            loose &= evidence.pay[1:] > self.limits.loose_pay / 4
            quoted = " ".join(f'"{s}"' for s, out in zip(kept, loose, strict=True) if out)
            kept = ["" if out else s for s, out in zip(kept, loose, strict=True)]
            remarks += [f"Left out as beside its subject: {quoted}"] * bool(quoted)
        if evidence.by_term.sum() > self.limits.stray_terms and len(kept) > 1:
            stray = [self._stray(sentence, evidence) for sentence in kept]
            kept = list(map(_without, kept, stray))
            named = _named([term for own in stray for term in own])
            remarks += [f"Left out as fashionable terms with little support: {named}."] * bool(named)
        trimmed = abstract if kept == whole else " ".join(filter(None, kept))
        return Reading(kept, trimmed, warnings, remarks)

    def _foreign(self, text: str) -> DraftWarning | None:
        if not self.language or self.order.familiarity(text) > _FAMILIAR:
            return None
        if (found := language_of(text)) in (None, self.language):
            return None
        said = (
            f'It seems to be in the language "{found}" and the model reads "{self.language}", so '
            "its score means little: translate it."
        )
        return DraftWarning(WarningKind.LANGUAGE, said)

    def _stuffed(self, sentences: Sequence[str], evidence: Evidence) -> Iterator[DraftWarning]:
        worst = sentences[int(evidence.by_sentence.argmax())]
        if evidence.by_term.sum() > self.limits.stuffed:
            named = _named([term for own in sentences for term in self._stray(own, evidence)])
        elif evidence.by_sentence.max() > self.limits.stuffed_sentence:
            named = _named(self._stray(worst, evidence))
        else:
            return
        said = "It has more of the model's favourite terms than its subject explains"
        yield DraftWarning(WarningKind.STUFFED, f"{said}: {named}." if named else f"{said}.", worst)

    def _incoherent(self, title: str, sentences: Sequence[str]) -> Iterator[DraftWarning]:
        abstract, kind = " ".join(filter(None, sentences)), WarningKind.INCOHERENT
        if grammar_share(abstract) < self.limits.grammar:
            worst = max(sentences, key=len)
            yield DraftWarning(kind, "It reads as a list of keywords, and not as prose.", worst)
        elif self.order.fluency(abstract) < 0:
            worst = sentences[np.nan_to_num(list(map(self.order.fluency, sentences))).argmin()]
            yield DraftWarning(kind, "Its words are not in the order of prose.", worst)
        elif title_fit(self.stuffing.lexicon, title, abstract) < self.limits.title_fit:
            yield DraftWarning(kind, "Its title and its abstract have little in common.", title)

    def _stray(self, sentence: str, evidence: Evidence) -> list[Term]:
        terms, suspect = terms_of(sentence), evidence.terms[evidence.by_term > _STRAY]
        found = places(self.stuffing.lexicon.hashes, hashed(term.name for term in terms))
        return [term for term, stray in zip(terms, np.isin(found, suspect), strict=True) if stray]


def titles_and_abstracts(papers: Papers) -> list[tuple[str, str]]:
    pairs = zip(papers.titles.to_pylist(), papers.texts.to_pylist(), strict=True)
    return [(title, text.removeprefix(title).lstrip(". ")) for title, text in pairs]


def _limits(stuffing: Stuffing, real: Sequence[tuple[str, str]]) -> Limits:
    known = stuffing.lexicon.known
    found = [stuffing.evidence([known(s) for s in (t, *split_sentences(a))]) for t, a in real]
    whole, worst = [e.by_term.sum() for e in found], [e.by_sentence.max() for e in found]
    tie = _quantile(np.concatenate([e.tie[1:] for e in found]), _LOOSE)
    return Limits(
        stuffed=max(_quantile(whole, 1 - _WARNED), _LEAST_EVIDENCE),
        stuffed_sentence=max(_quantile(worst, 1 - _WARNED), _LEAST_EVIDENCE),
        stray_terms=max(_quantile(whole, 1 - _TRIMMED), _LEAST_EVIDENCE / 2),
        loose_tie=tie,
        loose_pay=_quantile([e.pay[1:][_loose(e, tie)].sum() for e in found], 1 - _TRIMMED),
        grammar=_quantile([grammar_share(abstract) for _, abstract in real], 0.5) / 3,
        title_fit=_quantile([title_fit(stuffing.lexicon, *own) for own in real], _WARNED),
    )


def _quantile(values: Any, level: float) -> float:
    """NaN, which no draft is beyond, if no paper could be measured."""
    measured = np.asarray(values)[~np.isnan(values)]
    return float(np.quantile(measured, level)) if len(measured) else np.nan


def _loose(evidence: Evidence, limit: float) -> Any:
    return evidence.tie[1:] < limit


def _without_repeats(sentences: Sequence[str]) -> list[str]:
    first: dict[str, int] = {}
    return [s if first.setdefault(match_key(s), n) == n else "" for n, s in enumerate(sentences)]


def _without(sentence: str, terms: Sequence[Term]) -> str:
    cut = {place for term in terms for place in range(term.start, term.end)}
    rest = "".join(letter for place, letter in enumerate(sentence) if place not in cut)
    return " ".join(rest.split()) if cut else sentence


def _named(terms: Sequence[Term]) -> str:
    """The first few, without the words that are also in a pair."""
    names = list(dict.fromkeys(term.name for term in terms))
    paired = {word for name in names if " " in name for word in name.split()}
    return ", ".join([f'"{name}"' for name in names if name not in paired][:_NAMED])
