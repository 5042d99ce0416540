"""A query finds the same papers at every service, which are those that it says."""

from contextlib import suppress
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysys import UserError
from raysys.corpus.services import arxiv, openalex, semantic_scholar
from raysys.corpus.services.grammar import parse
from tests.services import syntaxes
from tests.services.test_search import SEARCHED, fetched

WORDS = ("maps", "trees", "genes", "tides")
PAPERS = [set(words) for size in range(5) for words in combinations(WORDS, size)]
TEXTS = (
    "transformers for time series",
    "a series of transformers over time",
    "forecasting with low rank maps",
    "maps of genes",
    "maps of trees",
    "women's forecasts",
    "trees",
)


def readings(text):
    """How each stand-in reads what is sent for a query."""
    yield lambda: syntaxes.arxiv(f"({arxiv.search_query(parse(text))})")
    yield lambda: syntaxes.semantic_scholar(semantic_scholar.search_query(parse(text)))

    def by_openalex():
        [(name, sent)] = openalex.search_parameter(parse(text)).items()
        return syntaxes.openalex(sent, name.endswith(".exact"))

    yield by_openalex


def chains(parts):
    """A query as typed, and as Python, whose `not`, `and` and `or` have the same precedence."""
    joints = [(" ", " and "), (" AND ", " and "), (" + ", " and "), (" OR ", " or "), ("|", " or ")]
    joints += [(typed, " and not ") for typed in (" NOT ", " AND NOT ", " ANDNOT ", " -")]
    rest = st.lists(st.tuples(st.sampled_from(joints), parts), min_size=1, max_size=4)
    return st.builds(
        lambda first, more: [first[n] + "".join(j[n] + p[n] for j, p in more) for n in (0, 1)],
        parts,
        rest,
    )


single = st.sampled_from(
    [(form.format(w), f"{w!r} in paper") for w in WORDS for form in ("{}", '"{}"')]
)
operands = st.recursive(
    single, lambda part: chains(part).map(lambda q: [f"({t})" for t in q]), max_leaves=8
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(chains(operands))
def test_every_service_is_asked_what_was_typed(query):
    typed, meant = query
    wanted = [eval(meant, {"paper": paper}) for paper in PAPERS]
    for reading in readings(typed):
        test = reading()
        assert [test({"all": " ".join(paper)}) for paper in PAPERS] == wanted


PIECES = (
    *WORDS,
    *'()"“|-+!*?~:[]\\&_é2',
    " ",
    " ",
    " OR ",
    " NOT ",
    "AND",
    "for",
    "ti:",
    "au:",
    "cat:",
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_is_refused_here_or_is_valid_there(text):
    for reading in readings(text):
        with suppress(UserError):
            assert callable(reading())


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("transformers for time series", {"arxiv": [0, 1], "s2": [0], "openalex": [0]}),
        ("“time series” transformers?", [0]),
        ("maps NOT genes NOT trees", [2]),
        ("maps genes OR trees", [3, 4, 6]),
        ("genes|trees -maps", [3, 6]),
        ("maps (NOT genes) low-rank", [2]),
        ("forecast*", [2, 5]),
        ("wom?n", {"arxiv": [5], "openalex": [5]}),
        ("cat:cs.LG time series", {"arxiv": [1]}),
        ("ti:(maps OR trees) NOT au:del_maestro", {"arxiv": [2, 4, 6]}),
        ("women's submittedDate:[2000 TO 2030]", {"arxiv": [5]}),
    ],
)
def test_queries_as_people_type_them(field, workspace, query, found):
    world = field(len(TEXTS))
    for paper, text in zip(world.papers, TEXTS, strict=True):
        paper.update(title=text, words=text)
    world.papers[1]["cat"] = world.papers[3]["cat"] = "cs.LG"
    world.papers[3]["au"] = "Adrian Del Maestro"
    for service, rows in (
        found if isinstance(found, dict) else dict.fromkeys(SEARCHED, found)
    ).items():
        assert set(fetched(world, workspace, f"{service}:{query}")[0]) == {TEXTS[n] for n in rows}


def test_words_that_arxiv_does_not_index_are_named(field, workspace, capsys):
    fetched(field(3), workspace, "arxiv:maps for C++")
    assert "left out: for, C++." in capsys.readouterr().err


def test_a_query_that_cannot_be_asked_is_refused_without_a_request(field, workspace):
    world = field(1)
    for name, message in [
        ('s2:"time series', "quote that is not closed"),
        ("openalex:(maps OR trees", "bracket that is not closed"),
        ("arxiv:maps)", "did not open"),
        ("arxiv:maps OR", "lacks a word at its end"),
        ("s2:maps OR NOT trees", "nothing to look for"),
        ("arxiv:the NOT maps", "does not index"),
        ('arxiv:"time series"~3', "remove the ~"),
        ("openalex:A* search", "three letters"),
        ("openalex:ti:maps", "only arXiv knows"),
        ("s2:wom?n", "only wildcard"),
        (f"s2:{'(' * 450}maps{')' * 450}", "20 deep"),
    ]:
        with pytest.raises(UserError, match=message):
            fetched(world, workspace, name)
    assert not world.requests
