import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import raysys
from raysys.corpus.demo import paper
from raysys.review.claims import claims_of
from tests.cli.inprocess import document, run
from tests.corpus.documents import lines, pdf
from tests.review.conftest import ABSTRACT, TITLE
from tests.support import write_papers

DRAFT = ("--title", TITLE, "--text", ABSTRACT)


def reviewed(workspace, **draft):
    opened = workspace if isinstance(workspace, raysys.Reviewer) else raysys.Reviewer(workspace)
    result = opened.review([{"title": TITLE, "abstract": ABSTRACT} | draft])
    return result, result.reviews[0]


def test_a_copied_model_gives_the_whole_review(demo, tmp_path):
    copy = shutil.copytree(demo[0] / "model", tmp_path / "copy")
    title = "Wildfire detection with large language models"
    abstract = (
        "Wildfires burn for hours before anyone notices the smoke. We present a system for "
        "wildfire detection that combines large language models with satellite images. We show "
        "that a method for flood warning can draw on Bayesian inference too."
    )
    result = document("review", "--title", title, "--text", abstract, "-w", copy)
    [review] = result["reviews"]
    assert (review["title"], review["abstract"]) == (title, abstract)
    assert sum(own["effect"] for own in review["reasons"]) == pytest.approx(
        review["score"]["score"], abs=1e-4
    )
    assert "titles and abstracts of 600 papers of a synthetic field" in result["searched"]
    found = review["prior_work"]
    assert len({own["id"] for own in found}) == 10
    assert "wildfire detection" in found[0]["title"].lower()
    for own in found:
        source = paper(int(own["id"].removeprefix("demo-")), 600)
        assert own["passage"] in source["abstract"]
        assert (own["citations"], own["cited"], own["url"]) == (source["citations"], None, None)
    first, second = review["claims"]
    assert "large language models" in first["prior_work"][0]["passage"]
    assert "Bayesian inference" in second["prior_work"][0]["passage"]
    assert found[0]["title"] in Path(result["report"]).read_text()
    assert reviewed(demo[0], title=title, abstract=abstract)[0].to_json()["reviews"] == [review]


def test_the_terminal_shows_each_part_and_text_stays_text(stored, reviewer, tmp_path):
    cited = reviewed(reviewer)[1].prior_work[1]
    rows = [
        {"title": TITLE, "abstract": ABSTRACT, "references": [cited.id, "10.1000/elsewhere"]},
        {"id": "\x1b[2Jb", "title": "[bold]Maps[/x]"},
    ]
    (tmp_path / "drafts.json").write_text(json.dumps(rows))
    page = tmp_path / "page.html"
    result = run("review", tmp_path / "drafts.json", "--html", page, "--verbose", "-w", stored.root)
    printed = " ".join(result.stdout.split())
    for part in (
        *("2 references, 1 of them", "We show that Bayesian", "percentile", "Text."),
        *("Searched the titles", ", cited)", ", not cited)", "Claim by claim", "[bold]Maps[/x]"),
        page.name,
    ):
        assert part in printed
    assert "\x1b" not in printed
    assert page.exists()
    assert not (stored.root / "reviews").is_folder()


def test_review_and_score_take_manuscripts_and_corrections(stored, tmp_path):
    files, at = [tmp_path / "a.pdf", tmp_path / "b.md"], ("-w", stored.root)
    files[0].write_bytes(pdf(lines(TITLE, 90, 18) + lines("Abstract", 130) + lines(ABSTRACT, 150)))
    files[1].write_text(f"# Maps\n\n## Abstract\n\n{ABSTRACT}\n")
    scores = document("score", *files, *at)["scores"]
    assert [own["title"] for own in scores] == [TITLE, "Maps"]
    page = ("--html", tmp_path / "page.html")
    [review] = document("review", files[1], "--title", TITLE, *page, *at)["reviews"]
    assert (review["origin"], review["score"]["score"]) == ("b.md", scores[0]["score"])
    assert "goes by its abstract" in review["remarks"][0]
    assert document("score", *DRAFT, *at)["scores"][0]["score"] == scores[0]["score"]
    assert run("score", files[0], "--text", "One", "--text", "Two", *at).exit_code == 2


def test_what_a_draft_cites_and_its_date(reviewer):
    first, second, *_ = reviewer.review([ABSTRACT]).reviews[0].prior_work
    broken = f"[7] A Author, {second.title.replace(' lan', ' lan- ')} In Proc VIS"
    drafts = {
        "abstract": [ABSTRACT] * 3,
        "references": [[first.id, broken], None, None],
        "published": [None, "2017-01-01", "2001"],
    }
    citing, dated, oldest = reviewer.review(pd.DataFrame(drafts)).reviews
    assert [own.cited for own in citing.prior_work] == [True, True] + [False] * 8
    assert max(own.year for own in dated.prior_work) < 2017
    assert (citing.searched, "(2014 to 2016)" in dated.searched) == (None, True)
    assert (oldest.prior_work, "early enough" in oldest.searched) == ([], True)


def test_an_earlier_model_searches_its_corpus_or_else_its_titles(stored, reviewer, tmp_path):
    beside, _ = reviewed(reviewer)
    alone, review = reviewed(shutil.copytree((stored.root / "model").path, tmp_path / "model"))
    assert "Searched the titles and abstracts of 240" in beside.searched
    assert "Searched the titles of 240" in alone.searched
    assert TITLE.lower() in review.prior_work[0].passage
    assert review.score.score == beside.reviews[0].score.score
    assert any("An earlier release fitted" in notice for notice in alone.notices)


def test_without_a_model_and_then_without_vectors(released):
    shutil.rmtree(released.root / "model")
    result, review = reviewed(released.root)
    assert (review.score, review.reasons, len(review.prior_work)) == (None, [], 10)
    assert "`raysys fit` adds one" in result.notices[-1]
    shutil.rmtree(released.root / "embeddings")
    result, review = reviewed(released.root)
    assert "by words and their citations" in result.searched
    assert "`raysys embed`" in result.notices[-1]
    assert TITLE.lower() in review.prior_work[0].title
    assert reviewed(released.root, title="Zebras", abstract="")[1].prior_work == []


def test_one_command_makes_a_library_of_papers_with_no_counts(cluster, released, tmp_path):
    """They replace a fitted corpus, whose model is then of no use. Their vectors are cached."""
    keys = ("title", "abstract", "published")
    papers = [{k: paper(n, 240)[k] for k in keys} | {"doi": f"10.1000/{n}"} for n in range(12)]
    source, at = write_papers(tmp_path / "mine.parquet", papers), ("-w", released.root)
    assert "`raysys embed SOURCE`" in run("review", *DRAFT, "-w", tmp_path / "none").stderr
    assert document("embed", source, *at)["papers"] == 12
    result = document("review", "--text", papers[4]["abstract"], *at)
    [review] = result["reviews"]
    assert "12 papers of mine.parquet (2014), by words and meaning" in result["searched"]
    assert (review["score"], review["prior_work"][0]["url"]) == (None, "https://doi.org/10.1000/4")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to review"),
        (["nowhere.pdf"], "nowhere.pdf"),
        (["--text", "Maps", "--html", "paper.pdf"], "name a .html file"),
        (["--text", "Maps", "--llm", "gpt"], "not a language model"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(tmp_path, arguments, message):
    result = run("review", *arguments, "-w", tmp_path)
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in result.stderr


def test_claims_leave_out_background_and_housekeeping():
    sentences = [
        "Large graphs are hard for many people to read.",
        "We propose Ropes, available at https://example.org, to bundle their edges.",
        "The bundles follow the hierarchy of the nodes.",
        "We demonstrate the usefulness of this on three data sets.",
        "Our code is at https://example.org/code for all to use.",
    ]
    assert claims_of("Title", " ".join(sentences)) == sentences[1:3]
    assert claims_of("Title", sentences[0]) == sentences[:1]
    assert claims_of("Title", "") == ["Title"]
    many = [f"Our step {n} moves each of the nodes." for n in range(9)] + sentences[1:2]
    assert claims_of("", " ".join(many)) == [*many[:4], many[-1]]
