"""Topics, their names, and the test of their growth, on fields whose trends are planted."""

import numpy as np
import pyarrow as pa
import pytest

from raysys.forecast.data.field import Calendar, PaperStore, day_number
from raysys.forecast.data.texts import PackedTexts
from raysys.forecast.data.topics import assign
from raysys.forecast.topics import finding
from raysys.forecast.topics.finding import WHOLE_FIELD, find_topics
from raysys.forecast.topics.phrases import common_phrases
from raysys.forecast.trends.census import take_census
from raysys.forecast.trends.growth import Counts, Periods, directions
from raysys.stats import unit
from tests.planted_trends import SUBJECTS, trending_papers

AXES = np.eye(32)


def store(papers):
    titles = pa.array([paper["title"] for paper in papers])
    texts = pa.array(
        [f"{paper['title']}{paper['abstract']}" for paper in papers], pa.large_string()
    )
    vectors = np.array([paper["embedding"] for paper in papers], np.float32)
    days = np.array([day_number(paper["published"]) for paper in papers])
    return PaperStore(PackedTexts.of([texts], np.arange(len(papers))), vectors, days, titles, None)


def periods_of(dates):
    days, every = np.array(list(map(day_number, dates))), np.ones(len(dates), bool)
    return Periods.of(Calendar(days, days, ~every, every, 0))


def papers_on(title, direction, years):
    draw = np.random.default_rng(list(title.encode()))
    return [
        {
            "title": title,
            "abstract": "",
            "published": f"{year}-06-01",
            "embedding": unit([direction + draw.normal(size=32) / 12])[0],
        }
        for year in years
    ]


def phrases(titles, abstract=""):
    return common_phrases(titles, [abstract] * len(titles)).names


def calls(papers):
    columns, period = store(papers), periods_of([paper["published"] for paper in papers]).number
    topics = find_topics(columns, None)
    census = take_census(topics, columns.vectors, period)
    called = directions(census.members, census.nearby, census.with_phrase)
    return dict(zip(topics.names, called.tolist(), strict=True))


def test_a_phrase_is_named_as_it_is_written_and_crosses_no_stop_word():
    titles = ["Graph Layouts of GPU Clusters"] * 3 + ["GRAPH LAYOUT: GPU CLUSTERS"] * 2
    assert phrases(titles) == ["GPU clusters", "graph layouts"]
    assert phrases(["Mesh"] * 2 + ["Meshes"] * 3) == ["meshes"]


def test_an_abstract_counts_for_a_phrase_only_if_it_repeats_it():
    titles = ["Sonar", "Sonar", "One", "Two", "Three"]
    assert phrases(titles, "It has sonar.") == []
    assert phrases(titles, "It has sonar, and more sonar.") == ["sonar"]


def test_a_word_that_only_describes_others_is_no_phrase():
    assert phrases([f"Urban {noun}" for noun in ("air", "bees", "cars", "data", "elms")]) == []


def test_a_possessive_stays_one_word_however_its_apostrophe_was_typed():
    titles = [f"Crohn{mark}s disease" for mark in "'\u2019\u00b4`\ufffd"]
    assert phrases(titles, "Of Crohn's disease, and Crohn's disease.") == ["Crohn's disease"]


@pytest.mark.parametrize("most_read", [20_000, 300])
def test_planted_topics_are_found_by_name_even_from_a_sample(most_read, monkeypatch):
    monkeypatch.setattr(finding, "_MOST_READ", most_read)
    papers = store(planted := trending_papers())
    topics = find_topics(papers, None)
    assert sorted(topics.names) == sorted(SUBJECTS)
    assigned = assign(papers.vectors, topics.centroids)
    assert all(topics.names[n] in p["title"] for n, p in zip(assigned, planted, strict=True))
    assert np.array_equal(assigned, topics.cosines(papers.vectors).argmax(axis=1))


@pytest.mark.parametrize(
    ("longer", "name", "keywords"),
    [
        ("Otters in kelp", "otters and kelp", []),
        ("Sea otters in kelp", "sea otters", ["kelp"]),
    ],
)
def test_a_name_of_one_word_takes_on_a_second_phrase(longer, name, keywords):
    added = papers_on("Otters", AXES[20], [2020] * 12) + papers_on(longer, AXES[20], [2020] * 6)
    topics = find_topics(store(trending_papers() + added), None)
    assert [(t.name, t.keywords) for t in topics.each if t.phrase == "otters"] == [(name, keywords)]


def test_papers_without_titles_are_named_by_their_first_sentences():
    papers = [p | {"title": "", "abstract": f"{p['title']}. More."} for p in trending_papers()]
    assert sorted(find_topics(store(papers), None).names) == sorted(SUBJECTS)


def test_papers_that_share_no_phrase_are_one_topic():
    papers = store([p | {"title": p["id"], "abstract": ""} for p in trending_papers()[:50]])
    topics = find_topics(papers, None)
    assert (topics.names, set(assign(papers.vectors, topics.centroids))) == ([WHOLE_FIELD], {0})


def test_a_subject_that_only_moves_to_a_neighbouring_topic_neither_fades_nor_rises():
    earlier = papers_on("Kelp forests", AXES[20], list(range(2012, 2017)) * 10)
    years = list(range(2017, 2022)) * 12
    for direction, expected in ((0.7 * AXES[20] + 0.7 * AXES[21], [0, 0]), (AXES[21], [-1, 1])):
        called = calls(trending_papers() + earlier + papers_on("Marine algae", direction, years))
        assert [called["kelp forests"], called["marine algae"]] == expected


def called(before, now, totals):
    counts = Counts(np.array([before, now]).T, np.array(totals))
    return directions(counts, counts, counts).tolist()


def test_a_change_needs_enough_papers_a_real_size_and_more_papers_to_rise():
    assert called([1, 5, 40, 30], [8, 40, 5, 30], [500, 500]) == [0, 1, -1, 0]
    assert called([50_000, 50_000], [55_000, 70_000], [10**6, 10**6]) == [0, 1]
    assert called([100, 100], [100, 200], [1000, 500]) == [0, 1]
    assert called([100], [200], [1000, 2000]) == [0]


def test_a_change_that_would_pass_alone_does_not_among_many_topics():
    assert called([5], [15], [1000, 1000]) == [1]
    assert not any(called([5] + [10] * 50, [15] + [10] * 50, [1000, 1000]))


def test_fields_that_never_change_seldom_get_a_call():
    draw, shares = np.random.default_rng(0), np.full(80, 1 / 80)
    fields = (draw.multinomial(900, shares, size=2) for _ in range(100))
    assert sum(any(called(*field, [900, 900])) for field in fields) <= 8


def test_a_small_field_is_compared_over_more_periods():
    spans = [Counts(None, np.full(periods, size)).span for periods, size in ((12, 900), (12, 90))]
    assert [*spans, Counts(None, np.full(5, 90)).span] == [3, 5, 2]


def test_thin_years_are_joined_and_labelled_so():
    sizes = {2010: 25, 2011: 12, 2012: 12, 2016: 30, 2017: 2}
    periods = periods_of([f"{year}-06-01" for year, size in sizes.items() for _ in range(size)])
    assert [label.replace("\N{EN DASH}", "-") for label in periods.labels] == [
        *("2010", "2011-2012", "2016-2017")
    ]
    assert (periods.unit, np.bincount(periods.number).tolist()) == ("period", [25, 24, 32])
    young = periods_of(["2024-02-01"] * 20 + ["2024-05-01"] * 20)
    assert (young.unit, young.labels) == ("quarter", ["2024 Q1", "2024 Q2"])
