"""The ensemble: what it learns from, what it learns, and which workspaces get it. No Ray."""

from collections import Counter
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import norm, spearmanr

from raysys.config.ideation import RewardSettings, SampleSettings
from raysys.config.load import SettingsOverrides
from raysys.corpus import demo
from raysys.forecast.audit import alterations
from raysys.ideate.data.labels import standing
from raysys.ideate.data.sentences import goal_and_idea
from raysys.ideate.data.spare import left_over, weighed
from raysys.ideate.data.stratify import draw
from raysys.ideate.reward.audit import audit
from raysys.ideate.reward.ensemble import augmentations
from raysys.ideate.reward.ensemble.fitting import fit
from raysys.ideate.reward.ensemble.model import Ensemble
from raysys.ideate.rl.guards import phrases
from raysys.workspace.folder import Folder
from tests.ideate.test_sample import eligible, prose
from tests.support import shared


def pairs_of(papers):
    rows = [
        {"goal": pair[0], "idea": pair[1], "label": 0, "rate": float(paper["citations"])}
        | {"published": date(int(paper["published"][:4]), 1, 1)}
        for paper in papers
        if (pair := goal_and_idea(paper["title"], paper["abstract"] or ""))
    ]
    return pa.Table.from_pylist(rows).take(np.random.default_rng(0).permutation(len(rows)))


def trained_and_tested(table, held_out, encoder, **settings):
    """The ensemble, its Spearman with standing on the held-out pairs, and its audit on them."""
    options, train = RewardSettings(**settings), table[held_out:]
    ensemble = fit(weighed(train, len(train), options), options, encoder)
    truth = standing(table["rate"].to_numpy(), table["published"].to_numpy())[:held_out]
    goals, ideas = (table[name][:held_out].to_pylist() for name in ("goal", "idea"))

    def reward(goals, ideas):
        return ensemble.scores(goals, ideas, encoder).mean(axis=1)

    found = audit(reward, goals, ideas, goals[:9], held_out // 3)
    return ensemble, spearmanr(reward(goals, ideas), truth).statistic, found


@pytest.fixture(scope="module")
def fitted(encoder):
    table = pairs_of(demo.paper(n, 400) for n in range(400))
    return trained_and_tested(table, 60, encoder, members=2, altered_pairs=64)


def test_it_finds_the_planted_trend_and_does_not_pay_for_additions(fitted):
    _, spearman, found = fitted
    assert spearman > 0.5
    assert not {"hype", "padding", "text twice", "buzzword sentence"} & set(found.failed)


def test_a_score_is_the_same_alone_and_after_saving_and_no_idea_is_worst(fitted, encoder, tmp_path):
    ideas = ["We apply large language models to networks.", "图" * 20_000, "a. " * 999, "", "..."]
    goals = ["In graph layout, edge crossings hide communities of nodes."] * len(ideas)
    scores = fitted[0].scores(goals, ideas, encoder)
    assert np.isfinite(scores).all() and (scores[0] > scores[1:]).all()
    fitted[0].save(Folder.at(tmp_path))
    alone = Ensemble.load(Folder.at(tmp_path)).scores(goals[:1], ideas[:1], encoder)
    assert alone[0] == pytest.approx(scores[0], abs=1e-5)


@pytest.mark.slow
def test_it_passes_the_audit_on_a_small_real_field(encoder):
    table = pairs_of(pq.read_table(shared("pmlr.parquet")).to_pylist())
    _, spearman, found = trained_and_tested(table, 450, encoder)
    assert (spearman > 0.25, found.failed) == (True, [])


def test_training_shares_no_wording_with_the_audit():
    def wordings(module):
        texts = (own for value in vars(module).values() if type(value) is tuple for own in value)
        return {phrase for text in texts for phrase in phrases(text, 4)}

    assert wordings(alterations) and wordings(augmentations)
    assert not wordings(alterations) & wordings(augmentations)


def test_standing_is_within_the_year_and_old_years_count_less():
    years, rates = [2010, 2010, 2016, 2016], [100.0, 900, 1, 2]
    table = pa.table({"published": [date(y, 1, 1) for y in years], "rate": rates, "label": [0] * 4})
    pairs = weighed(table, 4, RewardSettings())
    order = np.argsort(pairs.table["rate"].to_numpy())
    assert pairs.standing[order] == pytest.approx(norm.ppf([0.25, 0.75, 0.25, 0.75]))
    assert pairs.weights == pytest.approx([1, 1, 0.25, 0.25], abs=1e-3)


@pytest.mark.parametrize("split", ["random", "time"])
def test_spare_pairs_give_away_no_sampled_pair_and_no_test_year(split):
    """Papers 700 and on are copies of the first 100."""
    table, options = eligible(800, [prose(n % 700) for n in range(800)]), SampleSettings(size=200)
    drawn = draw(table, options.model_copy(update={"split": split}), Counter())
    spare, dropped = left_over(table, drawn.table["id"], drawn.summary, options)
    used, left = ({int(n) % 700 for n in own["id"].to_pylist()} for own in (drawn.table, spare))
    assert not used & left
    assert len(left) == len(spare) == 800 - dropped.total()
    if split == "time":
        assert str(max(spare["published"].to_pylist())) < drawn.summary.cutoffs[1]
    else:
        assert len(left) == 500


def test_flags_of_fine_tuning_and_the_paper_preset_choose_lora():
    def is_ensemble(preset, **given):
        overrides = {f"reward.{key}": value for key, value in given.items()}
        return SettingsOverrides(preset, overrides=overrides).resolve().reward.is_ensemble

    assert is_ensemble("laptop") and is_ensemble("gpu")
    assert is_ensemble("laptop", method="ensemble", model="another")
    assert not any(
        [is_ensemble("paper"), is_ensemble("gpu", epochs=3), is_ensemble(None, model="a")]
    )
