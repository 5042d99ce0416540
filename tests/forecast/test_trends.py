"""Topics, their growth and its backtest, on fields whose trends are planted."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from raysys.forecast.data.field import Calendar, day_number
from raysys.forecast.measurements import Difference
from raysys.forecast.trends.backtest import Trial, backtest, score_emerging, trust_sentence
from raysys.forecast.trends.growth import Counts, Periods
from raysys.forecast.trends.keywords import keywords
from raysys.forecast.trends.phrases import PhraseReader
from raysys.forecast.trends.results import CallScore, TrendBacktest
from raysys.forecast.trends.topics import NO_TOPIC, Timeline, find_topics
from raysys.stats import unit
from tests.planted_trends import SUBJECTS, trending_papers


def timeline(papers):
    titles = pa.array([paper["title"] for paper in papers])
    texts = pa.array([f"{paper['title']}. {paper['abstract']}" for paper in papers])
    vectors = np.array([paper["embedding"] for paper in papers], np.float32)
    periods = periods_of([paper["published"] for paper in papers])
    return Timeline(PhraseReader(titles, texts), vectors, periods.number, np.arange(len(papers)))


def periods_of(dates, year_only=False):
    days, every = np.array(list(map(day_number, dates))), np.ones(len(dates), bool)
    return Periods.of(Calendar(days, days, every & year_only, every, 0))


def phrases(titles, abstract=""):
    reader = PhraseReader(pa.array(titles), pa.array([f"{t}. {abstract}" for t in titles]))
    return reader.phrases(np.arange(len(titles))).names


def test_a_phrase_is_named_as_titles_write_it_and_crosses_no_stop_word():
    titles = ["Graph Layouts of GPU Clusters"] * 3 + ["GRAPH LAYOUT: GPU CLUSTERS"] * 2
    assert phrases(titles) == ["GPU clusters", "graph layouts"]


def test_an_abstract_counts_for_a_phrase_only_if_it_repeats_it():
    titles = ["Sonar", "Sonar", "One", "Two", "Three"]
    assert phrases(titles, "It has sonar.") == []
    assert phrases(titles, "It has sonar, and the sonar works.") == ["sonar"]


def test_planted_topics_are_found_by_name_and_a_stray_paper_joins_none():
    papers = timeline(planted := trending_papers())
    every = np.arange(len(planted))
    topics = find_topics(papers, every, None)
    assert sorted(topics.names) == sorted(SUBJECTS)
    assigned = topics.assign(papers.vectors, every)[0][0]
    assert all(topics.names[n] in own["title"] for n, own in zip(assigned, planted, strict=True))
    stray = topics.origin + np.linalg.svd(topics.centres)[2][-1:]
    assert topics.assign(stray, np.array([0]))[0].tolist() == [[NO_TOPIC]] * 2


def test_a_plural_or_an_adjective_shares_a_phrase_with_its_noun():
    assert phrases(["Mesh"] * 2 + ["Meshes"] * 3) == ["meshes"]
    assert phrases(["Scalable"] * 3 + ["Scalability"] * 2) == ["scalability"]


def test_a_possessive_stays_one_word_however_its_apostrophe_was_typed():
    titles = [f"Crohn{mark}s disease" for mark in "'\u2019\u00b4`\ufffd"]
    assert phrases(titles) == ["crohn's disease"]


def with_newcomers(years, spread=1 / 12):
    """The planted field, and a paper on kelp forests in each of these years."""
    draw = np.random.default_rng(0)
    return trending_papers() + [
        {
            "title": f"Kelp forests, {number}",
            "abstract": "On otters, and what otters eat.",
            "published": f"{year}-06-01",
            "embedding": unit([np.eye(32)[20] + spread * draw.normal(size=32)])[0],
        }
        for number, year in enumerate(years)
    ]


@pytest.mark.parametrize(
    ("years", "spread", "emerging"),
    [
        ((2020, 2021, 2021), 1 / 12, ["kelp forests"]),
        ((2021, 2021), 1 / 12, []),
        ((2011, 2012, 2013), 1 / 12, []),
        ((2020, 2021, 2021), 3, []),
    ],
)
def test_three_similar_new_papers_are_an_emerging_topic(years, spread, emerging):
    papers = timeline(planted := with_newcomers(years, spread))
    topics = find_topics(papers, every := np.arange(len(planted)), None)
    assert sorted(topics.names[: topics.established]) == sorted(SUBJECTS)
    assert topics.names[topics.established :] == emerging
    joined = topics.assign(papers.vectors, every)[0][1] == topics.established
    assert joined.sum() == joined[-3:].sum() == 3 * len(emerging)


def test_an_emerging_topic_takes_no_paper_from_an_established_one():
    planted = with_newcomers((2020, 2021, 2021))
    for paper in planted[-3:]:
        paper["embedding"] = unit([paper["embedding"] + 0.9 * np.eye(32)[0]])[0]
    papers = timeline(planted)
    topics = find_topics(papers, every := np.arange(len(planted)), None)
    joined = np.array(topics.names)[topics.assign(papers.vectors, every[-3:])[0]]
    assert joined.tolist() == [[SUBJECTS[0]] * 3, ["kelp forests"] * 3]


def test_keywords_say_what_the_name_does_not():
    planted = with_newcomers((2020, 2021, 2021))
    for paper in planted[-2:]:
        paper["title"] += ": otters"
    papers, every = timeline(planted), np.arange(len(planted))
    topics = find_topics(papers, every, 20)
    found = keywords(papers, topics, topics.assign(papers.vectors, every)[0])
    assert (topics.names[-1], found[-1], found[0]) == ("kelp forests", ["otters"], [])


def test_an_emerging_topic_is_backtested_apart_from_the_calls():
    trial = Trial.at(timeline(with_newcomers((2018, 2019, 2019, 2020, 2020))), 10, None)
    assert sorted(trial.keys) == sorted(subject.removesuffix("s") for subject in SUBJECTS)
    assert trial.emerging.papers.tolist() == [[0, 0, 0, 0, 1, 2, 2]]
    scored = score_emerging([trial.emerging] * 10)
    assert (scored.topics, scored.went_on, scored.papers, scored.at_earlier_share) == (10, 1, 20, 0)
    assert scored.at_recent_share == pytest.approx(10, abs=0.5)


def test_growth_is_of_the_share_and_a_call_needs_enough_papers():
    papers = [[10, 10, 10, 20, 20, 20], [10, 10, 10, 60, 60, 60], [0, 0, 0, 0, 1, 1], [30] * 6]
    counts = Counts(np.array(papers, float), np.array([100, 100, 100, 200, 200, 200.0]))
    assert counts.growth() == pytest.approx([0, 2, 2, -0.5])
    assert counts.calls().tolist() == [0, 1, 0, -1]


def test_thin_years_are_joined_and_labelled_so():
    sizes = {2010: 25, 2011: 12, 2012: 12, 2016: 30, 2017: 2}
    periods = periods_of([f"{year}-06-01" for year, size in sizes.items() for _ in range(size)])
    assert [label.replace("\N{EN DASH}", "-") for label in periods.labels] == [
        *("2010", "2011-2012", "2016-2017")
    ]
    assert (periods.unit, np.bincount(periods.number).tolist()) == ("period", [25, 24, 32])
    young = periods_of(["2024-02-01"] * 20 + ["2024-05-01"] * 20)
    assert (young.unit, young.labels) == ("quarter", ["2024 Q1", "2024 Q2"])


def test_no_paper_after_a_cutoff_has_a_say_in_its_calls():
    planted = trending_papers()
    papers, draw = timeline(planted), np.random.default_rng(1)
    changed = [
        own
        if period < 10
        else own | {"title": "Kelp forests", "embedding": 9 + draw.normal(size=32)}
        for own, period in zip(planted, papers.period, strict=True)
    ]
    one, other = (Trial.at(own, 10, None) for own in (papers, timeline(changed)))
    assert one.keys == other.keys
    assert np.array_equal(one.past.papers, other.past.papers)
    assert one.past.calls().any()
    assert not np.array_equal(one.share_after, other.share_after)


def test_the_rivals_make_as_many_calls_and_are_marked_alike():
    papers = [[0, 5, 10, 20, 25, 30], [10, 10, 10, 5, 0, 24], [30, 25, 20, 10, 5, 0], [9] * 6]
    past = Counts(np.array(papers, float), np.full(6, 100.0))
    trial = Trial(list("abcd"), past, np.array([0.4, 0.05, 0.0, 0.05]))
    right, made = trial.tally(3).sum(axis=2)
    assert (right.tolist(), made.tolist()) == ([2, 1, 1], [2, 2, 2])


def test_the_backtest_credits_trends_that_last_and_not_those_that_turn():
    planted = trending_papers()
    papers, periods = timeline(planted), periods_of([own["published"] for own in planted])
    lasting = backtest(papers, periods, None, lambda _: None)
    assert lasting.held.calls > 0.9
    assert lasting.held.over_chance.ci95[0] > 0

    turned = np.where(papers.period == 0, 6, papers.period - 6)
    rows = np.flatnonzero(turned >= 0)  # the last six years, and then the first again
    turning = timeline([planted[row] for row in rows])
    right, made = Trial.at(replace(turning, period=turned[rows]), 6, None).tally(6).sum(axis=2)
    assert (right[0], made[0] > 0) == (0, True)


def test_a_result_no_better_than_last_year_is_said_to_be_no_forecast():
    def said(low, high):
        gap = Difference(difference=(low + high) / 2, ci95=[low, high])
        own = CallScore(
            calls=0.6, last_period=0.5, chance=0.5, over_last_period=gap, over_chance=gap
        )
        tested = TrendBacktest(cutoffs=["2020"], rising=9, fading=9, held=own, went_further=own)
        return trust_sentence(tested, "year")

    assert "not as a forecast" in said(-0.1, 0.2)
    assert 'worse than "it goes on as last year"' in said(-0.2, -0.1)
    assert "not as a forecast" not in said(0.1, 0.2)
