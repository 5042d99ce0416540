from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import spearmanr

from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import ForecasterScores, WindowScores
from raysys.forecast.backtest.trust import within_subject
from raysys.forecast.data.field import REFERENCES
from raysys.forecast.data.windows import Window
from raysys.forecast.models import bibliography, blend, form, kernel, stack
from tests.support import history_of, planted_papers, whole


def split(papers, known):
    everything = history_of(papers)
    return (
        history_of(papers[:known]),
        everything.take(slice(known, None)),
        everything.weight[known:],
    )


def test_it_learns_from_references_caps_form_and_scores_a_draft_with_what_it_has():
    """Impact rests on two things that the text kernel cannot see."""
    papers, draw = planted_papers(900), np.random.default_rng(0)
    for paper in papers:
        references, commas = draw.integers(9), draw.integers(12)
        paper["references"] = paper["references"][:references]
        paper["title"] = " ".join(paper["title"].strip("?").replace(":", "").split()[:5])
        paper["abstract"] = paper["abstract"].replace(",", "") + "," * commas
        paper["citations"] = int(np.exp(2 + references / 3 + commas / 5 + draw.normal() / 2))
    past, new, truth = split(papers, 750)
    model, plain = stack.fit(past, Settings(), 0), new.without_references()
    untitled = replace(plain, titles=pa.repeat("", len(truth)))
    whole, text, idea = (stack.predict(model, view) for view in (new, plain, untitled))
    assert spearmanr(whole, truth)[0] > 0.45 > spearmanr(text, truth)[0]
    assert spearmanr(idea, text)[0] > 0.9  # so leaving out the title escapes nothing
    fuller, fullest = (
        replace(plain, texts=pa.array([text + "," * n for text in new.texts.to_pylist()]))
        for n in (20, 60)
    )
    assert blend.predict(model, fuller).text == pytest.approx(blend.predict(model, fullest).text)


def test_an_earlier_model_has_seen_no_later_label():
    past, options = history_of(planted_papers()), Settings().kernel
    reversed_later = np.concatenate([past.weight[:120], past.weight[:119:-1]])
    scores = []
    for history in (past, replace(past, weight=reversed_later)):
        solutions = kernel.fit(history, options, 0, [240, 120], [kernel.impact(history, options)])
        scores.append([kernel.predict(solution.model, whole(past)) for solution in solutions])
    assert scores[0][1].tolist() == scores[1][1].tolist()
    assert not np.allclose(scores[0][0], scores[1][0])


def test_the_recency_baseline_finds_what_is_new_with_no_citations():
    past, new, truth = split(planted_papers(400), 340)
    models = [
        kernel.RECENCY.fit(history, Settings(), 0)
        for history in (past, replace(past, weight=past.weight[::-1]))
    ]
    first, second = (kernel.RECENCY.predict(model, new) for model in models)
    assert first.tolist() == second.tolist() and spearmanr(first, truth)[0] > 0.3


@pytest.mark.parametrize(("skill", "verdict"), [(0, "near chance"), (1, "it reached")])
def test_a_forecaster_that_knows_only_subjects_is_called_near_chance_within_them(skill, verdict):
    subject, merit, noise, luck = np.random.default_rng(0).normal(size=(4, 600))
    score = 2 * subject + skill * merit + noise / 2  # its second part still holds some subject
    scores = WindowScores(np.arange(600), subject + merit + luck, [score])
    window = Window(np.datetime64("2020-01"), 12)
    assert scores.measure("spearman") > 0.4
    within = ForecasterScores({window: scores.within(subject)}, 100).metrics()
    assert verdict in within_subject(within)


def test_cited_papers_are_measured_without_todays_counts():
    past = history_of(planted_papers())
    plain = bibliography.remember(past, 200, np.zeros(240))
    later = pa.array(whole(past).references.to_pylist()[:200] + [[0, 1, 2]] * 40, REFERENCES)
    changed = replace(past, weight=past.weight[::-1], store=replace(past.store, references=later))
    traits = bibliography.remember(changed, 200, np.zeros(240))["traits"], plain["traits"]
    ordinary = np.flatnonzero(traits[0][:, 0] * traits[1][:, 0])
    assert len(ordinary) > 130 and (traits[0][ordinary] == traits[1][ordinary]).all()
    famous = int(past.weight[:200].argmax())
    lists = [[*ordinary[:2].tolist(), famous, 230], [], None, [famous]]
    draft = replace(past.take(slice(4)), references=pa.array(lists, REFERENCES))
    counts = bibliography.features(plain, draft)[:, 0]
    assert counts == pytest.approx([np.log(3), 0, np.nan, 0], nan_ok=True)
    assert bibliography.as_drafts(plain, draft).references.to_pylist() == [lists[0], *[None] * 3]


def test_form_by_hand():
    titles = ["Foo: a map: why?", "Only a title", ""]
    texts = [f"{titles[0]} It outperforms 12, or 3, at https://x.org", titles[1], "No title"]
    drafts = history_of(planted_papers(9)).take(slice(3))
    table = form.features(replace(drafts, titles=pa.array(titles), texts=pa.array(texts)))
    assert np.expm1(table[0]).round().tolist() == [4, 1, 1, 1, 11, 2, 2, 0, 1, 1, 0]
    assert np.expm1(table[1:, [0, 4]]).round().tolist() == [[3, 3], [0, 2]]
