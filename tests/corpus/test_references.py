from datetime import date

import pyarrow as pa
import pytest

from raysys.corpus.clean.references import Resolver, split_references
from raysys.corpus.clean.text import match_key


def entry(key, title, year, doi=None, journal="Journal of Applied Maps", volume=None, page=None):
    return {
        "id": key,
        "doi": doi,
        "title_key": match_key(title),
        "published": date(year, 1, 1),
        "journals": [journal],
        "volume": volume,
        "page": page,
    }


INDEX = [
    entry("a", "Drawing maps, graphs and trees: a new approach", 2001, "10.1000/a"),
    entry("b", "Volume rendering", 2002, volume="12", page="345"),
    entry("1706.03762v2", "Attention to maps in the years since 2010 Was rare", 2017),
    entry("d", "Tide maps for all harbour pilots", 2005),
]


@pytest.mark.parametrize(
    ("reference", "row"),
    [
        ("b", 1),
        ("https://doi.org/10.1000/A", 0),
        ("Author A, 2001, SOME J, V1, P1, DOI 10.1000/a", 0),
        ("Author A., Drawing Maps, Graphs and Trees - A New Approach, Some J., 1, (2001)", 0),
        ("Author, A., Drawing maps, graphs and trees: A new approach (2001) Some J, 1", 0),
        ("Author A., Volume rendering, Other J., (2002)", 1),
        ("Author A, 2002, J APPL MAPS, V12, P345", 1),
        ("Author A., J. Appl. Maps, 12, 3, pp. 345-350, (2002)", 1),
        ("Author, A., (2002) J. Appl. Maps, 12 (3), pp. 345-350", 1),
        ("Author A, 2002, J APPL PHYS, V12, P345", -1),
        ("Author A., J. Appl. Maps, 12, 345, pp. 1-9, (2002)", -1),
        ("Author A., Tide maps for all harbour pilots, Other J., (2006)", 3),
        ("Author A., Fast volume rendering, Other J., (2002)", -1),
        ("Author A., Volume rendering, A Book Press, (1990)", -1),
        ("Author A., Drawing maps, graphs and trees: a new approach, (2001), DOI: 10.9999/z", -1),
    ],
)
@pytest.mark.parametrize("exported", [True, False])
def test_a_reference_finds_its_paper_and_no_other(reference, row, exported):
    resolver = Resolver(pa.Table.from_pylist(INDEX), exported)
    assert resolver.rows(pa.array([reference])).tolist() == [row]


@pytest.mark.parametrize(
    ("reference", "row"),
    [
        ("arxiv:1706.03762v1", 2),
        ("A. Author. Another title. CoRR, abs/1706.03762, 2017.", 2),
        ("A. Author. Another title. arXiv preprint arXiv:1706.03763, 2017.", -1),
        ("A. Author. Attention to maps in the years since 2010 was rare. 2017.", 2),
        ("A. Author, Some J. 1, 2 (doi:10.1000/a).", 0),
        ("Author A 2001 Drawing maps, graphs and trees: a new approach [online]", 0),
        ("Author A. Drawing maps, graphs and trees: a new approach. 10.48550/arXiv.0101.00001", 0),
        ("Author A. Drawing maps, graphs and trees: a new approach to art. 2001.", -1),
    ],
)
def test_a_reference_as_authors_type_it(reference, row):
    assert Resolver(pa.Table.from_pylist(INDEX)).rows(pa.array([reference])).tolist() == [row]


@pytest.mark.parametrize(
    "cell", [["a1", "b2"], "a1; b2", "a1|b2", "a1, b2", "a1 b2", '["a1", "b2"]', "['a1' 'b2']"]
)
def test_lists_of_ids(cell):
    assert split_references(cell) == ["a1", "b2"]


def test_a_semicolon_inside_a_doi_does_not_split_it():
    doi = "A, 1998, DOI 10.1002/(SICI)1-4(199806)49:8<693::AID-X>3.0.CO;2-P"
    assert split_references(f"{doi}; B, 1999, J") == [doi, "B, 1999, J"]


def test_unknown_references_differ_from_none():
    assert (split_references(""), split_references("[]")) == (None, [])
