"""Learning and testing the figure that counts early citations."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import ndtr

from raysys.corpus.demo import COUNTED_ON
from raysys.corpus.drafts.records import CitationCount
from raysys.forecast.backtest.evaluator import WindowScores
from raysys.forecast.data.field import Calendar, Field, day_number
from raysys.forecast.data.labels import INSIDE, DatedCitations
from raysys.forecast.data.windows import Window
from raysys.forecast.scoring.early.backtest import by_age
from raysys.forecast.scoring.early.figures import EarlyForecaster
from raysys.forecast.scoring.early.learning import early_tensors, learn
from raysys.forecast.scoring.early.peers import Peers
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
TELLING = np.log((TOTALS + 1) / (CALENDAR.counted_on - DAYS)) + 1.5 * NOISE


def field(dated=YEARLY):
    return Field(CALENDAR, None, None, {"citations": TOTALS}, None, None, None, dated)


def windows(text=TELLING, years=range(2019, 2023)):
    each = (Window(np.datetime64(f"{year}-01"), 12) for year in years)
    rows = {window: np.flatnonzero(window.test(CALENDAR)) for window in each}
    return {window: WindowScores(own, TOTALS[own], [text[own]]) for window, own in rows.items()}


def backtest(dated=YEARLY, text=TELLING):
    model = learn(field(dated), dated, windows(text))
    return list(by_age(model.cases, model.combined, model.gained))


def figure(arrays, citations, months, source=YEARLY.source):
    published = (np.datetime64(COUNTED_ON) - int(30.5 * months)).item()
    score, count = Score("a", "A", 0, 50, "", [], None), CitationCount(citations, published, None)
    found = EarlyForecaster(arrays, source, "Old.").add_to([score], [0.0], [count], COUNTED_ON)
    return found.scores[0].early_citations, found.backtest


def test_a_count_is_ranked_among_those_of_its_age_and_between_two_ages():
    days = np.repeat([-365.25, -3 * 365.25], 100)
    counts = np.concatenate([np.arange(100.0), 10 * np.arange(100.0)])
    peers = Peers.of(Calendar(days, days, None, None, 0), [(0, counts)])
    young, between, old = peers.standing(np.full(3, 84.0), np.array([1, 2, 3.0]))
    assert (young, old) == pytest.approx((1.0, -1.34), abs=0.03)
    assert between == pytest.approx((young + old) / 2, abs=0.01)
    assert [peers.covers(age) for age in (0.5, 0.9, 2, 3.5)] == [False, True, True, False]


def test_both_beat_either_and_a_useless_text_is_given_no_say():
    first, _, third = backtest()
    assert min(first.over_text.ci95[0], first.over_citations.ci95[0], third.over_text.ci95[0]) > 0
    assert first.citations < third.citations
    useless = learn(field(), YEARLY, windows(NOISE)).weights
    assert abs(useless[:2].mean()) < 0.1 < 0.5 < useless[2:].mean()


def test_the_figures_of_past_papers_are_spread_as_percentiles_should_be():
    model = learn(field(), YEARLY, windows())
    cases = zip(model.cases.text, model.cases.early, model.cases.age, strict=True)
    percentiles = ndtr([model.forecast(*case) for case in list(cases)[::3]])
    assert np.quantile(percentiles, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.07)


def test_early_citations_are_no_part_of_the_truth():
    """With each year's counts dealt out afresh, early ones still agree with the total."""
    draw, count = np.random.default_rng(0), YEARLY.count.copy()
    for day in np.unique(YEARLY.day):
        count[YEARLY.day == day] = draw.permutation(count[YEARLY.day == day])
    dealt = replace(YEARLY, count=count)
    assert all(abs(own.citations) < 0.15 for own in backtest(dealt))
    arrays = early_tensors(field(dealt), windows(), True, None)
    assert "no better than chance" in figure(arrays, 5, 18)[0].why_not


def test_no_citation_after_a_count_has_a_say_in_its_forecast():
    day = day_number("2021-12-31")
    other = replace(YEARLY, count=np.where(YEARLY.day > day, YEARLY.count[::-1], YEARLY.count))
    one, two = (learn(field(own), own, windows()) for own in (YEARLY, other))
    by_then = one.cases.day <= day
    assert np.array_equal(one.combined[by_then], two.combined[by_then])
    assert not np.array_equal(one.combined[~by_then], two.combined[~by_then])


def test_a_users_count_is_ranked_on_the_databases_scale_and_not_the_corpuss_own():
    thinned = np.random.default_rng(0).binomial(YEARLY.count.astype(int), 0.25)
    inside = replace(YEARLY, source=INSIDE, count=thinned * 1.0)
    arrays = early_tensors(field(inside), windows(), True, None)
    usual = np.median(TOTALS[abs(CALENDAR.counted_on - DAYS - 30.5 * 30) < 90])
    found, tested = figure(arrays, int(usual), 30, INSIDE)
    assert 35 < found.citations_percentile < 65
    assert "cannot be tested on this corpus" in tested.trust
    assert "too few counts at that age" in figure(arrays, 1, 13, INSIDE)[0].why_not


@pytest.mark.parametrize(
    ("dated", "years", "is_live", "horizon", "said"),
    [
        (None, [2020], False, None, "does not say when"),
        (replace(YEARLY, source=INSIDE), [2020], False, None, "too unlike their counts"),
        (YEARLY, [2020], True, 2, "horizon"),
        (replace(YEARLY, until=day_number("2021-03-01")), [2020], True, None, "Too few"),
        (replace(YEARLY, until=day_number("2021-12-31")), [2020], True, None, "second year"),
    ],
)
def test_what_cannot_be_learnt_or_tested_gives_no_figure(dated, years, is_live, horizon, said):
    arrays = early_tensors(field(dated), windows(years=years), is_live, horizon)
    found, tested = figure(arrays, 5, 18)
    assert (found.percentile, found.citations_percentile, tested) == (None, None, None)
    assert said in found.why_not
