"""Reviews as HTML: a page to send to a colleague, and the same view for the served page."""

from dataclasses import dataclass

from markupsafe import Markup

from raysys.forecast.screening.warnings import DraftWarning
from raysys.report.templating import template
from raysys.review.results import Review, Reviews

_SHADES = (0.01, 0.1, 0.3)
"""The sizes of effect at which a sentence's tint deepens. They are the same for every draft."""


@dataclass(frozen=True)
class Span:
    """A stretch of a draft's text."""

    text: str
    effect: float | None = None
    warnings: tuple[DraftWarning, ...] = ()

    @property
    def tint(self) -> str:
        effect = self.effect or 0
        shade = sum(abs(effect) >= least for least in _SHADES)
        return f"{'up' if effect > 0 else 'down'}-{shade}" if shade else "level"


def review_page(reviews: Reviews) -> str:
    """A self-contained page, which runs no script and fetches nothing."""
    return template("review.html").render(reviews=reviews, view=review_view(reviews))


def review_view(reviews: Reviews) -> Markup:
    """The ranking, and then each review, best first."""
    drafts = reviews.best_first()
    return Markup(template("reviews.html").render(reviews=reviews, drafts=drafts, marked=marked))


def marked(review: Review) -> tuple[list[Span], list[Span]]:
    """The whole title and the whole abstract, cut at the sentences that have something to show."""
    sentences = [(sentence.text, sentence.effect) for sentence in review.sentences]
    if not sentences:
        sentences = [(warning.sentence, None) for warning in review.warnings if warning.sentence]

    def spans(text: str) -> list[Span]:
        pieces = []
        while sentences and sentences[0][0] in text:
            sentence, effect = sentences.pop(0)
            before, _, text = text.partition(sentence)
            warnings = tuple(w for w in review.warnings if w.sentence == sentence)
            pieces += [Span(before), Span(sentence, effect, warnings)]
        return [span for span in (*pieces, Span(text)) if span.text]

    return spans(review.title), spans(review.abstract)
