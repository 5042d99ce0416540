from raysys.forecast.scoring.reasons import Reason, SentenceEffect
from raysys.forecast.scoring.results import Score, ranked
from raysys.forecast.screening.warnings import DraftWarning, WarningKind
from raysys.report.review import marked, review_page
from raysys.review.results import Claim, PriorWork, Review, Reviews, Verdict
from tests.browser import PHONE, broken_words, fits, opened

MARKUP = "</title><img src=x onerror='window.ran = 1'>"
SENTENCES = {"Maps": 0.0, "We draw maps.": 0.2, f"Blockchain {MARKUP}.": -0.05}
STUFFED = DraftWarning(WarningKind.STUFFED, "A sentence is stuffed.", f"Blockchain {MARKUP}.")
FAR = DraftWarning(WarningKind.FAR, "It cannot be scored.")


def paper(url, cited=False):
    known = {"id": "p", "year": 2001, "citations": 7, "similarity": 0.5, "passage": MARKUP}
    return PriorWork(title=f"Old maps {MARKUP}", url=url, cited=cited, **known)


def review(score, **changes):
    papers = [paper("https://doi.org/10.1/a"), paper("javascript:window.ran=1", cited=True)]
    verdict = Verdict(verdict="partly", paper=papers[0], quote=MARKUP)
    fields = {
        "id": score.id,
        "title": "Maps",
        "abstract": f'"We draw maps." Blockchain {MARKUP}.',
        "references": 3,
        "references_found": 1,
        "rank": score.rank,
        "score": score,
        "warnings": score.warnings,
        "reasons": [Reason(part="subject", effect=score.score, detail=MARKUP)]
        if score.rank
        else [],
        "sentences": [SentenceEffect(text=t, effect=e) for t, e in SENTENCES.items()],
        "well_cited": papers[:1],
        "little_cited": [],
        "prior_work": papers,
        "claims": [Claim(text="We draw maps.", prior_work=papers, verdict=verdict)],
    }
    return Review(**fields | changes)


def score(name, value, **more):
    return Score(name, "Maps", value, 80, "maps", [], None, 0.2, 0.6, 0.1, [70, 88], **more)


def reviews(own, trust="The ranking is a `weak` guide."):
    return Reviews(
        field="a.csv", about=MARKUP, searched="9 papers.", trust=trust, reviews=own, notices=[]
    )


def test_the_page_ranks_by_score_links_prior_work_and_fits_a_phone(tmp_path):
    scores = [
        Score("far", "Bread", None, None, None, [], FAR.message, warnings=[FAR], far=True),
        score("stuffed", 0.5, warnings=[STUFFED]),
        score("title", 0.8, basis="short"),
        score("x" * 200, 0.9),
    ]
    file = tmp_path / "review.html"
    file.write_text(review_page(reviews(list(map(review, ranked(scores))))))
    with opened(file, **PHONE) as page:
        order = ["x" * 200, "title", "stuffed", "far"]
        assert page.locator("#drafts .id").all_inner_texts() == order
        assert page.locator(".review .id").all_inner_texts() == order
        assert page.locator(".tie").count() == 1
        assert "Not scored" in page.inner_text("#drafts .unscored")
        assert page.locator("#draft-4 .figures").count() == 0
        assert page.inner_text("#draft-3 .flagged") == STUFFED.sentence
        effects = page.locator("#draft-1 .effect").all_inner_texts()
        assert effects == ["+0.00", "+0.20", "\N{MINUS SIGN}0.05"]
        found = page.locator("#draft-1 .prior-work")
        assert found.locator(".cited").all_inner_texts() == ["Not cited", "Cited"]
        assert found.locator("a").get_attribute("href") == "https://doi.org/10.1/a"
        assert "Partly done" in page.inner_text("#draft-1 .verdict")
        assert MARKUP in page.inner_text("header")
        assert page.inner_text(".trust") == "The ranking is a weak guide."
        assert page.locator("img, script").count() == 0
        assert (fits(page), broken_words(page, "main")) == (True, [])
        page.locator("#drafts a").last.tap()
        assert 0 <= page.locator("#draft-4").bounding_box()["y"] < 50


def test_marking_sentences_loses_none_of_the_text():
    own = review(score("1", 0.1))
    title, abstract = marked(own)
    assert ["".join(span.text for span in part) for part in (title, abstract)] == [
        own.title,
        own.abstract,
    ]
    assert {s.text: s.effect for s in title + abstract if s.effect is not None} == SENTENCES


def test_with_no_forecaster_the_page_has_prior_work_and_no_figures():
    bare = review(score("1", 0)).model_copy(update={"score": None, "reasons": [], "sentences": []})
    page = review_page(reviews([bare, bare], trust=None))
    assert "Has it been done?" in page and "We draw maps." in page
    assert "Percentile" not in page
