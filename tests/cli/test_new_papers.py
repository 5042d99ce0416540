"""`score "arxiv:QUERY" --since`, against the stand-ins for the services."""

from datetime import date, timedelta
from operator import itemgetter

import pytest

from tests.cli.inprocess import document, run
from tests.services.world import arxiv_id, running


@pytest.fixture
def arxiv():
    """Its last four papers are 20, 6, 2 and 0 days old. The flags lead to it."""
    with running(40) as world:
        for paper, age in zip(world.papers[-4:], (20, 6, 2, 0), strict=True):
            paper["published"] = str(date.today() - timedelta(age))
        own = world.settings().items()
        yield world, [word for key, value in own for word in ("--set", f"{key}={value}")]


def test_this_weeks_papers_score_as_their_texts_do_and_nothing_is_stored(demo, arxiv):
    (world, flags), before = arxiv, sorted(demo[0].rglob("*"))
    asked = ("score", "arxiv:maps", "-w", demo[0], *flags)
    scores = document(*asked, "--since", "7d")["scores"]
    assert [own["id"].removeprefix("arxiv:") for own in scores] == list(map(arxiv_id, (37, 38, 39)))
    assert sorted(own["rank"] for own in scores) == [1, 2, 3]
    typed = "--title", world.papers[-1]["title"], "--text", world.papers[-1]["abstract"]
    alone = document("score", *typed, "-w", demo[0])["scores"][0]
    assert scores[-1]["score"] == pytest.approx(alone["score"], abs=0.02)

    world.papers[-4]["published"] = world.papers[-3]["published"]
    assert len(document(*asked)["scores"]) == 4
    sampled = document(*asked, "--since", "2w", "--limit", 2)
    assert (len(sampled["scores"]), "matches 4 papers" in sampled["notices"][1]) == (2, True)
    assert "has no paper" in run("score", "arxiv:kelp", "-w", demo[0], *flags).stderr
    assert sorted(demo[0].rglob("*")) == before


@pytest.mark.parametrize("service", ["openalex", "s2"])
def test_a_service_that_counts_citations_hands_them_on(encoder, released, arxiv, service):
    world, flags = arxiv
    world.papers[-4] |= {"published": str(date.today() - timedelta(205)), "citations": 7}
    world.papers[-1] |= {"title": "", "abstract": ""}
    found = document("score", f"{service}:maps", "--since", "1y", "-w", released.root, *flags)
    assert "Left out, with no title or abstract: 1" in found["notices"][0]
    oldest = max((own["early_citations"] for own in found["scores"]), key=itemgetter("age_months"))
    assert (oldest["citations"], oldest["percentile"]) == (7 + (service == "openalex"), None)
    assert "only where it can be tested" in oldest["why_not"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["arxiv:maps", "--since", "lately"], "give 7d, 2w, 6m, 1y or a date"),
        (["arxiv:maps", "--since", "2025-13"], "select.since"),
        (["arxiv:graph", "layout"], "put it in quotes"),
        (["arxiv:maps", "--goal", "Maps"], "scored alone"),
        (["--text", "Maps", "--since", "7d"], "are for a query"),
        (["arxiv:maps", "--since", "9999y"], "is not understood"),
        (["openalex:maps", "--counted-on", "2025-01-01"], "leave out --counted-on"),
        (["arxiv:maps"], "no model yet"),
    ],
)
def test_a_mistake_is_refused_before_arxiv_is_asked(arxiv, tmp_path, arguments, said):
    result = run("score", *arguments, "-w", tmp_path, *arxiv[1])
    assert (result.exit_code, said in result.stderr, arxiv[0].requests) == (2, True, [])
