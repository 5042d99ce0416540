from itertools import combinations

import pyarrow.compute as pc
import pytest
from plotly.offline import get_plotlyjs

from raysys.forecast.data.loading import Corpus
from raysys.forecast.graph.edges import GraphSummary
from raysys.forecast.scoring.results import Score, ranked
from raysys.report import plots
from raysys.report.figures import STEP_MEASURES
from raysys.report.lineage import Lineage, lineage
from raysys.report.templating import template
from raysys.report.topic_map import topic_map
from raysys.workspace.store import Workspace
from tests.browser import PHONE, broken_words, fits, opened, swipe_up


def test_the_report_draws_offline_on_a_phone_and_keeps_text_as_text(demo):
    _, document = demo
    with opened(document["report"], **PHONE) as page:
        page.wait_for_selector("#backtest-plot .point")
        assert page.locator("#backtest-plot .scatterlayer .trace").count() >= 4
        assert page.inner_text("h1") == "Forecast for a synthetic field"
        assert page.locator(".trust").first.inner_text()[:150] == document["trust"][:150]
        assert page.text_content("#trust p") == document["trust"]
        assert max(box["right"] for box in boxes(page, "#live td")) <= 390
        assert f"{document['forecasters']['svr']['spearman']:.2f}" in page.inner_text("#backtest")
        assert "from text alone" in page.inner_text("#backtest")
        assert "With hindsight" in page.inner_text(".caveats")
        live = document["forecasters"]["default"]["live"]
        assert f"{live['spearman']:.2f}" in page.inner_text("#live .chosen")
        assert page.locator("#backtest .chosen").count() == 0
        plotted = page.evaluate("document.getElementById('backtest-plot').data[0].y")
        assert plotted == [round(window["spearman"], 3) for window in live["windows"]]
        assert overlapping(boxes(page, "#backtest-plot :is(.legend, .nsewdrag)")) == []
        page.tap("nav >> text=Lineage")
        assert 0 < page.locator("#lineage-search").bounding_box()["y"] < 400
        best_first = sorted(document["scores"], key=lambda score: score["rank"] or 99)
        assert page.locator("#drafts .id").all_inner_texts() == [s["id"] for s in best_first]
        assert "<script>window.ran = 1</script> <img src=x>" in page.inner_text("#drafts")
        assert page.evaluate("window.ran") is None

        assert (fits(page), broken_words(page, "table")) == (True, [])
        tallest = max(row.bounding_box()["height"] for row in page.locator("#drafts .draft").all())
        assert tallest < PHONE["viewport"]["height"] * 0.6
        shown = "document.getElementById('backtest-plot').layout.yaxis.range"
        before = page.evaluate(shown)
        assert swipe_up(page, "#backtest-plot") > 50
        assert page.evaluate(shown) == before


@pytest.fixture
def section(tmp_path):
    """Opens a part of the report alone, on a phone."""

    def open_section(body, **values):
        frame = (
            '{% extends "base.html" %}{% import "views.html" as views %}'
            "{% block policy %}script-src 'unsafe-inline'; {% endblock %}"
            '{% block head %}<style>{% include "report.css" %}</style>{% endblock %}'
            "{% block main %}" + body + "{% endblock %}"
        )
        file = tmp_path / "section.html"
        file.write_text(template("base.html").environment.from_string(frame).render(values))
        return opened(file, **PHONE)

    return open_section


def overlapping(boxes):
    def overlap(a, b):
        across = a["left"] < b["right"] - 1 and b["left"] < a["right"] - 1
        return across and a["top"] < b["bottom"] - 1 and b["top"] < a["bottom"] - 1

    return [(a, b) for a, b in combinations(boxes, 2) if overlap(a, b)]


def boxes(page, selector):
    return page.eval_on_selector_all(
        selector, "all => all.map(e => e.getBoundingClientRect().toJSON())"
    )


def test_many_drafts_of_one_topic_are_all_in_view_on_the_map(demo, section):
    workspace, topic = Workspace(demo[0]), demo[1]["scores"][0]["topic"]
    drafts = ranked([Score(str(n), "Maps", n, 50, topic, [], None, far=n == 0) for n in range(14)])
    drawn = topic_map(workspace, workspace.manifest("model"), drafts)
    with section("{{ views.topics(drawn, drafts) }}", drawn=drawn, drafts=drafts) as page:
        assert page.locator(".rank").all_inner_texts() == [str(rank) for rank in range(1, 15)]
        assert overlapping(boxes(page, ".rank")) == overlapping(boxes(page, ".years text")) == []
        assert max(box["right"] for box in boxes(page, ".rank, circle")) <= 390


@pytest.mark.slow
def test_the_training_plots_have_labels_that_differ_and_do_not_overlap(section):
    first, second, third = list(STEP_MEASURES)[:3]
    steps = [{"step": n, first: 2.484 + n * 1e-7, second: 0, third: -1e5 * n} for n in range(2000)]
    body = "<script>{{ plotly|safe }}</script>{{ plot }}"
    with section(body, plotly=get_plotlyjs(), plot=plots.training_plot(steps)) as page:
        page.wait_for_selector("#training-plot-2 .ytick")
        assert overlapping(boxes(page, ".xtick text, .ytick text, .xtitle, figcaption")) == []
        ticks = page.locator("#training-plot-0 .ytick").all_text_contents()
        assert len(set(ticks)) == len(ticks) > 1


def test_the_lineage_holds_every_paper_and_citation_of_a_small_corpus(demo):
    workspace = Workspace(demo[0])
    corpus = Corpus(workspace, workspace.manifest("papers"))
    shown = lineage(corpus, workspace.manifest("graph"), [], [])
    assert shown.whole == shown.total == len(corpus.index)
    ids, references = corpus.index["id"], corpus.references
    ends = (
        ids.take(end(references)).to_pylist() for end in (pc.list_flatten, pc.list_parent_indices)
    )
    links = [(shown.papers[a][0], shown.papers[b][0]) for a, b, *_ in shown.edges + shown.citations]
    assert sorted(links) == sorted(zip(*ends, strict=True))


def test_a_lineage_is_found_in_any_wording_opens_in_view_and_leads_back(demo, section):
    papers = [(f"p{n}", f"Later work number {n}", 2020, 100 - n, None) for n in range(91)]
    papers[0] = ("p0", "D³: Data-Driven Documents", 2011, 900, "10.1109/tvcg.2011.185")
    papers.append(("alone", "Cited by nobody", 2021, 0, None))
    citations = [(0, n) for n in range(1, 91)]
    shown = Lineage(whole=92, total=92, papers=papers, edges=[], citations=citations)
    summary = {"graph": GraphSummary.of(Workspace(demo[0]).manifest("graph"))}
    with section('{% include "lineage.html" %}', lineage=shown, summary=summary) as page:
        for asked, title in (
            ("nobody cited", "Cited by nobody"),
            ("documents data driven d3", papers[0][1]),
            ("https://doi.org/10.1109%2FTVCG.2011.185", papers[0][1]),
        ):
            page.fill("#lineage-search", asked)
            assert page.locator("#lineage-found button").all_inner_texts() == [title]
        page.tap("#lineage-found button")
        assert page.inner_text("#lineage .citing summary") == "It is cited by 90 papers"
        page.locator("#lineage .citing button").last.tap()
        assert "Later work number 90" in page.inner_text("#lineage h3")
        assert 0 <= page.locator("#lineage h3").bounding_box()["y"] < 800
        page.tap("#lineage-back")
        page.wait_for_selector("#lineage h3:has-text('Data-Driven')")
