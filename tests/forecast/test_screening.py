"""The screen, on the synthetic field, and the audit that tests it."""

import csv
import shutil
from functools import partial
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysys import Scorer
from raysys.config.settings import Settings
from raysys.corpus import demo as field
from raysys.corpus.drafts import Draft
from raysys.forecast.audit.alterations import ALTERATIONS
from raysys.forecast.audit.audit import AlterationResult, AuditSummary
from raysys.forecast.data.loading import Corpus
from raysys.forecast.models import stack
from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.results import best_first
from raysys.forecast.screening.screen import Screen
from raysys.workspace.store import Workspace
from tests.cli.inprocess import run

PAPER = {key: field.paper(1001, 3000)[key] for key in ("title", "abstract")}


@pytest.fixture(scope="module")
def scorer(demo):
    return Scorer(demo[0])


@pytest.fixture(scope="module")
def audit(demo):
    return ModelSummary.of(Workspace(demo[0]).manifest("model")).audit


@pytest.fixture(scope="module")
def screen(demo):
    workspace = Workspace(demo[0])
    papers = Corpus(workspace, workspace.manifest("papers")).field(
        workspace.manifest("embeddings"), None
    )
    history = papers.history(papers.calendar.counted, Settings().impact)
    return Screen.fit(history, partial(stack.predict, stack.fit(history, Settings(), 0)))


def kinds(score):
    return [warning.kind for warning in score.warnings if warning.kind != "in_corpus"]


def test_a_stuffed_draft_is_pointed_at_and_ranked_after_sound_and_short_ones(scorer, audit):
    added = f"It bears on {', and on '.join(audit.terms)}."
    stuffed = PAPER | {"abstract": f"{PAPER['abstract']} {added}"}
    scores = scorer.score([stuffed, {"title": "Volume rendering with lookup tables"}, PAPER])
    assert [own.group for own in best_first(scores)] == ["full", "short", "warned"]
    assert scores[0].score > scores[2].score and scores[0].rank == 3
    assert (kinds(scores[0]), scores[0].warnings[0].sentence) == (["stuffed"], added)
    assert (scores[0].top10_chance, kinds(scores[2])) == (None, [])


def test_each_kind_of_nonsense_has_its_warning(screen):
    words = PAPER["abstract"].split()
    texts = {
        "order of prose": " ".join(Random(0).sample(words, len(words))),
        "list of keywords": ", ".join(word for word in words if len(word) > 6),
        '"de"': "Wir stellen ein Verfahren vor, mit dem große Netze schnell gezeichnet werden.",
    }
    for said, text in texts.items():
        assert said in screen.warnings(PAPER["title"], text)[-1].message
    title = "Sourdough starters for Nordic bakeries"
    assert screen.warnings(title, PAPER["abstract"])[-1].sentence == title
    assert screen.warnings(*PAPER.values()) == []


@given(st.text(max_size=40), st.text(max_size=300))
def test_any_text_can_be_screened(screen, title, abstract):
    assert all(warning.message for warning in screen.warnings(title, abstract))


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


def test_the_audit_is_in_the_report(demo, audit):
    assert audit.alterations.keys() == ALTERATIONS.keys()
    assert audit.alterations["bare keywords"].warned == 1
    assert audit.alterations["text twice"].mean_gain == 0
    assert "another paper&#39;s idea" in (demo[0] / "report.html").read_text()


@pytest.mark.parametrize(("slipped", "fails"), [(0.12, False), (0.2, True)])
def test_an_audit_fails_when_luck_cannot_explain_it(slipped, fails):
    result = {"hype": AlterationResult(mean_gain=5, warned=0, slipped=slipped)}
    audit = AuditSummary(papers=100, alterations=result, real_papers=200, real_warned=0, terms=[])
    assert ["hype 20%" in notice for notice in audit.notices()] == [True] * fails


def test_the_terminal_and_the_csv_have_the_order_and_warnings_of_the_json(demo, audit, scorer):
    texts = [", ".join(audit.terms * 2), "Flow maps", PAPER["abstract"]]
    arguments = ["score", "-w", demo[0], *(part for text in texts for part in ("--text", text))]
    scores, printed = scorer.score(texts), run(*arguments).stdout
    places = [printed.index(own.title[:9]) for own in best_first(scores)]
    assert places == sorted(places) and "warning, incoherent" in printed
    rows = list(csv.DictReader(run(*arguments, "--csv").stdout.splitlines()))
    assert [(int(row["rank"]), row["warnings"]) for row in rows] == [
        (own.rank, "; ".join(warning.kind for warning in own.warnings)) for own in scores
    ]
