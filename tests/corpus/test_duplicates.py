"""Distinct papers stay distinct, and the rows of one paper become one."""

import random
from itertools import combinations

import pytest

from tests.corpus.direct import ingested, saved

TITLE = "Lantern light and the flight paths of moths"
MOTHS = (
    "We track moths around lanterns with two cameras, and model their turning against the light."
)
REVISED = f"{MOTHS} Further trials with warmer lamps support the model."
BEES = "Hives were weighed through four winters, which shows how stores of honey decline."
BASE = {"title": TITLE, "year": 2010}


def both(tmp_path, first, second, **settings):
    rows = [BASE | {"id": "a"} | first, BASE | {"id": "b"} | second]
    return ingested(saved(tmp_path / "rows.jsonl", rows), **settings)


DISTINCT = {
    "page": ({"volume": 3, "pages": "10-14"}, {"volume": 3, "pages": "15-16"}),
    "volume": ({"volume": 3}, {"volume": 4}),
    "journal": ({"venue": "Night Insects"}, {"venue": "Lamp Design"}),
    "DOI": ({"doi": "10.7777/a"}, {"doi": "10.7777/b"}),
    "PubMed id": ({"pmid": 5}, {"pmid": 6}),
    "abstract": ({"abstract": MOTHS}, {"abstract": BEES}),
    "years": ({}, {"year": 2012}),
    "years, with one abstract": ({"abstract": MOTHS}, {"abstract": MOTHS, "year": 2020}),
    "numbers, a year apart": (
        {"abstract": f"{MOTHS} In 2009 we counted 310."},
        {"abstract": f"{MOTHS} In 2010 we counted 270.", "year": 2011},
    ),
    "page, with one DOI": ({"doi": "10.7777/a", "pages": 10}, {"doi": "10.7777/a", "pages": 15}),
    "title, with one DOI": (
        {"doi": "10.7777/book"},
        {"doi": "10.7777/book", "title": "Winter stores of honey in northern hives"},
    ),
    "short title": ({"title": "Reply"}, {"title": "Reply"}),
    "preprint's abstract": ({"abstract": MOTHS, "venue": "bioRxiv"}, {"abstract": BEES}),
    "journals of the preprint server's publisher": ({"doi": "10.1101/gr.1"}, {"doi": "10.7777/a"}),
}


@pytest.mark.parametrize("case", DISTINCT)
def test_evidence_of_two_papers_outweighs_a_shared_title_or_doi(tmp_path, case):
    assert list(both(tmp_path, *DISTINCT[case]).papers) == ["a", "b"]


PREPRINT = "preprint and published version"
SAME = [
    ("same DOI", {"doi": "10.7777/a"}, {"doi": "doi:10.7777/A", "title": f"{TITLE} at night"}),
    ("same DOI", {"doi": "10.7777/a", "pages": "1-9"}, {"doi": "10.7777/a", "pages": "44"}),
    ("same PubMed id", {"pmid": 5}, {"pmid": "https://pubmed.ncbi.nlm.nih.gov/5"}),
    ("same title within a year", {"venue": "J Night Ins"}, {"venue": "Journal of Night Insects"}),
    (
        "same title within a year",
        {"abstract": MOTHS, "venue": "A"},
        {"abstract": REVISED, "venue": "B"},
    ),
    (
        "same title and abstract",
        {"abstract": MOTHS, "doi": "10.7777/a"},
        {"abstract": MOTHS, "doi": "10.7777/b"},
    ),
    (PREPRINT, {"doi": "10.2139/ssrn.1"}, {"doi": "10.7777/a", "year": 2013}),
    (PREPRINT, {"type": "preprint", "doi": "10.7777/p", "pages": 2}, {"pages": 7, "year": 2012}),
    (PREPRINT, {"venue": "CoRR", "volume": "abs/1001.1"}, {"venue": "Night Insects", "volume": 3}),
    (PREPRINT, {"venue": "arXiv", "abstract": REVISED}, {"title": "Moths", "abstract": REVISED}),
]


@pytest.mark.parametrize(("reason", "first", "second"), SAME)
def test_one_paper_is_merged_and_the_reason_is_shown(tmp_path, reason, first, second):
    found = both(tmp_path, first, second)
    assert found.reasons == [("duplicate", f"of a: {reason}")]
    assert [(own.row, own.into, own.reason) for own in found.summary.merges] == [(2, "a", reason)]


def test_a_merged_preprint_has_its_own_date_and_the_counts_of_one_row(tmp_path):
    early = {
        "doi": "10.1101/2010.01.01.1",
        "citations": 3,
        "citations_by_year": {},
        "venue": "bioRxiv",
    }
    final = {"doi": "10.7777/a", "year": 2011, "citations": 70, "citations_by_year": {2012: 70}}
    found = both(tmp_path, early, final | {"venue": "Night Insects"}, home=tmp_path / "w")
    paper = found.papers["a"]
    assert (found.dates, paper["doi"], paper["venue"]) == (["2010"], "10.7777/a", "Night Insects")
    assert (paper["citations"], paper["citations_by_year"]) == (70, [{"year": 2012, "count": 70}])

    citing = {"id": "c", "title": "C", "year": 2015, "references": [early["doi"]]}
    added = ingested(saved(tmp_path / "c.jsonl", [citing]), home=tmp_path / "w", add=True)
    assert (added.papers["a"], added.papers["c"]["references"]) == (paper, ["a"])
    assert added.reasons == found.reasons


def test_yearly_counts_are_never_those_of_a_row_with_another_total(tmp_path):
    found = both(tmp_path, {"citations": 3, "citations_by_year": {2011: 3}}, {"citations": 70})
    assert found.column("citations_by_year") == [None]


def test_merges_do_not_chain_through_years(tmp_path):
    rows = [BASE | {"id": str(year), "year": year} for year in range(2010, 2016)]
    assert list(ingested(saved(tmp_path / "a.jsonl", rows)).papers) == ["2010", "2012", "2014"]


def test_a_corpus_that_earlier_rules_merged_is_mended_by_the_next_ingest(tmp_path, monkeypatch):
    rows, home = DISTINCT["numbers, a year apart"], tmp_path / "w"
    with monkeypatch.context() as earlier:
        earlier.setattr("raysys.corpus.ingest.papers.REVISION", 1)
        earlier.setattr("raysys.corpus.clean.sameness._other_numbers", lambda a, b: False)
        assert list(both(tmp_path, *rows, home=home).papers) == ["a"]
    assert list(both(tmp_path, *rows, home=home).papers) == ["a", "b"]


def test_papers_that_share_a_doi_and_have_no_id_are_all_kept(tmp_path):
    rows = [BASE | {"doi": "10.7777/s1", "volume": 2, "pages": 2 + n // 2} for n in range(300)]
    found = ingested(saved(tmp_path / "a.jsonl", rows), home=tmp_path / "w")
    assert (len(found.papers), {reason for reason, _ in found.reasons}) == (150, {"duplicate"})
    more = saved(tmp_path / "b.jsonl", [rows[0], rows[0] | {"pages": 999}])
    added = ingested(more, home=tmp_path / "w", add=True)
    assert added.papers.keys() - found.papers.keys() == {"10.7777/s1#151"}


@pytest.mark.parametrize("seed", range(5))
def test_no_paper_holds_two_rows_that_differ_whatever_their_order(tmp_path, seed):
    draw = random.Random(seed)
    choices = {"doi": ["10.7777/a", "10.7777/b"], "volume": [2, 3], "pages": [5, 6]}
    rows = {
        f"r{n}": BASE
        | {"id": f"r{n}", "title": f"{TITLE} {n % 4}"}
        | {name: draw.choice([*own, None, None]) for name, own in choices.items()}
        for n in range(60)
    }
    found = ingested(saved(tmp_path / "a.jsonl", list(rows.values())))
    members = {name: [rows[name]] for name in found.papers}
    for row in found.dropped:
        members[row["detail"][3:].split(":")[0]].append(rows[f"r{row['row'] - 1}"])
    assert len(members) < 40
    for a, b in (pair for own in members.values() for pair in combinations(own, 2)):
        assert all(a[name] == b[name] for name in choices if a[name] and b[name])
    shuffled = draw.sample(list(rows.values()), len(rows))
    assert ingested(saved(tmp_path / "a.jsonl", shuffled)).papers == found.papers
