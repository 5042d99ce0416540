import numpy as np

from raysys.config.settings import GraphSettings
from raysys.corpus.clean.dates import read_date
from raysys.forecast.data.field import Calendar, day_number
from raysys.forecast.graph.candidates import candidate_edges


def kept(citing_date, cited, **settings):
    """Which of the cited (date, similarity) pairs are kept, best first; and the dropped counts."""
    dates = [read_date(text, str) for text in (*(date for date, _ in cited), citing_date)]
    days = np.array([day_number(date.middle) for date in dates])
    year_only = np.array([date.precision == "year" for date in dates])
    angles = np.arccos([*(similarity for _, similarity in cited), 1])
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
    citations = np.array([range(len(cited)), [len(cited)] * len(cited)])
    calendar = Calendar(days, days, year_only, days > 0, 0)
    edges, _, dropped = candidate_edges(citations, vectors, calendar, GraphSettings(**settings))
    return edges[0].tolist(), list(dropped.values())


def test_more_than_sixty_days_earlier_and_more_similar_than_the_threshold():
    cited = [("2020-01-01", 0.61), ("2020-01-02", 0.9), ("2019-01-01", 0.59), ("2021-01-01", 0.9)]
    assert kept("2020-03-02", cited) == ([0], [2, 1, 0])


def test_only_the_twelve_most_similar_are_kept():
    cited = [("2010-01-01", 0.7 + place / 100) for place in range(15)]
    assert kept("2020-01-01", cited) == (list(range(14, 2, -1)), [0, 0, 3])


def test_a_paper_dated_by_year_passes_only_against_other_years():
    assert kept("2020", [("2020-01-01", 0.9), ("2020", 0.9), ("2019-12-31", 0.9)])[0] == [2]
    assert kept("2020-12-31", [("2020", 0.9), ("2019", 0.9)])[0] == [1]
