import csv
import gzip
import io
import json

import pandas as pd
import pytest

from raysys import UserError
from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import read_drafts

ROWS = [
    {
        "id": "0704.0010",
        "title": 'Maps, "old"; and new',
        "abstract": "Über\nlines",
        "date": "2020-02-01",
    },
    {"id": "b", "title": "Graphs | trees", "abstract": "Short.", "date": "2020-03-25"},
]
EXPECTED = [
    ("0704.0010", 'Maps, "old"; and new', "Über lines", "2020-02-01"),
    ("b", "Graphs | trees", "Short.", "2020-03-25"),
]


def table(separator=",", header=tuple(ROWS[0])):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([header, *(row.values() for row in ROWS)])
    return out.getvalue()


def binary(method, **options):
    out = io.BytesIO()
    getattr(pd.DataFrame(ROWS), method)(out, **options)
    return out.getvalue()


def read(tmp_path, name, content, **settings):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    found = read_drafts(tmp_path / name, IngestSettings(**settings))
    return [(d.id, d.title, d.abstract, str(d.published)) for d in found]


LINES = "\n\n".join(map(json.dumps, ROWS))
SAME = {
    "plain.csv": table(),
    "semicolons.CSV": table(";"),
    "tabs.txt": table("\t").encode("utf-16"),
    "marked.csv": table().encode("utf-8-sig"),
    "shouting.tsv": table("\t", ("ID", " TITLE ", "Abstract", "Publication_Date")),
    "titled.csv": "Title\nMy drafts, 2020\n\n" + table(),
    "sep.csv": "sep=;\n" + table(";"),
    "gaps.csv": table().replace("\r\nb,", "\r\n,,,\r\n  \r\nb,") + "\n\n",
    "day-first.csv": table()
    .replace("2020-02-01", "01/02/2020")
    .replace("2020-03-25", "25/03/2020"),
    "joined.csv": table().replace("\nb,", "\n\ufeffid,title,abstract,date\r\nb,"),
    "zipped.csv.gz": gzip.compress(table().encode()),
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"name": "mine", "papers": ROWS}),
    "columns.json": pd.DataFrame(ROWS).to_json(),
    "lines.json": LINES,
    "lines.jsonl.gz": gzip.compress(LINES.encode()),
    "sheet.xlsx": binary("to_excel", index=False, startrow=3, startcol=1),
    "table.parquet": binary("to_parquet"),
    "table.parquet.gz": gzip.compress(binary("to_parquet")),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name):
    assert read(tmp_path, name, SAME[name]) == EXPECTED


REFUSED = {
    "empty.csv": ("", "no drafts"),
    "header.csv": ("id,title\n", "no drafts"),
    "other.csv": ("a,b\n1,2\n", r"no title or abstract column \(found 'a', 'b'\)"),
    "twice.csv": ("title,title\nx,y\n", "two columns named 'title'"),
    "latin.csv": (table().encode("latin-1"), "save it again as UTF-8"),
    "quote.csv": ('id,title\n1,ok\n2,"open\n3,lost\n', "line 3"),
    "ragged.csv": ("id,title\n1,a, b\n", "Row 2 .* more cells"),
    "blank.csv": ("id,title\n1,\n2,\n", "no drafts"),
    "ambiguous.csv": ("title,date\nx,01/02/2020\n", "--date-order"),
    "cut.csv.gz": (gzip.compress(table().encode())[:-9], "cannot be read"),
    "cut.json": (json.dumps(ROWS)[:-9], "not valid JSON"),
    "cut.jsonl": (LINES[:-9], "Row 3 .* not valid JSON"),
    "fake.parquet": ("title\nx\n", "cannot be read"),
    "fake.xlsx": ("title\nx\n", "cannot be read"),
    "paper.pdf": ("%PDF", "damaged"),
    "paper.doc": ("old", "not a kind of file .* .docx"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def test_one_column_keeps_its_commas(tmp_path):
    assert read(tmp_path, "a.csv", "title\nMaps, old; new\n") == [
        ("1", "Maps, old; new", "", "None")
    ]


def test_other_column_names_can_be_mapped(tmp_path):
    content = table(header=("id", "Überschrift", "abstract", "date"))
    assert read(tmp_path, "a.csv", content, columns={"title": "überschrift"}) == EXPECTED
    with pytest.raises(UserError, match="no column 'heading'"):
        read(tmp_path, "a.csv", content, columns={"title": "heading"})


def test_too_many_drafts_are_refused_without_reading_them_all():
    with pytest.raises(UserError, match="more than 5 drafts"):
        read_drafts(iter(lambda: "endless", None), IngestSettings(), most=5)
