"""Learning and testing the figure that counts early citations."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from raysys.corpus.demo import COUNTED_ON
from raysys.corpus.drafts.records import CitationCount, Draft
from raysys.forecast.backtest.evaluator import WindowScores
from raysys.forecast.data.field import Calendar, Field, day_number
from raysys.forecast.data.labels import INSIDE, DatedCitations
from raysys.forecast.data.windows import Window
from raysys.forecast.scoring.early.figures import EarlyForecaster
from raysys.forecast.scoring.early.learning import Peers, early_tensors, read_early
from raysys.forecast.scoring.results import Score
from tests.planted_citations import cited_papers

PAPERS = cited_papers(1200)
DAYS = np.array([day_number(paper["published"]) for paper in PAPERS])
TOTALS = np.array([paper["citations"] for paper in PAPERS], float)
EVERY = np.ones(len(DAYS), bool)
CALENDAR = Calendar(DAYS, DAYS, ~EVERY, EVERY, day_number(COUNTED_ON))
YEARLY = DatedCitations.yearly(
    pa.array([paper["citations_by_year"] for paper in PAPERS]), CALENDAR.counted_on
)
NOISE = np.random.default_rng(1).normal(size=len(DAYS))
TELLING = np.log((TOTALS + 1) / (CALENDAR.counted_on - DAYS)) + 0.7 * NOISE


def field(dated=YEARLY):
    return Field(CALENDAR, None, None, {"citations": TOTALS}, None, None, None, dated)


def windows(text=TELLING, years=range(2019, 2023)):
    each = (Window(np.datetime64(f"{year}-01"), 12) for year in years)
    rows = {window: np.flatnonzero(window.test(CALENDAR)) for window in each}
    return {window: WindowScores(own, TOTALS[own], [text[own]]) for window, own in rows.items()}


def stored(dated=YEARLY, text=TELLING):
    return early_tensors(field(dated), windows(text), True, None)


def figure(arrays, citations=1, percentile=50):
    """Of a paper that is eight months old."""
    count = CitationCount(citations, COUNTED_ON - timedelta(245), None)
    draft = Draft("a", "A", "An abstract.", None, None, count=count)
    score = Score(
        id="a", title="A", score=0, percentile=percentile, topic="", nearest=[], note=None
    )
    result = EarlyForecaster(arrays, YEARLY.source).add_to([score], [draft], COUNTED_ON)
    return result.scores[0].early_citations, result.backtest


def test_a_count_is_ranked_among_those_of_its_age_and_between_two_ages():
    days = np.repeat([-0.5 * 365.25, -365.25], 100)
    counts = np.concatenate([np.arange(100.0), 10 * np.arange(100.0)])
    peers = Peers.of(Calendar(days, days, None, None, 0), [(0, counts)])
    young, between, old = peers.normal_ranks(np.full(3, 84.0), np.array([0.5, 0.75, 1]))
    assert (young, old) == pytest.approx((1.0, -1.34), abs=0.03)
    assert between == pytest.approx((young + old) / 2, abs=0.01)
    assert [peers.covers(age) for age in (0.2, 0.3, 0.8, 1.4)] == [False, True, True, False]


def test_the_figure_rises_with_the_text_and_with_the_count():
    arrays = stored()
    (usual, backtest), *better = figure(arrays), figure(arrays, 9), figure(arrays, percentile=90)
    assert usual.percentile < min(early.percentile for early, _ in better)
    assert backtest.combined > max(backtest.text, backtest.citations)


def test_there_is_no_figure_where_the_text_adds_nothing():
    early, backtest = figure(stored(text=NOISE))
    assert (early.percentile, backtest) == (None, None)
    assert "did not clearly beat" in early.why_not


def test_early_citations_are_no_part_of_the_truth():
    """With each year's counts dealt out afresh, early ones still agree with the total."""
    draw, count = np.random.default_rng(0), YEARLY.count.copy()
    for day in np.unique(YEARLY.day):
        count[YEARLY.day == day] = draw.permutation(count[YEARLY.day == day])
    cases, _ = read_early(stored(replace(YEARLY, count=count)))
    assert abs(cases.backtest().citations) < 0.15


def test_no_citation_after_a_count_has_a_say_in_its_standing():
    day = day_number("2021-12-31")
    other = replace(YEARLY, count=np.where(YEARLY.day > day, YEARLY.count[::-1], YEARLY.count))
    one, two = (read_early(stored(dated))[0] for dated in (YEARLY, other))
    by_then = one.day <= day
    assert np.array_equal(one.early[by_then], two.early[by_then])
    assert not np.array_equal(one.early[~by_then], two.early[~by_then])


@pytest.mark.parametrize(
    ("dated", "is_live", "horizon"),
    [
        (None, False, None),
        (replace(YEARLY, source=INSIDE), True, None),
        (YEARLY, False, None),
        (YEARLY, True, 2),
        (replace(YEARLY, until=day_number("2020-03-01")), True, None),
    ],
)
def test_what_cannot_be_tested_gives_no_figure(dated, is_live, horizon):
    early, backtest = figure(early_tensors(field(dated), windows(), is_live, horizon))
    assert (early.percentile, early.citations_percentile, backtest) == (None, None, None)
    assert "only where it can be tested" in early.why_not
