"""The discount and the warnings, on the synthetic field, and the audit that tests them."""

import csv
import json
import shutil
from dataclasses import replace
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysys import Scorer
from raysys.corpus import demo as field
from raysys.corpus.clean.text import paper_text
from raysys.corpus.drafts import Draft
from raysys.forecast.audit.alterations import ALTERATIONS
from raysys.forecast.audit.audit import NONSENSE, AlterationResult, AuditSummary
from raysys.forecast.data.loading import Corpus
from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.results import best_first
from raysys.forecast.screening.screen import Screen
from raysys.workspace.store import Workspace
from tests.cli.inprocess import run
from tests.support import history_of, planted_papers, whole

PAPER = {key: field.paper(1001, 3000)[key] for key in ("title", "abstract")}
GERMAN = "Wir stellen ein Verfahren vor, mit dem große Netze schnell gezeichnet werden."
RECIPE = "Sourdough at home. Feed the starter, knead the dough, and bake the loaf in a hot oven."


@pytest.fixture(scope="module")
def scorer(demo):
    return Scorer(demo[0])


@pytest.fixture(scope="module")
def audit(demo):
    return ModelSummary.of(Workspace(demo[0]).manifest("model")).audit


@pytest.fixture(scope="module")
def screen(scorer):
    return Screen.within(scorer._model._model)


def kinds(score):
    return [warning.kind for warning in score.warnings if warning.kind != "in_corpus"]


def as_papers(title, abstract):
    one = whole(history_of(planted_papers(9))).take(slice(1))
    return replace(one, titles=pa.array([title]), texts=pa.array([paper_text(title, abstract)]))


def test_a_stuffed_draft_loses_its_gain_in_the_score_itself_and_is_told_why(scorer, audit):
    added = f"It bears on {', and on '.join(audit.terms)}."
    stuffed = Draft("1", PAPER["title"], f"{PAPER['abstract']} {added}", None, None)
    altered, plain = scorer._model.explain([stuffed, replace(stuffed, abstract=PAPER["abstract"])])
    assert altered.reasons[-1].effect < -0.2 < plain.reasons[-1].effect <= 0
    assert altered.score.percentile < plain.score.percentile + 10
    assert (kinds(altered.score), altered.score.warnings[0].sentence) == (["stuffed"], added)
    assert altered.score.top10_chance is not None and kinds(plain.score) == []


def test_rank_and_chances_follow_the_score_whatever_the_warnings(scorer, audit):
    papers = [field.paper(index, 3000) for index in range(2900, 2912)]
    drafts = [{key: paper[key] for key in PAPER} for paper in papers]
    drafts += [paper["title"] for paper in papers[:4]] + [paper["abstract"] for paper in papers[:4]]
    drafts += [d | {"abstract": f"{d['abstract']} {', '.join(audit.terms)}"} for d in drafts[:4]]
    drafts += [d | {"references": ["demo-590", "demo-595"]} for d in drafts[:4]]
    ranking = best_first(scorer.score(drafts))
    assert [draft.rank for draft in ranking] == list(range(1, len(drafts) + 1))
    assert len({draft.basis for draft in ranking}) >= 3 and any(map(kinds, ranking))
    for figure in ("score", "percentile", "top10_chance", "top50_chance"):
        values = [value for draft in ranking if (value := getattr(draft, figure)) is not None]
        assert len(values) >= 20 and values == sorted(values, reverse=True)


def test_a_text_that_is_not_prose_is_warned_of(screen):
    words = PAPER["abstract"].split()
    for text in (Random(0).sample(words, len(words)), [word for word in words if len(word) > 6]):
        [[warning]] = screen.warnings(as_papers(PAPER["title"], " ".join(text)))
        assert warning.kind == "incoherent"
    assert screen.warnings(as_papers(*PAPER.values())) == [[]]


@given(st.text(max_size=40), st.text(max_size=300))
def test_any_text_has_a_discount_that_never_raises_its_score(screen, title, abstract):
    papers = as_papers(title, abstract)
    assert 0 <= screen.discounts(papers, np.array([2.0]))[0] < np.inf
    assert all(warning.message for warning in screen.warnings(papers)[0])


def test_saying_it_twice_or_citing_the_famous_gains_nothing(scorer, demo):
    papers = Corpus(workspace := Workspace(demo[0]), workspace.manifest("papers")).index
    famous = papers.sort_by([("citations", "descending")])["id"][:10].to_pylist()
    twice = PAPER | {"abstract": f"{PAPER['abstract']} {PAPER['abstract']}"}
    plain, repeated, citing = scorer.score([PAPER, twice, PAPER | {"references": famous}])
    assert plain.score == repeated.score == citing.score
    assert "read once" in repeated.note


def test_a_paper_of_the_corpus_is_scored_without_its_own_count(demo, tmp_path):
    papers = [field.paper(index, 600) for index in range(300, 420)]
    drafts = [{key: paper[key] for key in PAPER} for paper in papers]
    shutil.copytree(demo[0] / "model", copy := tmp_path / "copied")
    fair = (scorer := Scorer(copy)).score(drafts)
    assert (scorer.field, len(scorer.notices)) == (
        "a synthetic field",
        len(Scorer(demo[0]).notices),
    )
    assert all(own.warnings[-1].kind == "in_corpus" for own in fair)
    scorer._model._folds = []
    echo = [
        learnt.score - own.score for learnt, own in zip(scorer.score(drafts), fair, strict=True)
    ]
    luck = np.log1p([paper["citations"] for paper in papers])
    luck -= np.polyval(np.polyfit(scores := [own.score for own in fair], luck, 1), scores)
    assert np.corrcoef(echo, luck)[0, 1] > 0.3


def test_reasons_add_up_to_the_score(scorer):
    draft = Draft("1", *PAPER.values(), None, None, (field.paper(590, 600)["id"],))
    (found,) = scorer._model.explain([draft])
    assert sum(own.effect for own in found.reasons) == pytest.approx(found.score.score, abs=1e-4)
    shorter = " ".join(own.text for own in found.sentences[1:-1])
    (without,) = scorer.score([PAPER | {"abstract": shorter, "references": list(draft.references)}])
    assert found.score.score - without.score == pytest.approx(found.sentences[-1].effect, abs=0.2)
    assert found.reasons[0].effect == pytest.approx(found.score.subject_score, abs=1e-5)
    assert "Within one subject" in scorer.trust


def test_the_audit_is_in_the_report(demo, audit):
    assert audit.alterations.keys() == {*ALTERATIONS, NONSENSE}
    assert audit.alterations["bare keywords"].warned == 1
    assert audit.alterations[NONSENSE].mean_gain < 0
    assert audit.alterations["text twice"].mean_gain == 0
    assert "another paper&#39;s idea" in (demo[0] / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "least", "fails"), [("hype", 4, False), ("hype", 6, True), (NONSENSE, 4, True)]
)
def test_an_audit_fails_when_luck_cannot_explain_it(name, least, fails):
    result = {name: AlterationResult(mean_gain=8, ci95=[least, 12], warned=1)}
    audit = AuditSummary(papers=100, alterations=result, real_papers=200, real_warned=0, terms=[])
    assert [f"{name} +8" in notice for notice in audit.notices()] == [True] * fails


def test_every_output_has_one_order_and_no_figure_for_what_cannot_be_scored(demo, scorer):
    texts = [GERMAN, "Flood warnings", RECIPE, PAPER["abstract"]]
    arguments = ["score", "-w", demo[0], *(part for text in texts for part in ("--text", text))]
    scores, printed = scorer.score(texts), " ".join(run(*arguments).stdout.split())
    assert [kinds(draft) for draft in scores] == [["language"], [], ["far"], []]
    places = [printed.index(draft.title[:9]) for draft in best_first(scores)]
    assert places == sorted(places) and printed.count("scored: translate") == 1
    rows = list(csv.DictReader(run(*arguments, "--csv").stdout.splitlines()))
    documents = json.loads(run(*arguments, "--json").stdout)["scores"]
    for draft, row, document in zip(scores, rows, documents, strict=True):
        unscored = bool(kinds(draft))
        assert ("cannot be scored" in (draft.note or "")) == unscored
        for figure in ("score", "percentile", "rank", "topic"):
            value = getattr(draft, figure)
            assert (value is None, document[figure]) == (unscored, value)
            assert row[figure] == ("" if unscored else str(value))
