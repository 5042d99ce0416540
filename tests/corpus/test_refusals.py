"""A wrong file is refused with its true cause, before Ray starts."""

import gzip
import io
import json
import zipfile

import pytest

from raysys import UserError
from raysys.config.settings import Settings
from raysys.corpus.readers import record
from raysys.workspace.store import Workspace
from tests.corpus.direct import ingested, saved, without_ray
from tests.support import ensure


@pytest.fixture
def refusal(tmp_path):
    def run(source):
        workspace = Workspace(tmp_path / "workspace")
        with without_ray() as connect, workspace.writing(), pytest.raises(UserError) as raised:
            ensure("ingested", workspace, Settings(), [source])
        connect.assert_not_called()
        return str(raised.value)

    return run


def nested(depth):
    return '{"year": 2020, "title": ' + "[" * depth + '"T"' + "]" * depth + "}\n"


WRONG = {
    "paper.csv": (b"%PDF-1.7\n\xe2\xe3", "but a PDF"),
    "login.ris": ("\n<!DOCTYPE html><html>", "but a web page"),
    "book.csv": (b"PK\x03\x04\xff", "a zip archive or a spreadsheet"),
    "packed.json": (gzip.compress(b"[]"), "add .gz"),
    "table.bib": ("title,year\nA,2020\n", "has no BibTeX record"),
    "empty.ris": ("", "has no rows"),
    "endnote.xml": ("<xml><records/></xml>", "XML of another kind (<xml>)"),
    "cut.xml": ("<PubmedArticleSet><PubmedArticle>", "not whole, valid XML"),
    "deep.xml": ("<PubmedArticleSet>" + "<a>" * 900, "256 levels"),
    "undated.ris": ("TY  - JOUR\nTI  - A\nER  -\n", "1 row was dropped: no date"),
    "errata.csv": ("title,year\nErratum,2020\n", "not a paper (erratum 1"),
    "counts.csv": ("title,year,cites\nA,2020,many\n", "unreadable count"),
    "order.csv": ("title,date\nA,01/02/2020\n", "--date-order"),
    "numbers.json": ("[1, 2]", "not a JSON object"),
    "unmarked.csv": ("title,year\nA,2020\n".encode("utf-16-le"), "save it again as UTF-8"),
    "deep.jsonl": (nested(0) * 3 + nested(5000), "nested too deep"),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_file(tmp_path, refusal, name):
    content, cause = WRONG[name]
    assert cause in refusal(saved(tmp_path / name, content))


def test_a_folder_with_nothing_to_read(tmp_path, refusal):
    (folder := tmp_path / "in").mkdir()
    assert "is empty" in refusal(folder)
    saved(folder / "paper.pdf", "%PDF")
    assert "(such as 'paper.pdf') is a list of papers" in refusal(folder)


def test_a_title_may_be_in_lists(tmp_path):
    assert ingested(saved(tmp_path / "a.json", nested(600))).column("title") == ["T"]


@pytest.mark.parametrize(
    ("name", "start", "fill"),
    [
        ("line.csv", b"title,year\n", b"x"),
        ("cell.csv", b'title,year\n"', b"x" * 1023 + b"\n"),
        ("line.jsonl", b'{"title": "', b"x"),
        ("record.ris", b"TY  - JOUR\n", b"x" * 1023 + b"\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_past_the_limit_of_a_cell_no_more_is_read(tmp_path, refusal, name, start, fill):
    megabyte = gzip.compress(fill * (2**20 // len(fill)))
    content = gzip.compress(start) + megabyte * 66 + b"damage that is never reached"
    assert "67108864" in refusal(saved(tmp_path / f"{name}.gz", content)).replace(",", "")


def test_past_the_limit_of_a_whole_file(tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(record, "MAX_WHOLE", 1000)
    rows = json.dumps([{"title": "T", "year": 2020}] * 100)
    assert "save it as JSON Lines" in refusal(
        saved(tmp_path / "a.json.gz", gzip.compress(rows.encode()))
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("sheet.xml", " " * 2000)
    assert "over the limit" in refusal(saved(tmp_path / "a.xlsx", content.getvalue()))
