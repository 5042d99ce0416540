"""Reviews as HTML: a page to send to a colleague, and the same view for the served page."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from raysys.corpus.drafts.records import counted
from raysys.forecast.scoring.results import Score
from raysys.forecast.screening.warnings import DraftWarning
from raysys.report.figures import standing
from raysys.report.templating import template
from raysys.review.results import Changes, CorpusPaper, MissingCitation, Review, Reviews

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
    helpers = marked, what_was_read, forecast_sentence, score_change, changed_lists, by_passage
    named = {helper.__name__: helper for helper in helpers}
    return Markup(template("reviews.html").render(named, reviews=reviews, drafts=drafts))


def what_was_read(review: Review) -> str:
    parts = ["an abstract" if review.abstract else "a title alone"]
    parts += [counted(len(review.body), "paragraph")] if review.body else []
    references = counted(review.references, "reference") if review.references else "no references"
    matched = f", {review.references_found:,} of them among the field's papers"
    origin = f" in {review.origin}" if review.origin else ""
    return f"Read{origin}: {', '.join(parts)} and {references}{matched * bool(review.references)}."


def forecast_sentence(score: Score) -> str:
    shown = standing(score)
    spread = f" (likely {shown.spread})" if shown.spread else ""
    return (
        f"Forecast of citations: percentile {shown.percentile}{spread} among the field's recent "
        "papers. It is a rough guide, and no measure of quality."
    )


def score_change(changes: Changes, score: Score | None) -> str:
    if changes.score_change is None or score is None:
        return "The forecasts cannot be compared, as one version has none."
    if not changes.score_change:
        return "The forecast, which reads only the title, abstract and references, is the same."
    verdicts = {True: "more than its noise", False: "within its noise", None: "of unknown weight"}
    return (
        f"The forecast went from percentile {changes.percentile_before:.0f} to "
        f"{score.percentile:.0f}. That change is {verdicts[changes.beyond_noise]}."
    )


def changed_lists(changes: Changes) -> dict[str, list[str]]:
    """The lists that are not empty, by their headings."""
    papers: dict[str, Sequence[CorpusPaper]] = {
        "Was missing, and is now cited": changes.missing_now_cited,
        "Newly missing": changes.missing_added,
        "No longer suggested": changes.missing_removed,
        "New prior work": changes.prior_work_added,
        "No longer among the prior work": changes.prior_work_removed,
    }
    lists = {"New claims": changes.claims_added, "Claims that are gone": changes.claims_removed}
    lists |= {name: [f"{p.title} ({p.year})" for p in listed] for name, listed in papers.items()}
    return {heading: items for heading, items in lists.items() if items}


def by_passage(review: Review) -> list[list[tuple[int, MissingCitation]]]:
    """The missing citations with their ranks, in a group for each passage. The best is first."""
    groups: dict[str, list[tuple[int, MissingCitation]]] = {}
    for rank, paper in enumerate(review.missing, 1):
        groups.setdefault(paper.passage, []).append((rank, paper))
    return list(groups.values())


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
