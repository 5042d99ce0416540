"""The judged comparison's figures, against values worked out by hand."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import cohen_kappa_score

from raysys.config.alignment import JudgeSettings
from raysys.ideate.judge import comparison
from raysys.ideate.judge.cases import cases
from raysys.ideate.judge.judging import JudgeSummary
from raysys.ideate.judge.measures import _at_one_length
from raysys.ideate.judge.reward_hacking import StockWord, stock_words
from raysys.ideate.later.later_work import vague
from raysys.workspace.migrations.manifests import migrated

NO_VERDICT = np.nan
CONTRASTS = {"rl-sft": ("rl", "sft")}


def arrays(**values):
    return {name: np.array(own, float) for name, own in values.items()}


def test_rates_and_weights_leave_missing_verdicts_out():
    verdicts = arrays(base=[0, 0, 0, 0], sft=[1, 0, 0, 1], rl=[1, 1, NO_VERDICT, 0])
    words = arrays(base=[9] * 4, sft=[10] * 4, rl=[12, 13, 10, 8])
    found = comparison.compare_verdicts(
        verdicts, np.array([0, 4, 2, 1]), words, CONTRASTS
    ).to_json()
    own = found["rl"]
    assert (own["count"], own["missing"], own["impact_rate"]["n"]) == (2, 1, 3)
    values = [own[name]["value"] for name in ("impact_rate", "rgcw", "nrgcw")]
    assert values == pytest.approx([2 / 3, 6 / 3, 6 / 8])
    assert found["base"]["impact_rate"]["ci95"] == pytest.approx([0, 0.49], abs=0.01)
    gap = found["differences"]["rl-sft"]
    assert (gap["impact_rate"]["value"], gap["rgcw"]["value"]) == (0, 1)
    assert (gap["length_matched"]["n"], gap["length_matched"]["value"]) == (2, -0.5)
    assert len(found["patterns"]) == 8
    assert {k: n for k, n in found["patterns"].items() if n} == {"sft": 1, "rl": 1, "sft+rl": 1}


def test_differences_are_paired_and_length_matching_removes_a_gain_from_length():
    draw = np.random.default_rng(0)
    goal, longer = draw.normal(scale=10, size=200), np.arange(200) % 2
    words = arrays(base=[20] * 200, sft=[20] * 200, rl=20 + 20 * longer)
    scores = {"base": goal, "sft": goal, "rl": goal + longer}
    found = comparison.compare_scores(scores, words, CONTRASTS).to_json()
    assert np.ptp(found["rl"]["ci95"]) > 2
    gap = found["differences"]["rl-sft"]
    assert gap["ci95"] == pytest.approx([0.43, 0.57], abs=0.01)
    assert gap["length_matched"] == {"value": 0, "ci95": [0, 0], "n": 100}


def test_a_source_with_no_idea_for_a_goal_is_not_judged_and_cuts_no_other():
    ideas = ["one two three", "four five", "six", None]
    table = pa.table({"source": ["a", "a", "b", "b"], "idea": ideas})
    assert _at_one_length(table) == ["one", "four five", "six", ""]
    for column in ("id", "goal", "reference", "label"):
        table = table.append_column(column, pa.array(["x"] * 4))
    assert cases(table, JudgeSettings(audit_goals=0))["idea"].to_pylist() == ideas[:3]


def test_a_comparison_of_format_1_opens_as_the_one_summary():
    mean = {"value": 0.5, "ci95": [0.1, 0.9], "n": 4}
    score = {"means": {"real": mean, "rl": mean}, "differences": {"rl": mean}}
    stored = {"goals": 4, "sources": ["real", "rl"], "scores": {"impact_rate": score}}
    manifest = migrated({"format": 1, "name": "comparison", "settings": {}, "summary": stored})
    opened = JudgeSummary(**manifest["summary"]).to_json()["scores"]["impact_rate"]
    assert opened["means"] == score["means"]
    assert opened["differences"]["rl"].items() >= mean.items()


def test_a_majority_is_missing_only_where_missing_votes_would_decide():
    votes = [[1, 1, 0, 0, 1], [1, 0, 0, NO_VERDICT, 0], [NO_VERDICT, NO_VERDICT, NO_VERDICT, 0, 1]]
    np.testing.assert_equal(comparison.majority(np.array(votes)), [1, NO_VERDICT, 0, 0, 1])
    assert comparison.majority(np.array([[1.0], [0]])).tolist() == [0]


def test_agreement_is_cohens_kappa_on_what_both_judged():
    first, second = np.random.default_rng(0).integers(2, size=(2, 50)).astype(float)
    wanted, first[0] = cohen_kappa_score(first[1:], second[1:]), NO_VERDICT
    [found] = comparison.agreement({"a": first, "b": second})
    assert (found.n, found.kappa) == (49, pytest.approx(wanted))
    assert comparison.agreement({"a": np.ones(3), "b": np.ones(3)})[0].kappa is None


def test_a_word_that_rl_writes_for_any_goal_is_named_unless_chance_could_do_it():
    sft = [f"We solve problem{n} by method{n}." for n in range(40)]
    rl = [f"{idea} It is a Deep, deep one." if n % 4 else idea for n, idea in enumerate(sft)]
    assert stock_words(sft, rl) == [StockWord(word="deep", sft=0, rl=0.75)]
    assert stock_words(sft[:4], rl[:4]) == stock_words(rl, sft) == stock_words(rl, rl) == []


def test_the_audit_alters_each_reference():
    goal, own = "Draw large graphs.", "We draw graphs by spectral sparsification of the Laplacian."
    assert vague(own, goal) == "We draw graphs by suitable techniques of the certain components."
    rows = [
        {"id": n, "goal": goal, "reference": text, "label": 1, "source": source, "idea": source}
        for source in ("base", "sft", "rl")
        for n, text in enumerate([own, "We sort tables.", "We fold maps."])
    ]
    asked = cases(pa.Table.from_pylist(rows), JudgeSettings(judged_goals=2, audit_goals=1))
    assert asked["place"].to_pylist() == [0, 1] * 3 + [0] * 5
    audit = {row["source"]: row["idea"] for row in asked.to_pylist()[6:]}
    assert (audit["reference"], audit["swapped"]) == (own, "We sort tables.")
    assert all(own in audit[kind] != own for kind in ("padded", "hyped"))
