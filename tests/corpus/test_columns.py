"""No column, date or reference is lost in silence."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from raysys.cli import command, show
from raysys.config.settings import IngestSettings
from raysys.corpus.clean.dates import read_date
from raysys.corpus.drafts import read_drafts
from raysys.corpus.ingest.papers import IngestResult
from raysys.errors import UserError
from raysys.report.export import scores_csv
from raysys.stats import unit
from tests.corpus.direct import ingested, saved


def table(tmp_path, *rows, **settings):
    out = io.StringIO()
    csv.writer(out).writerows(rows)
    return ingested(saved(tmp_path / "t.csv", out.getvalue()), **settings)


def test_the_columns_merges_and_both_kinds_of_citation_are_printed(tmp_path, capsys):
    rows = [("Moths", 2010, 40, "10.7777/a", ""), ("Bees", 2011, 2, "", "10.7777/a")]
    found = table(tmp_path, ("Titles", "Year", "Cites", "DOI", "Refs"), *rows, rows[0])
    counts = {"read": 3, "kept": 2, "dropped": {"duplicate": 1}, "dropped_rows": None}
    show.ingest(IngestResult(**found.summary.model_dump(), **counts))
    said = " ".join(capsys.readouterr().out.split())
    assert "42 citations and 1 links from one of them to another" in said
    assert "Columns of t.csv: title='Titles', year='Year', citations='Cites'" in said
    assert "Merged t.csv row 4 into 10.7777/a: same DOI" in said


@pytest.mark.parametrize(
    ("header", "row", "field", "column"),
    [
        ("title,year,GS citations", "Moths,2010,4", "citations", "GS citations"),
        ("title,year,Abstract (English)", "Moths,2010,Text.", "abstract", "Abstract (English)"),
        ("Titel,year,abstract", "Motten,2010,Text.", "title", "Titel"),
        ("name,year,Title of work", "A. Lane,2010,Moths", "title", "Title of work"),
        ("title,year,citations,Crossref cites", "Moths,2010,,4", "citations", "Crossref cites"),
        ("title,year,Reference list", "Moths,2010,10.7777/a", "references", "Reference list"),
    ],
)
def test_a_likely_column_is_named_and_the_advice_works(tmp_path, header, row, field, column):
    rows = header.split(","), row.split(",")
    assert f"{column!r}, name that with --column {field}=NAME" in table(tmp_path, *rows).notices
    found = table(tmp_path, *rows, ingest__columns={field: column})
    assert found.summary.columns["t.csv"][field] == column
    assert "--column" not in found.notices


def test_columns_that_only_sound_likely_are_let_be(tmp_path):
    header = ("title", "year", "Citation", "Reference Count", "Patent Citations", "Citation key")
    assert "--column" not in table(tmp_path, header, ("Moths", 2010, "J 3:4", 9, 1, 7)).notices


def test_a_field_that_is_empty_only_far_down_is_reported(tmp_path):
    rows = [(f"Moths {n}" if n < 300 else "", f"Text {n}.", 2010) for n in range(1000)]
    found = table(tmp_path, ("title", "abstract", "year"), *rows)
    assert "'title' of t.csv, read as `title`, is 70% empty" in found.notices


def test_a_sheet_of_drafts_headed_abstracts(tmp_path):
    path = saved(tmp_path / "d.csv", "Titles,Abstracts\nMoths,They fly.\n")
    assert [(d.title, d.abstract) for d in read_drafts(path, IngestSettings())] == [
        ("Moths", "They fly.")
    ]


def test_ieee_leaves_zeros_blank_and_quotes_single(tmp_path):
    text = (
        '"Document Title","Publication Year","Abstract",Article Citation Count,Online Date\n'
        '"The "Moth" Lamp","1995","It is 5" wide, or "small", we find.",,"6 Aug 2002"\n'
        '""Bees" Too","2019","Text.",7,"2 Dec 2018"\n'
    )
    found = ingested(saved(tmp_path / "export.csv", text))
    read = zip(found.column("title"), found.column("citations"), found.dates, strict=True)
    assert set(read) == {('The "Moth" Lamp', 0, "1995"), ('"Bees" Too', 7, "2018-12-02")}


def test_openalex_csv_under_its_newer_headers(tmp_path):
    header = ("Work ID", "Title", "Publication date", "Source", "Open access", "Type")
    works = [
        (f"https://openalex.org/W{n}000", "Moths", "2019-01-01", "Night", "gold") for n in (1, 2)
    ]
    rows = (*works[0], "article"), (*works[1], "dataset")
    found = table(tmp_path, header, *rows, select__open_access=True)
    assert (found.dates, found.column("venue"), found.summary.databases) == (
        ["2019"],
        ["Night"],
        ["OpenAlex"],
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1987 Nov-1988 Feb", "1987-11"),
        ("Nov 1987 - Feb 1988", "1987-11"),
        ("1987/1988", "1987"),
        ("1987 Mar 3-17", "1987-03-03"),
        ("3\u201317 March 1987", "1987-03-03"),
        ("1987 Mar 30-Apr 5", "1987-03-30"),
        ("1987 Fall-Winter", "1987"),
        ("Q2 1987", "1987"),
    ],
)
def test_a_range_is_dated_by_its_start(text, expected):
    assert str(read_date(text, pytest.fail)) == expected


def test_dates_that_disagree_are_reported(tmp_path):
    rows = [("a", "A", "2024-05-06", 2001), ("b", "B", "2000-11-06", 2001), ("c", "C", "", 2003)]
    found = table(tmp_path, ("id", "title", "date", "year"), *rows)
    assert found.dates == ["2001", "2000-11-06", "2003"]
    assert "2 rows of t.csv have a date and a year that disagree (row 2" in found.notices


def test_papers_dated_after_the_count_are_reported(tmp_path):
    rows = ("title", "year", "citations"), ("A", 2010, 1), ("B", 2015, 1)
    assert (
        "1 papers are dated after 2012"
        in table(tmp_path, *rows, ingest__counted_on="2012-01-01").notices
    )
    assert "dated after" not in table(tmp_path, *rows, ingest__counted_on="2015-01-01").notices


def test_arxiv_ids_that_became_numbers(tmp_path):
    frame = pd.DataFrame({"id": [805.12, 1912.3], "title": ["A", "B"], "year": 2020})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    assert list(ingested(tmp_path / "a.xlsx").papers) == ["0805.1200", "1912.30000"]
    found = ingested(saved(tmp_path / "a.csv", frame.to_csv(index=False)))
    assert "lost its zeros (row 2 has 805.12, for 0805.1200)" in found.notices


@pytest.mark.parametrize(
    "cell",
    [
        "[Anonymous], 2001, X, DOI 10.7777/a; O'Hara D'Arcy, 2002, Y, DOI [10.7777/z, 10.7777/b]",
        'c("10.7777/a", "10.7777/b")',
        str(["O'Hara's moths (doi:10.7777/a)", 'The "bee", 10.7777/b']),
        "Lane A, Moths at lanterns; a study in the dark, 2001; Lane B, X | Y, 2002, <10.7777/b>",
        "Lane A, 2001, www.x.co; Lane A, 2001, 10.7777/a; 10.7777/b",
    ],
)
def test_no_punctuation_loses_a_reference(tmp_path, cell):
    found = table(
        tmp_path,
        ("id", "title", "year", "doi", "references"),
        ("a", "Moths at lanterns; a study in the dark", 2001, "10.7777/a", ""),
        ("b", "Bees", 2002, "10.7777/b", ""),
        ("c", "Citing", 2005, "", cell),
    )
    assert found.papers["c"]["references"] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("Νυχτοπεταλούδες γύρω από φανάρια", True),
        ("Wir verfolgen Motten an Laternen mit zwei Kameras und messen ihre Bahnen. " * 3, True),
        ("We follow moths at lanterns, and measure \u03b1 and \u03b2 for their paths. " * 4, False),
    ],
)
def test_text_that_the_encoder_cannot_read(tmp_path, text, told):
    notices = table(tmp_path, ("title", "abstract", "year"), ("T", text, 2010)).notices
    assert ("reads only English: --embedding-model" in notices) == told


@pytest.mark.parametrize("scale", [1e20, 1e-30, 1e60])
def test_the_length_of_a_vector_does_not_count(scale):
    rows = [{"title": "T", "embedding": [3 * own, -4 * own]} for own in (1, scale)]
    plain, scaled = unit([draft.vector for draft in read_drafts(rows, IngestSettings())])
    np.testing.assert_allclose(scaled, plain, rtol=1e-6)


def test_terminal_escapes_stay_text(capsys):
    name = "a\x1b]0;title\x07\x9b2J\r"
    pair = dict.fromkeys(("reward", "percentile", "label", "impact", "note"), 1)
    print(scores_csv([pair | {"id": name, "probabilities": [1]}]))
    show.say(name)
    command._fail(UserError(f"Draft {name} is wrong."), as_json=True)
    out, err = capsys.readouterr()
    assert (out + err).replace("\n", "").isprintable()
    assert (out + err).count(r"a\x1b]0;title\x07") == 3
    assert name.strip() in json.loads(out.splitlines()[-1])["error"]
