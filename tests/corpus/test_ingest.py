import json

import pandas as pd
import pytest

from raysys import UserError
from raysys.config.load import SettingsOverrides
from raysys.corpus.schema import DROPPED, PAPERS, read_parts
from raysys.workspace.store import Workspace
from tests.support import commands, planted_papers, shared, write_papers

LONG = "A long and quite distinctive title"


@pytest.fixture
def ingest(cluster, tmp_path):
    def run(*sources, **settings):
        workspace = Workspace(tmp_path / "workspace")
        overrides = {f"ingest.{key}": value for key, value in settings.items()}
        document = commands.ingest(workspace, SettingsOverrides(overrides=overrides), sources)
        folder = workspace.folder(workspace.manifest("papers"))
        papers = read_parts(folder / "papers", PAPERS).sort_by("id").to_pylist()
        dropped = read_parts(folder / "dropped", DROPPED).to_pylist()
        assert document["read"] == len(papers) + len(dropped)
        return document, {paper["id"]: paper for paper in papers}, dropped

    return run


def lines(path, *rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows))
    return path


def test_every_row_is_kept_or_dropped_with_its_reason(ingest, tmp_path):
    source = lines(
        tmp_path / "a.jsonl",
        {"id": "a", "title": "Kept", "year": 2020, "citations": None},
        {"id": "b", "title": "", "year": 2020},
        {"id": "c", "title": "Undated"},
        {"id": "d", "title": "Soon", "year": "in press"},
        {"id": "e", "title": "Popular", "year": 2020, "citations": "many"},
        '{"id": "f", "tit',
        {"id": "a", "title": "Another paper", "year": 2021},
        {"id": "g", "title": "Maps: A Survey", "year": 2020},
    )
    document, papers, dropped = ingest(source, exclude_surveys=True)
    assert {row["row"]: row["reason"] for row in dropped} == {
        2: "no title or abstract",
        3: "no date",
        4: "unreadable date",
        5: "unreadable count",
        6: "not valid JSON",
        7: "id used by another paper",
        8: "survey",
    }
    assert sum(document["dropped"].values()) == 7
    assert any("many" in row["record"] for row in dropped)
    assert (papers["a"]["citations"], papers["a"]["precision"]) == (None, "year")


def test_duplicates_merge_across_files_and_references_follow(ingest, tmp_path):
    lines(
        tmp_path / "in" / "a.jsonl",
        {"id": "final", "title": LONG.upper(), "abstract": "Text.", "year": 2020, "citations": 9},
        {
            "id": "citing",
            "title": "C",
            "year": 2021,
            "references": ["final", "early", "citing", "x"],
        },
        {"id": "p1", "title": "Preface", "year": 2020},
        {"id": "x1", "title": f"{LONG} too", "year": 2020, "doi": "10.1000/1"},
    )
    lines(
        tmp_path / "in" / "b.jsonl",
        {"id": "early", "title": LONG, "published": "2019-05-01", "citations": 2},
        {"id": "p2", "title": "Preface", "year": 2020},
        {"id": "x2", "title": f"{LONG} too", "year": 2020, "doi": "10.1000/2"},
        {"id": "x3", "title": "Renamed", "year": 2021, "doi": "https://doi.org/10.1000/2"},
    )
    document, papers, _ = ingest(tmp_path / "in")
    assert papers.keys() == {"early", "citing", "p1", "p2", "x1", "x2"}
    assert (papers["early"]["citations"], papers["early"]["abstract"]) == (9, "Text.")
    assert (papers["citing"]["references"], papers["p1"]["references"]) == (["early"], None)
    assert (document["dropped"], document["edges"]) == ({"duplicate": 2}, 1)
    assert ingest(tmp_path / "in" / "b.*", tmp_path / "in" / "a.jsonl")[1] == papers


def test_ray_tasks_give_the_corpus_that_a_small_ingest_does(ingest, tmp_path, monkeypatch):
    papers = planted_papers(60)
    copies = [paper | {"id": f"copy-{paper['id']}"} for paper in papers[20:40]]
    first = write_papers(tmp_path / "a.parquet", papers[:40])
    second = write_papers(tmp_path / "b.parquet", [*copies, *papers[40:], {"id": "bare"}])
    here = ingest(first, second)
    assert here[0]["dropped"] == {"duplicate": 20, "no title or abstract": 1}
    Workspace(tmp_path / "workspace").root.remove()
    monkeypatch.setattr("raysys.corpus.ingest.building.SMALL_BYTES", 0)
    for heavy in ("staging.RowReader", "merging.group_rows", "merging.Resolver", "checks.notices"):
        monkeypatch.delattr(f"raysys.corpus.ingest.{heavy}")  # only workers still have it
    document, *rows = ingest(first, second)
    assert document | {"dropped_rows": ""} == here[0] | {"dropped_rows": ""}
    assert rows == list(here[1:])


def test_a_column_that_is_null_in_one_file_and_a_very_long_line(ingest, tmp_path):
    first = write_papers(
        tmp_path / "a.parquet", [{"id": "a", "title": "A", "abstract": None, "year": 2020}]
    )
    (tmp_path / "b.csv").write_text(f"id,title,abstract,year\nb,B,{'word ' * 10**6},2020\n")
    _, papers, _ = ingest(first, tmp_path / "b.csv")
    assert (papers["a"]["abstract"], len(papers["b"]["abstract"])) == (None, 5 * 10**6 - 1)


def test_a_spreadsheet_copy_gives_the_same_papers(ingest, tmp_path):
    frame = pd.DataFrame(planted_papers(60)).drop(columns="embedding")
    frame.to_parquet(tmp_path / "clean.parquet")
    frame["references"] = frame["references"].map(json.dumps)
    frame["published"] = pd.to_datetime(frame["published"]).dt.strftime("%d/%m/%Y")
    text = frame.rename(columns=str.upper).to_csv(sep=";", index=False)
    (tmp_path / "saved.csv").write_text(f"Export\n\n{text}\n;;\n")
    assert ingest(tmp_path / "saved.csv")[1] == ingest(tmp_path / "clean.parquet")[1]


def test_a_failed_ingest_leaves_the_corpus_as_it_was(ingest, tmp_path):
    ingest("demo:20")
    for content, message in [
        ("title,date\nx,01/02/2020\n", "^The date .* --date-order"),
        ("title,date\nx,soon\n", "No usable paper.*unreadable date"),
        ("title,when\nx,2020\n", "--column published=NAME"),
    ]:
        (tmp_path / "bad.csv").write_text(content)
        with pytest.raises(UserError, match=message):
            ingest(tmp_path / "bad.csv")
    assert Workspace(tmp_path / "workspace").require("papers", "ingest").rows.kept == 20


def test_a_corpus_of_only_highly_cited_papers_is_told_so(ingest, planted, tmp_path):
    top = sorted(planted_papers(), key=lambda paper: paper["citations"])[120:]
    assert "only highly cited" not in str(ingest(planted)[0]["notices"])
    assert "only highly cited" in str(
        ingest(write_papers(tmp_path / "top.parquet", top))[0]["notices"]
    )


def test_the_three_web_of_science_exports_agree(ingest):
    names = ("wos-plain.txt", "wos-tab.txt", "wos-tab-utf16.txt")
    (document, plain, _), (_, tab, _), (_, wide, _) = (
        ingest(shared(f"formats/{n}")) for n in names
    )
    assert plain == tab == wide
    assert len(plain) == 50
    assert document["edges"] > 0
    assert all(key.startswith("WOS:") for key in plain)
    assert not any("rights reserved" in (paper["abstract"] or "") for paper in plain.values())


def test_a_scopus_export(ingest):
    document, papers, _ = ingest(shared("formats/scopus.csv"))
    assert document["read"] == 100
    assert document["edges"] > 0
    assert "too small" in str(document["notices"])
    for paper in papers.values():
        assert paper["precision"] == "year"
        assert paper["venue"] != "Scopus"
        assert "©" not in paper["abstract"]
        assert "Creative Commons" not in paper["abstract"]
