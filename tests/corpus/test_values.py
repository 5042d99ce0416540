from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysys.corpus.clean.dates import order_shown_by, read_date
from raysys.corpus.clean.identifiers import repositories_offered
from raysys.corpus.clean.text import clean, clean_abstract
from raysys.corpus.clean.values import Rejected, as_amount, as_count, as_doi, as_yearly_counts


@pytest.mark.parametrize(
    "notice",
    [
        "© 2024 Some Press B.V.",
        "©2024 The Authors. Published by Some Press. All rights reserved.",
        "(C) 2003 Some Press (USA). All rights reserved.",
        "Crown Copyright (C) 2008 Published by Some Press Inc.",
        "Copyright © 2019 by the owners.",
        "Copyright 2011 Some Society.",
        "© The Author(s) 2020.",
        "&copy; 1986-2012 IEEE.",
        "Published by Some Society under an open licence.",
        "<<ETX>>",
    ],
)
def test_publishers_notices_are_removed(notice):
    assert clean_abstract(f"We grow <i>E. coli</i> fast. {notice}") == "We grow E. coli fast."


def test_a_leading_notice_is_removed():
    assert clean_abstract("© 2016 Some Press B.V. All rights reserved. We do.") == "We do."
    assert clean_abstract("© 2016 IEEE. We grow cells.") == "We grow cells."


@pytest.mark.parametrize(
    "text",
    [
        "We find (a) this, (b) that and (c) the other.",
        "Copyright protection matters. We watermark images.",
        "If a<b and c>d, triples <subject, verb> hold.",
        "We use the Matlab© toolbox for R&D&notes.",
        "Abstract art is hard to read.",
    ],
)
def test_the_authors_own_words_stay(text):
    assert clean_abstract(text) == text


def test_markup_is_removed():
    text = '<jats:p>H<sub>2</sub>O &amp; <a href="x">ice</a></jats:p><p>\\emph{melt}\n&lt;b&gt;s'
    assert clean(text) == "H2O & ice melt s"


@given(st.text())
def test_any_text_becomes_one_storable_line(text):
    assert b"\n" not in clean_abstract(text).encode()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, "2016") for cell in (2016, 2016.0, "2016.0", " 2016 ", "Spring 2016")),
        *((cell, "2016-10") for cell in ("2016-10", "Oct 2016", "10/2016", "OCT-NOV 2016", 201610)),
        *(
            (cell, "2016-10-23")
            for cell in (
                *("2016/10/23", "23.10.2016", "10/23/16", "23-Oct-2016", "October 23, 2016"),
                *("2016-10-23T23:00:00-05:00", "20161023", 42666, 1477180800, 1477180800000),
                *(date(2016, 10, 23), datetime(2016, 10, 23, 9), "Sun, 23 Oct 2016 19:18:42 GMT"),
            )
        ),
    ],
)
def test_dates_keep_their_precision(cell, expected):
    assert str(read_date(cell, order=pytest.fail)) == expected


@pytest.mark.parametrize("cell", ["soon", "0", "2016-13-01", "Oct-16", "31/02/2016", "9999", "7"])
def test_a_doubtful_date_is_not_guessed(cell):
    with pytest.raises(Rejected):
        read_date(cell, order=pytest.fail)


def test_a_columns_other_dates_settle_day_and_month():
    assert order_shown_by(["01/02/2020", "13/02/2020"]) == "dmy"
    assert order_shown_by(["01/02/2020", "02/13/2020"]) == "mdy"
    assert order_shown_by(["13/02/2020", "02/13/2020"]) is None
    assert str(read_date("01/02/2020", lambda _: "dmy")) == "2020-02-01"


@pytest.mark.parametrize(
    "cell", [1234, 1234.0, "1,234", "1.234", "1\xa0234", "1234,0", "1.234E+03", "1,234.00"]
)
def test_counts(cell):
    assert as_count(cell, "citations") == 1234


@pytest.mark.parametrize("cell", [None, "", "N/A", float("nan")])
def test_unknown_is_not_zero(cell):
    assert as_count(cell, "citations") is None


@pytest.mark.parametrize("cell", ["-3", "many", "1.5", 1.234, "inf", True, ["7"], "9" * 30])
def test_a_bad_count_is_refused(cell):
    with pytest.raises(Rejected, match="citations is"):
        as_count(cell, "citations")


def test_other_values():
    assert as_amount("12,5", "altmetric") == 12.5
    assert as_doi("https://doi.org/10.1000/AB.c.") == "10.1000/ab.c"
    expected = [{"year": 2019, "count": 1}, {"year": 2020, "count": 4}]
    assert as_yearly_counts('{"2020": 4, "2019": 1}', "counts") == expected


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("We test (a) speed, (b) size and (c) 2000 real cases.", ""),
        ("We test (a) speed, (b) size and (c) 2000 MRI scans.", ""),
        ("(A) One fails. (B) Two hold. (C) 1900 cases agree.", ""),
        ("We test (a) speed and (b) size.", " (c) 2000 The Publisher."),
        ("We test speed", " (C) 2000 by the authors."),
    ],
)
def test_the_third_item_of_a_list_is_no_copyright_line(text, notice):
    assert clean_abstract(text + notice) == text


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("1\nSource code at https://GitHub.com/a/b\n\nTable 1.", ["a/b"]),
        ("It is publicly available\nat https://github.com/\na/b. Then", ["a/b"]),
        ("An implementation is at github.com/a/\nb", ["a/b"]),
        ("We used the code available at github.com/x/y.", []),
        ("Our code is fast. Chollet, F. Keras. https://github.com/x/y, 2015.", []),
    ],
)
def test_a_full_text_offers_its_own_code_and_not_that_of_others(text, offered):
    assert repositories_offered(text) == offered
