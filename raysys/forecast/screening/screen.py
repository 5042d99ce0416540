"""The screen that warns of a draft which is stuffed, incoherent or in another language.

It reads words alone. Each limit is a quantile of recent real papers that it has not learnt from.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from raysys.corpus.clean.text import match_key, split_sentences
from raysys.forecast.data.field import History, Papers
from raysys.forecast.data.impact import recency
from raysys.forecast.screening.coherence import WordOrder, grammar_share, languages_of, title_fit
from raysys.forecast.screening.lexicon import Lexicon, hashed, hashed_terms, places, terms_of
from raysys.forecast.screening.stuffing import Evidence, Stuffing
from raysys.forecast.screening.warnings import DraftWarning, WarningKind
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Tensors

_MOST_PAPERS = 8000
_NEWEST, _HALF_LIFE_YEARS = 1000, 3.0
_WARNED = 0.012
"""The share of real papers that each limit is set to warn of."""
_LATER, _LATER_WARNED = 350, 0.02
_LEAST_EVIDENCE = (9.0, 10.0, 2.0)
"""A quantile of a few hundred papers is noisy, so no limit is set below these."""
_TITLE_FIT = (0.25, 0.4)
_FAMILIAR, _UNLIKELY = 0.5, 1e-3
_STRAY, _NAMED = 0.4, 6


@dataclass(frozen=True)
class Screen:
    stuffing: Stuffing
    order: WordOrder
    language: str
    most_evidence: Floats
    """A limit for each of `Evidence.totals`."""
    least_grammar: float
    least_title_fit: float

    @classmethod
    def fit(cls, history: History, predict: Callable[[Papers], Floats]) -> "Screen":
        """Learns from the newest papers of `history`, and from what the forecaster pays them."""
        papers = history.take(slice(-_MOST_PAPERS, None)).without_references()
        scores = predict(papers)
        texts, weight = papers.texts.to_pylist(), recency(papers.days, _HALF_LIFE_YEARS)
        terms, rows = list(map(hashed_terms, texts)), np.arange(len(texts))

        def learn(rows: Indices) -> Lexicon:
            own = [terms[row] for row in rows]
            return Lexicon.learn(own, papers.vectors[rows], scores[rows], weight[rows])

        unseen = rows[-min(_NEWEST, len(rows) // 2) :: 2]
        trial = learn(np.setdiff1d(rows, unseen))
        stuffing = Stuffing.fit(trial, [trial.known(texts[row]) for row in unseen])
        final, order = Stuffing(learn(rows), stuffing.weights), WordOrder.learn(texts)
        language = next(iter(languages_of(" ".join(texts[row][:200] for row in unseen[-20:]))))
        real = titles_and_abstracts(papers.take(unseen))
        # Real papers take up the favourite terms in time, which only a look forward shows.
        later = rows[-min(_LATER, len(rows) // 4) :]
        earlier = Stuffing(learn(rows[: later[0]]), stuffing.weights)
        forward = _passed_by(_LATER_WARNED, earlier, titles_and_abstracts(papers.take(later)))
        most = np.maximum(_passed_by(_WARNED, stuffing, real), forward)
        grammar = _quantile([grammar_share(text) for _, text in real], 0.5)
        fit = _quantile([title_fit(trial, *own) for own in real], _WARNED)
        limits = np.maximum(most, _LEAST_EVIDENCE), grammar / 3, np.clip(fit, *_TITLE_FIT)
        return cls(final, order, language, *limits)

    @classmethod
    def from_tensors(cls, stored: Tensors) -> "Screen":
        lexicon, order = (
            {own.name: stored[own.name] for own in fields(kind)} for kind in (Lexicon, WordOrder)
        )
        stuffing = Stuffing(Lexicon(**lexicon), stored["weights"])
        language, limits = stored["language"].tobytes().decode(), stored["limits"]
        return cls(stuffing, WordOrder(**order), language, limits[2:], *limits[:2])

    def tensors(self) -> Tensors:
        return (vars(self.stuffing.lexicon) | vars(self.order)) | {
            "weights": self.stuffing.weights,
            "language": np.frombuffer(self.language.encode(), np.uint8),
            "limits": np.array([self.least_grammar, self.least_title_fit, *self.most_evidence]),
        }

    def warnings(self, title: str, abstract: str) -> list[DraftWarning]:
        sentences = split_sentences(abstract)
        return [*self._foreign(abstract or title)] or [
            *self._stuffed([title, *sentences]),
            *self._incoherent(title, sentences),
        ]

    def _foreign(self, text: str) -> Iterator[DraftWarning]:
        if self.order.familiarity(text) > _FAMILIAR:
            return
        if (found := languages_of(text))[self.language] < _UNLIKELY:
            said = (
                f'It seems to be in the language "{next(iter(found))}" and the model reads '
                f'"{self.language}", so its score means little: translate it.'
            )
            yield DraftWarning(WarningKind.LANGUAGE, said)

    def _stuffed(self, sentences: Sequence[str]) -> Iterator[DraftWarning]:
        evidence = self.stuffing.evidence(sentences)
        _, in_one, _ = beyond = evidence.totals > self.most_evidence
        if beyond.any():
            worst = sentences[int(evidence.by_sentence.argmax())]
            named = self._most_suspect([worst] if in_one else sentences, evidence)
            said = "It has more of the model's favourite terms than its subject explains"
            yield DraftWarning(WarningKind.STUFFED, f"{said}{': ' * bool(named)}{named}.", worst)

    def _incoherent(self, title: str, sentences: Sequence[str]) -> Iterator[DraftWarning]:
        abstract, kind = " ".join(sentences), WarningKind.INCOHERENT
        if grammar_share(abstract) < self.least_grammar:
            worst = max(sentences, key=len)
            yield DraftWarning(kind, "It reads as a list of keywords, and not as prose.", worst)
        elif self.order.fluency(abstract) < 0:
            worst = min(sentences, key=lambda own: np.nan_to_num(self.order.fluency(own)))
            yield DraftWarning(kind, "Its words are not in the order of prose.", worst)
        elif title_fit(self.stuffing.lexicon, title, abstract) < self.least_title_fit:
            yield DraftWarning(kind, "Its title and its abstract have little in common.", title)

    def _most_suspect(self, sentences: Sequence[str], evidence: Evidence) -> str:
        """A few terms in quotes. A word is not named beside a pair that has it."""
        names = list(dict.fromkeys(term for own in sentences for term in terms_of(own)))
        by_place = dict(zip(evidence.terms, evidence.by_term, strict=True))
        found = zip(names, places(self.stuffing.lexicon.hashes, hashed(names)), strict=True)
        stray = {name: by_place[at] for name, at in found if by_place.get(at, 0) > _STRAY}
        paired = {word for name in stray if " " in name for word in name.split()}
        worst = sorted(stray.keys() - paired, key=lambda name: (-stray[name], name))
        return ", ".join(f'"{name}"' for name in worst[:_NAMED])


def titles_and_abstracts(papers: Papers) -> list[tuple[str, str]]:
    pairs = zip(papers.titles.to_pylist(), papers.texts.to_pylist(), strict=True)
    return [(title, text.removeprefix(title).lstrip(". ")) for title, text in pairs]


def without_repeats(abstract: str) -> str:
    """The abstract with each of its sentences once."""
    sentences, first = split_sentences(abstract), dict[str, str]()
    for sentence in sentences:
        first.setdefault(match_key(sentence), sentence)
    return abstract if len(first) == len(sentences) else " ".join(first.values())


def _passed_by(share: float, stuffing: Stuffing, real: Sequence[tuple[str, str]]) -> Floats:
    """For each total of evidence, the value that this share of the real papers exceed."""
    totals = [stuffing.evidence([title, *split_sentences(text)]).totals for title, text in real]
    return np.asarray(np.quantile(totals, 1 - share, axis=0))


def _quantile(values: Sequence[float], level: float) -> float:
    """NaN, which no draft is beyond, if no paper could be measured."""
    measured = np.asarray(values)[~np.isnan(values)]
    return float(np.quantile(measured, level)) if len(measured) else np.nan
