"""Only papers are learnt from."""

import gzip
import json

import pytest

from raysys.corpus.clean.kinds import other_kind
from raysys.corpus.clean.text import clean_abstract
from tests.corpus.direct import ingested, saved

OTHER = {
    "erratum": [
        "Erratum to: Moths at lanterns",
        "Author Correction: Moths at lanterns",
        'Correction to "Moths at lanterns"',
        "Correction for Lane et al., Moths at lanterns",
        "Moths at lanterns (vol 12, pg 345, 2010)",
        "Moths at lanterns - CORRIGENDUM",
    ],
    "retraction notice": ["Retraction Note: Moths at lanterns", "Notice of Retraction Moths"],
    "expression of concern": ["Expression of Concern: Moths at lanterns"],
    "withdrawn": ["WITHDRAWN: Moths at lanterns"],
    "front matter": ["[Front cover]", "Title Page iii", "Issue Information - TOC", "Author index"],
    "peer review": ["Decision letter: Moths", 'Review for "Moths"', "Reviewer #2 (Public Review)"],
    "data set": ["Data from: Moths at lanterns", "Additional file 2 of Moths at lanterns"],
}
PAPERS = [
    "Corrections to scaling in moth swarms",
    "Correction for attenuation in lamp surveys",
    "Correction-based decoding",
    "Retraction of the proboscis in moths",
    "Errata in journals of entomology",
    "Withdrawn behaviour in children",
    "Editorial board diversity in ecology",
    "Table of contents extraction from scans",
    "Review: moths and light",
    "Dataset for moth detection",
    "Peer review of moth records",
    "Moth counts with bias correction",
]


def test_titles_tell_notices_from_papers_that_sound_like_them():
    for kind, titles in OTHER.items():
        assert {title: other_kind(title, "Text.", "", []) for title in titles} == dict.fromkeys(
            titles, kind
        )
    assert [title for title in PAPERS if other_kind(title, "Text.", "", [])] == []


@pytest.mark.parametrize(
    ("types", "kind"),
    [
        (["Journal Article", "Published Erratum"], "erratum"),
        (["Journal Article", "Dataset"], None),
        (["Article", "Retracted Publication"], None),
        (["Conference review"], "front matter"),
        (["Book Review"], "book review"),
    ],
)
def test_document_types(types, kind):
    assert other_kind("Moths", "", "", types) == kind


TYPES = ["article", "conference-paper", "data-paper", "preprint", "review", "dataset"]
TYPES += ["peer-review", "paratext", "erratum", "retraction", "other", "supplementary-materials"]
WORKS = [
    {"id": f"https://openalex.org/W{1000 + n}", "title": f"Moths {n}", "type": kind}
    | {"publication_date": "2020-02-03", "is_retracted": n == 1}
    for n, kind in enumerate(TYPES)
]


@pytest.mark.parametrize("name", ["page.json", "works/updated_date=2024-01-01/part_000.gz"])
def test_openalex_works_from_the_api_and_the_snapshot(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    lines = gzip.compress("\n".join(map(json.dumps, WORKS)).encode())
    page = json.dumps({"meta": {}, "results": WORKS})
    found = ingested(saved(tmp_path / name, lines if name.endswith(".gz") else page))
    assert found.column("title") == [f"Moths {n}" for n in range(5)]
    assert found.column("retracted") == [None, True, None, None, None]
    funnel = {own.step: own.papers for own in found.summary.funnel}
    assert len(found.dropped) == 7 or (funnel["read"], funnel["papers, not other works"]) == (12, 5)


def test_a_retraction_on_any_row_marks_the_paper(tmp_path):
    title = "Lantern light and the flight paths of moths"
    marked = f"RETRACTED: {title} (Retracted article. See vol. 5, pg. 3, 2012)"
    rows = [{"id": "a", "title": title, "year": 2010}, {"id": "b", "title": marked, "year": 2010}]
    found = ingested(saved(tmp_path / "a.jsonl", rows))
    assert (found.column("title"), found.summary.retracted) == ([title], 1)


def test_words_that_stand_in_for_an_abstract_are_none():
    for text in (
        "No abstract",
        "(No abstract provided)",
        "Abstract Not Available.",
        "This article does not have an abstract.",
        "An abstract is not available for this content so a preview has been provided. Log in.",
        "No abstract available. © 2020 Some Press",
    ):
        assert clean_abstract(text) == ""
    for text in ("No abstract domain can prove this.", "No summary statistic is enough."):
        assert clean_abstract(text) == text
