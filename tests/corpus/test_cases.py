"""The shared awkward exports and real libraries, where they are present."""

import json

import pytest

from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import read_drafts
from tests.corpus.direct import ingested
from tests.support import shared

CASES = {
    "same-title-other-page.txt": {"citations": [1, 52, 21, 35]},
    "doi-bridge.csv": {"id": ["a", "c"]},
    "placeholder-abstract.csv": {"abstract": [None] * 5},
    "preprint.csv": {"dates": ["2020"], "citations": [60]},
    "notices.csv": {"id": ["a", "c"], "retracted": [None, True]},
    "scopus-titles.csv": {"titled": 3, "edges": 2},
    "ieee-counts.csv": {"citations": [14, 0]},
    "ieee-quotes.csv": {"titled": 2},
    "openalex-site.csv": {
        "dates": ["2018", "2019-05-04"],
        "database": ["OpenAlex"] * 2,
        "venue": ["Shore Notes"] * 2,
        "open_access": [True] * 2,
    },
    "openalexr.csv": {"no_abstract": 0, "venue": ["Shore Notes"] * 2, "edges": 1},
    "wos-through-excel.xlsx": {"dates": ["2010", "2011-03"], "notice": "disagree"},
    "wos-early-late-issue.txt": {"dates": ["2020-06"]},
    "wos-second-doi.txt": {"edges": 2},
    "pubmed-dates.csv": {"titled": 10},
    "arxiv-numbers.xlsx": {"id": ["0704.0001", "1501.00010", "2101.10000"]},
    "chinese.csv": {"notice": "multilingual"},
}


@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_its_right_value(name):
    found, expected = ingested(shared(f"cases/{name}")), dict(CASES[name])
    assert expected.pop("notice", "") in found.notices
    facts = {"dates": found.dates, "titled": sum(map(bool, found.column("title")))}
    facts |= {"edges": found.summary.edges, "no_abstract": found.summary.no_abstract}
    assert {key: facts[key] if key in facts else found.column(key) for key in expected} == expected


def test_every_manuscript_and_library_of_the_cases():
    for name, expected in json.loads(shared("cases/readers/expected.json").read_text()).items():
        path = shared(f"cases/readers/{name}")
        if "title" in expected:
            [draft] = read_drafts(path, IngestSettings())
            assert draft.title == expected["title"]
            assert draft.abstract.startswith(expected["abstract_starts"])
            assert draft.abstract.endswith(expected["abstract_ends"])
            assert all(text in draft.abstract for text in expected.get("abstract_has", ()))
            assert not any(text in draft.abstract for text in expected["abstract_lacks"])
            continue
        papers = sorted(ingested(path).papers.values(), key=lambda paper: paper["published"])
        assert [paper["published"].year for paper in papers] == expected.pop("years")
        assert not expected.pop("venues_not_empty", False) or all(p["venue"] for p in papers)
        assert {key: [paper[key[:-1]] for paper in papers] for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "records", "papers", "counted"),
    [
        ("endnote.ris", 10, 8, 0),
        ("zotero.ris", 10, 8, 0),
        ("openalex.ris", 9, 9, 0),
        ("scopus.ris", 10, 10, 10),
        ("webofscience.ris", 10, 10, 10),
        ("pubmed.nbib", 50, 50, 0),
        ("pubmed-one.xml", 1, 1, 0),
        ("zotero.bib", 48, 47, 0),
        ("manubot-csl.json", 100, 94, 0),
    ],
)
def test_a_library_is_read_with_all_its_records(name, records, papers, counted):
    found = ingested(shared(f"formats/libraries/{name}"))
    read = len(found.papers) + len(found.dropped)
    assert (read, len(found.papers), found.summary.with_counts) == (records, papers, counted)
    assert all(found.column("title"))
