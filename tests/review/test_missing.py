"""Missing citations, closeness, search, exports and comparisons."""

import csv
import io
import json
import shutil
from dataclasses import replace
from datetime import date

import bibtexparser
import numpy as np
import pyarrow as pa
import pytest

import raysys
from raysys.cli.options import FLAGS
from raysys.config.advice import SETTINGS, on_page
from raysys.corpus.drafts import Draft
from raysys.corpus.manuscripts.body import Passage
from raysys.forecast.library.ranking import CitationRanking
from raysys.forecast.library.search import Search
from raysys.report.bibliography import bibtex
from raysys.review.claims import claims_in
from raysys.review.results import CorpusPaper
from raysys.workspace.store import Workspace
from tests.browser import PHONE, fits, opened
from tests.cli.inprocess import document, run
from tests.review.conftest import ABSTRACT, TITLE
from tests.review.test_library import library_of
from tests.support import choices, commands

LIBRARY = {
    "bees": ("Honey bees dance to share where flowers are", "Foragers waggle on the comb.", ""),
    "reefs": ("Warm seas bleach coral reefs", "Heat drives the algae out of corals.", ""),
    "reefs2": ("Coral reefs bleach in acid seas", "Acid and heat drive algae from corals.", "yes"),
    "frogs": ("A fungus kills mountain frogs", "Chytrid infects the skin of frogs.", ""),
    "soil": ("Worms enrich the soil of old fields", "They bury dead leaves.", "yes"),
    "owls": ("Owls hunt voles by ear", "Their faces gather sound.", ""),
}
PARAGRAPHS = [
    "Coral reefs bleach when the seas are warm, since heat drives out the algae that feed them.",
    "Mountain frogs have died of a fungus that infects their skin, and old fields change too [1].",
]


def manuscript(file, paragraphs, references, abstract=ABSTRACT, title=TITLE):
    listed = "".join(f"{number}. {entry}\n" for number, entry in enumerate(references, 1))
    body = "\n\n".join(paragraphs)
    file.write_text(
        f"# {title}\n\n## Abstract\n\n{abstract}\n\n## Background\n\n{body}\n\n"
        f"## References\n\n{listed}"
    )
    return file


def test_a_library_says_which_paper_belongs_where_and_what_was_retracted(tmp_path):
    rows = [
        f"{key},{title},{text},{gone},2020,Doe A.; Li B."
        for key, (title, text, gone) in LIBRARY.items()
    ]
    (source := tmp_path / "mine.csv").write_text(
        "\n".join(["id,title,abstract,retracted,year,authors", *rows])
    )
    commands.ingest(Workspace(tmp_path / "library"), choices(), [source])
    file = manuscript(tmp_path / "a.md", PARAGRAPHS, [f"Doe A. {LIBRARY['soil'][0]}. Soil, 2019."])
    at = (file, "-w", tmp_path / "library")
    [review] = document("review", *at, "--bib", "out.bib")["reviews"]
    places = {paper["id"]: paper["passage"] for paper in review["missing"]}
    assert places == {"reefs": PARAGRAPHS[0], "frogs": PARAGRAPHS[1]}
    assert ([paper["id"] for paper in review["retracted"]], review["cited"]) == (["soil"], ["soil"])
    assert [paragraph["references"] for paragraph in review["body"]] == [[], [1]]
    reasons = {paper["id"]: paper["reason"] for paper in review["missing"]}
    assert ("newer than" in reasons["frogs"], "newer than" in reasons["reefs"]) == (False, False)
    entries = bibtexparser.parse_file("out.bib").entries
    assert {entry["author"] for entry in entries} == {"Doe, A. and Li, B."}
    assert "It cites a retracted paper: Worms" in run("review", *at).stdout


@pytest.fixture
def drafts(reviewer, tmp_path):
    """A manuscript that borrows from a paper, before and after it cites that paper."""
    borrowed, *cited = reviewer.search("volume rendering with Bayesian inference").papers[:4]
    name = borrowed.title.partition(":")[0]
    paragraphs = [
        "Earlier systems were slow on any data of a useful size, as many have found [1-3].",
        f"We follow {name}, which applies Bayesian inference to volume rendering of medical scans "
        "where transfer functions blur tissue boundaries.",
    ]
    entries = [
        f"A. Author. {paper.title}. Synthetic, {paper.year}." for paper in (*cited, borrowed)
    ]
    abstract = f"{ABSTRACT} We also show that lookup tables speed up volume rendering."
    new = manuscript(tmp_path / "new.md", paragraphs, entries, abstract)
    return borrowed, manuscript(tmp_path / "old.md", paragraphs, entries[:3]), new


def test_a_suggestion_stands_beside_its_passage_on_one_screen_and_on_the_page(stored, drafts):
    borrowed, old, _ = drafts
    result = document("review", old, "-w", stored.root)
    [review] = result["reviews"]
    missing = {paper["id"]: paper for paper in review["missing"]}
    assert len(missing) >= 10 and missing.keys().isdisjoint(review["cited"])
    assert (missing[borrowed.id]["section"], missing[borrowed.id]["paragraph"]) == ("Background", 1)
    assert missing[borrowed.id]["reason"].startswith("Close to this passage")
    *printed, _ = run("review", old, "-w", stored.root).stdout.splitlines()
    assert len(printed) <= 32 and max(map(len, printed)) <= 80
    with opened(result["report"], **PHONE) as page:
        assert borrowed.title in page.locator(".missing", has_text="We follow").inner_text()
        assert f"{date.today():%B %Y}" in page.inner_text("header") and fits(page)
        assert "forecasts how often it will be cited" in page.inner_text("header")


def test_against_an_earlier_draft_or_its_saved_review(stored, reviewer, drafts, tmp_path):
    borrowed, old, new = drafts
    changes = reviewer.review(new, against=old).reviews[0].changes
    assert [paper.id for paper in changes.missing_now_cited] == [borrowed.id]
    assert (changes.claims_added[0][:12], changes.claims_removed) == ("We also show", [])
    assert changes.score_change
    (saved := tmp_path / "old.json").write_text(json.dumps(reviewer.review(old).to_json()))
    again = reviewer.review(new, against=saved).reviews[0].changes
    assert again.model_copy(update={"against": "old.md"}) == changes
    same = run("review", old, "--against", saved, "-w", stored.root).stdout
    assert "missing citations are the same" in same
    with pytest.raises(raysys.UserError, match="one draft with one earlier"):
        reviewer.review(["Maps", "Trees"], against=old)


def test_a_manuscript_that_cites_nothing_and_is_close_to_nothing_is_outside(reviewer, tmp_path):
    abstract = "We show charts of how rye flour ferments in a cellar, and that bakers read them."
    entries = ["A. Baker. Sourdough at home. Bread, 2001."]
    file = manuscript(tmp_path / "a.md", PARAGRAPHS, entries, abstract, "Sourdough")
    [review] = reviewer.review(file).reviews
    assert (review.outside, review.score.percentile) == (True, None)
    assert "outside the field" in review.warnings[0].message
    assert {paper.closeness for paper in review.prior_work} == {"nothing close"}


def test_a_remake_is_very_close_in_a_review_and_in_a_score(reviewer):
    [original] = reviewer.search(TITLE, count=1).papers
    text = reviewer._reviewer.texts([original.id])[original.id]
    [review] = reviewer.review([text]).reviews
    assert (review.prior_work[0].id, review.prior_work[0].closeness) == (original.id, "very close")
    assert review.score.nearest[0].closeness == "very close"


def test_search_by_each_means_and_within_years_or_a_topic(stored, reviewer):
    def found(*arguments):
        return document("search", *arguments, "-w", stored.root)["papers"]

    papers = found("graph", "layout", "--since", 2018, "--until", 2019, "-n", 5)
    assert len(papers) == 5 and {paper["year"] for paper in papers} <= {2018, 2019}
    assert all("graph layout" in paper["title"] for paper in papers)
    assert not reviewer.search("tumours in hospitals", by="words").papers
    assert "volume" in reviewer.search("tumours in hospitals", by="meaning").papers[0].title
    like = reviewer.search(like=papers[0]["title"].upper(), count=50).papers
    assert len(like) == 50 and papers[0]["id"] not in [paper.id for paper in like]
    topic = reviewer.review(["Volume rendering of medical scans"]).reviews[0].score.topic
    within = reviewer.search("graph layout", topic=topic).papers
    assert len(within) == 10 and not any("graph layout" in paper.title for paper in within)
    rows = csv.DictReader(io.StringIO(run("search", "maps", "--csv", "-w", stored.root).stdout))
    assert [row["id"] for row in rows] == [paper.id for paper in reviewer.search("maps").papers]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "some words"),
        (["maps", "--like", "demo-1"], "either"),
        (["--like", "nothing"], "no paper 'nothing'"),
        (["maps", "--topic", "zebras"], "choose from"),
        (["maps", "--since", "lately"], "not a date"),
        (["maps", "--bib", "mine.bib"], "would be lost"),
    ],
)
def test_a_mistaken_search_exits_2_and_loses_nothing(stored, tmp_path, arguments, message):
    (mine := tmp_path / "mine.bib").write_text("@misc{mine}")
    result = run("search", *arguments, "-w", stored.root)
    assert (result.exit_code, message in result.stderr, mine.read_text()) == (
        2,
        True,
        "@misc{mine}",
    )


def test_text_stays_text_in_bibtex():
    title = r"50% of R&D_costs: }} \input{x} @misc{b, $5 für α"
    paper = CorpusPaper(id="a", title=title, year=2001, citations=None, url=None, doi="10.1/a}_b")
    named = {"authors": ["Bill and Ann's Fund", "Müller, Ö."], "venue": "Proc. Maps & Trees"}
    written = bibtex([paper, paper, *(paper.model_copy(update=named | {"id": n}) for n in "bc")])
    parsed = bibtexparser.parse_string(written)
    assert (len(parsed.entries), parsed.failed_blocks, written.isascii()) == (3, [], True)
    assert written.count("{") == written.count("}") and r"\input" not in written
    assert r"50\% of R\&D\_costs" in parsed.entries[0]["title"]
    assert parsed.entries[1]["author"].startswith("{Bill and Ann's Fund} and M")


def test_claims_come_from_the_body_too_and_are_never_mere_praise():
    praise = "We show that the system is effective and easy to use."
    first, last = (
        "We prove that ropes never cross in planar trees.",
        "We found that pilots tie knots.",
    )
    body = (
        Passage(
            f"Tides are old. {first} In Section 2 we present our harbour maps.", "1 Introduction"
        ),
        Passage("We propose a bisection of the rope for every buoy.", "2 Method"),
        Passage(f"{praise} {last} We prove that ropes in planar trees never cross.", "Conclusion"),
    )
    abstract = "We present Ropes, which bundles the edges of trees."
    draft = Draft("1", "Ropes", f"{abstract} {praise}", None, None, body=body)
    assert claims_in(draft) == {abstract: None, first: "1 Introduction", last: "Conclusion"}
    assert claims_in(replace(draft, abstract=praise, body=())) == {"Ropes": None}


def test_the_ranking_learns_a_habit_of_the_field_and_reads_no_later_paper():
    """Here every paper cites the papers that came just before it, whatever they say."""
    size, draw = 400, np.random.default_rng(0)
    cites = [list(range(max(row - 4, 0), row)) for row in range(size)]
    library = library_of(["A paper"] * size, draw.normal(size=(size, 8)), cites, range(1600, 2000))

    def suggested(library, learn):
        search = Search(library)
        ranking = CitationRanking(library, search)
        if learn:
            ranking.learn(300)
        match = search.match("A paper", library.vectors[350], 350)
        rows, scores = ranking.scores(match, date(1950, 1, 1), [346, 347])
        return rows[np.argsort(-scores)][:2].tolist(), scores

    assert set(suggested(library, learn=True)[0]) == {348, 349}
    assert set(suggested(library, learn=False)[0]) != {348, 349}
    rewired = pa.array(cites[:350] + [[5, 346, 347]] * 50, library.references.type)
    later = replace(library, references=rewired)
    assert suggested(later, False)[1] == pytest.approx(suggested(library, False)[1], abs=1e-4)


def test_advice_works_where_it_is_read(reviewer, tmp_path):
    assert {flag: FLAGS[key].name for flag, key in SETTINGS.items()} == {f: f for f in SETTINGS}
    (file := tmp_path / "a.csv").write_text("Heading\nMaps\n")
    with pytest.raises(raysys.UserError, match=r'settings\["ingest.columns"\] = {"title": "NAME"}'):
        reviewer.review(file)
    assert reviewer.review(file, settings={"ingest.columns": {"title": "Heading"}}).reviews
    assert "--" not in on_page("2 calls failed: --retry-failed asks again.")
    assert on_page("Run it with a higher --max-cost.").endswith("runs this server can change that.")


@pytest.mark.slow
def test_trends_gives_its_key_papers_as_bibtex_and_csv(demo, tmp_path):
    at = ("-w", shutil.copytree(demo[0], tmp_path / "copy"))
    topics = document("trends", "--bib", "key.bib", *at)["topics"]
    ids = [paper["id"] for topic in topics for paper in topic["key_papers"]]
    assert len(bibtexparser.parse_file("key.bib").entries) == len(ids) > 0
    rows = csv.DictReader(io.StringIO(run("trends", "--csv", *at).stdout))
    assert [row["id"] for row in rows] == ids
