"""Each parser gives back what was written, and meets damage with a result or a refusal."""

import csv
import io
import json
import os
import random
from contextlib import suppress
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysys import UserError
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.dates import read_date
from raysys.corpus.clean.references import split_references
from raysys.corpus.clean.text import clean
from raysys.corpus.clean.values import Rejected
from raysys.corpus.readers import read_records
from raysys.corpus.readers.rows import RowReader
from tests.corpus.direct import saved
from tests.corpus.test_libraries import COUNTED, LIBRARIES

ROUNDS = int(os.environ.get("RAYSYS_FUZZ_ROUNDS", "60"))
WORDS = st.text("abzü語19\"',;:%&#@=()/|", min_size=1, max_size=8)
TITLES = st.lists(WORDS, max_size=5).map(lambda words: " ".join(["Moths", *words, "fly"]))
PAPERS = st.lists(st.tuples(TITLES, st.integers(1700, 2025)), min_size=1, max_size=4)


def as_csv(papers):
    out = io.StringIO()
    csv.writer(out).writerows([("title", "year"), *papers])
    return out.getvalue()


def each(form, around="{}", written=lambda title: title):
    return lambda papers: around.format(
        "".join(form.format(n, written(title), year) for n, (title, year) in enumerate(papers, 1))
    )


def tex(title):
    return title.translate({ord(sign): f"\\{sign}" for sign in "%&#"}).replace("''", "'{}'")


WRITERS = {
    "a.csv": as_csv,
    "ieee.csv": each('"{1}","{2}"\n', "title,year\n{}"),
    "wos.txt": each("PT J\nTI {1}\nPY {2}\nER\n\n", "FN Export\n{}EF"),
    "wos.tsv": each("J\t{1}\t{2}\n", "PT\tTI\tPY\n{}"),
    "a.ris": each("TY  - JOUR\nTI  - {1}\nPY  - {2}///\nER  - \n"),
    "a.bib": each("@article{{k{0},\n title = {{{1}}},\n year = {2}}}\n", written=tex),
    "a.nbib": each("PMID- {0}\nDP  - {2}\nTI  - {1}.\n\n"),
    "a.xml": each(
        "<PubmedArticle><ArticleTitle>{1}</ArticleTitle><PubDate><Year>{2}</Year></PubDate>"
        "</PubmedArticle>",
        "<PubmedArticleSet>{}</PubmedArticleSet>",
        escape,
    ),
    "feed.xml": each(
        "<entry><id>{0}</id><title>{1}</title><published>{2}</published></entry>",
        '<feed xmlns="http://www.w3.org/2005/Atom"><totalResults '
        'xmlns="http://a9.com/-/spec/opensearch/1.1/">9</totalResults>{}</feed>',
        escape,
    ),
    "csl.json": lambda papers: json.dumps(
        [{"type": "book", "title": t, "issued": {"date-parts": [[year]]}} for t, year in papers]
    ),
    "a.jsonl": each('{{"title": {1}, "year": {2}}}\n', written=json.dumps),
}


def read(path, strict=True):
    finder = ColumnFinder({})
    reader, papers = RowReader("a", lambda: read_records(path, finder), finder, None), []
    for record in read_records(path, finder):
        with suppress(*[Rejected] * (not strict)):
            papers.append(reader.paper(record))
    return [(paper["title"], paper["published"].year) for paper in papers]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=25)
@given(PAPERS)
def test_what_is_written_is_read(folder, name, papers):
    if name == "ieee.csv":  # where quotes are not doubled, these two cannot be told from CSV's own
        papers = [(title.replace('",', '" ').replace('"', '"x'), year) for title, year in papers]
    found = read(saved(folder / name, WRITERS[name](papers)))
    assert found == [(clean(title), year) for title, year in papers]


SAMPLES = {
    name: write([('Moths, "bees"', 2001), ("Wasps", 2002)]) for name, write in WRITERS.items()
}
SAMPLES |= LIBRARIES | COUNTED
PIECES = [
    *(bytes([code]) for code in b"{}[]\"'\\@#,;:=<>&$%-/ \t\r\n\0\xff"),
    b"ER  -",
    b"null",
    b"9" * 30,
]


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_ends_in_a_result_or_a_refusal(folder, name):
    draw, whole, results = random.Random(name), SAMPLES[name].encode(), 0
    for _ in range(ROUNDS):
        content = bytearray(whole)
        for _ in range(draw.randint(1, 4)):
            start, other = draw.randrange(len(content) + 1), draw.randrange(len(whole))
            piece = draw.choice([b"", draw.choice(PIECES), whole[other : other + 20]])
            content[start : start + draw.choice([0, 1, 8])] = piece
        try:
            results += bool(read(saved(folder / name, bytes(content)), strict=False))
        except UserError as error:
            assert name in str(error) or "--date-order" in str(error)
    assert results


@given(
    st.dates().filter(lambda day: 1600 < day.year < 2026),
    st.sampled_from(["%Y %b %d", "%d %B %Y", "%Y/%m/%d"]),
)
def test_a_written_date_is_read(day, form):
    assert read_date(day.strftime(form), pytest.fail).start == day


@given(st.lists(st.sampled_from([*"-/ ,.:", "Jan", "Fall", "1999", "2000", "31", "4th", "Q1"])))
def test_any_date_is_read_or_rejected(parts):
    with suppress(Rejected):
        found = read_date("".join(parts), lambda _: "dmy")
        assert found is None or found.start.year >= 1600


@given(st.lists(st.text("Ab'\"[](),. ", max_size=9), min_size=2, max_size=5))
def test_every_reference_of_a_list_is_kept(marks):
    references = [f"[X{own}, 2001, V{n} {own}]" for n, own in enumerate(marks)]
    for cell in ("; ".join(references), json.dumps(references)):
        assert split_references(cell) == references
