"""Files that were saved from services, and exports."""

import json

import pytest

from raysys import UserError
from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.identifiers import arxiv_id, repositories_in, repositories_offered
from raysys.corpus.clean.kinds import NOT_A_PAPER
from raysys.corpus.clean.values import Rejected
from raysys.corpus.readers import read_records
from raysys.corpus.readers.rows import RowReader
from tests.services.test_shards import ingest
from tests.services.test_signals import stored
from tests.services.world import World
from tests.support import shared


def papers_in(path):
    finder = ColumnFinder(IngestSettings().columns)
    reader = RowReader("file", lambda: read_records(path, finder), finder, None)
    papers = []
    for record in read_records(path, finder):
        try:
            papers.append(reader.paper(record) | {"row": 0})
        except Rejected as error:
            if error.reason != NOT_A_PAPER:
                raise
    return papers


def test_a_real_page_of_openalex():
    path = shared("formats/openalex-page.json")
    works, papers = json.loads(path.read_text())["results"], papers_in(path)
    works = [work for work in works if work["type"] != "paratext"]
    assert papers[0]["abstract"].startswith("The 1992 Convention on")
    assert (papers[0]["venue"], papers[0]["fields"][0]) == (
        "International Affairs",
        "Environmental Science",
    )
    for work, paper in zip(works, papers, strict=True):
        assert paper["citations"] == work["cited_by_count"]
        assert paper["references"] == (work["referenced_works"] or None)
        assert (paper["precision"] == "year") == work["publication_date"].endswith("-01-01")
        assert (paper["citations_by_year"] is None) == (work["publication_year"] < 2012)


def test_pages_read_the_same_however_they_were_saved(tmp_path):
    world = World(6)
    works = list(map(world.work, world.papers))
    pages = [{"meta": {}, "results": works[:4]}, {"meta": {}, "results": works[4:]}]
    forms = [json.dumps(works), json.dumps(pages, indent=1), "\n".join(map(json.dumps, pages))]
    forms += [json.dumps(json.loads(forms[0], parse_int=kind)) for kind in (str, float)]
    for number, text in enumerate(forms):
        (tmp_path / f"{number}.json").write_text(text)
    first, *others = (papers_in(tmp_path / f"{number}.json") for number in range(5))
    assert [paper["abstract"] for paper in first] == [paper["abstract"] for paper in world.papers]
    assert others == [first] * 4


def test_semantic_scholars_answers(tmp_path):
    paper = {"paperId": "a" * 40, "title": "Maps", "year": 2020, "citationCount": 0}
    paper |= {"externalIds": {"DOI": "10.1000/X", "ArXiv": "2001.00001"}, "publicationDate": None}
    paper |= {"references": [], "referenceCount": 9}
    for saved in (
        {"total": 1, "token": None, "data": [paper]},
        {"offset": 0, "data": [{"citedPaper": paper}]},
    ):
        (tmp_path / "a.json").write_text(json.dumps(saved))
        [read] = papers_in(tmp_path / "a.json")
        assert (read["doi"], read["citations"], read["references"]) == ("10.1000/x", 0, None)
        assert "arxiv:2001.00001" in read["aliases"]


def test_arxivs_files(cluster, workspace):
    path = shared("formats/arxiv-metadata-oai-snapshot.json")
    first = papers_in(path)[0]
    assert (first["id"], str(first["published"])) == ("0704.0001", "2007-04-02")
    assert "Tevatron and LHC" in first["title"]
    assert papers_in(shared("formats/arxiv-page.xml"))[0]["id"] == "2202.12139"
    with pytest.raises(UserError, match="incorrect id format"):
        papers_in(shared("formats/arxiv-error.xml"))
    ingest(workspace, path, select__fields=["Mathematics"], select__limit=20)
    assert ["math" in paper["fields"] for paper in stored(workspace)] == [True] * 20


def test_dimensions_and_lens(cluster, workspace, tmp_path):
    (tmp_path / "dimensions.csv").write_text(
        '"About the data: Exported on Sep 30, 2026. Criteria: maps in title.",,,\n'
        "Rank,Publication ID,DOI,Title,Abstract,Source title/Anthology title,Publication date,"
        "PubYear,Open Access,Times cited,Cited references\n"
        '1,pub.1001,10.1000/a,Maps,"Two\nlines.",J Maps,2019-04,2019,All OA; Gold,7,\n'
        '2,pub.1002,,Charts,Text.,J Maps,2020,2020,Closed,0,"[A; B]|[u]|J|2019|1|2||pub.1001|7"\n'
    )
    (tmp_path / "lens.csv").write_text(
        "Lens ID,Title,Date Published,Publication Year,Source Title,Abstract,DOI,"
        "Citing Patents Count,References,Citing Works Count\n"
        "001-002-003-004-00X,Maps,2019-04-02,2019,J Maps,,10.1000/A,99,,9\n"
        "001-002-003-004-011,Trees,,2021,J,Text.,,99,001-002-003-004-00X; 009-009-009-009-009,3\n"
    )
    document = ingest(workspace, tmp_path / "dimensions.csv")
    maps, charts = stored(workspace)
    assert (document["counted_on"], document["counted_by"]) == ("2026-09-30", {"Dimensions": 2})
    assert (maps["precision"], maps["open_access"], maps["venue"]) == ("month", True, "J Maps")
    assert (charts["references"], charts["citations"]) == (["pub.1001"], 0)

    document = ingest(workspace, tmp_path / "dimensions.csv", tmp_path / "lens.csv")
    assert [paper["citations"] for paper in stored(workspace)] == [7, 0, 3]
    assert (document["edges"], "are mixed" in str(document["notices"])) == (2, True)


@pytest.mark.parametrize(
    ("written", "bare"),
    [
        ("http://arxiv.org/abs/solv-int/9901001v12", "solv-int/9901001"),
        ("math.GT/0309136", "math/0309136"),
        ("10.48550/arXiv.2001.00001", "2001.00001"),
        ("2020.12345", None),
    ],
)
def test_arxiv_ids(written, bare):
    assert arxiv_id(written) == bare


def test_repositories():
    text = r"(see github.com/A/b.c.git, https://github.com/a/my\_net/tree/main.) notgithub.com/x/y"
    assert repositories_in(text) == ["a/b.c", "a/my_net"]
    assert repositories_in("github.com/a/.. github.com/topics/maps") == []
    assert repositories_offered("We use github.com/x/y. Our code: github.com/a/b") == ["a/b"]
