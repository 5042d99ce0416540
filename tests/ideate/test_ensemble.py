"""The ensemble: what it learns from, what it learns, and which workspaces get it. No Ray."""

import json
from datetime import date
from functools import cache
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import norm, spearmanr

from raysys import UserError
from raysys.config.ideation import RewardSettings, SampleSettings
from raysys.config.load import SettingsOverrides
from raysys.corpus import demo
from raysys.forecast.audit import alterations
from raysys.ideate.data.labels import rank_scores
from raysys.ideate.data.sentences import goal_and_idea
from raysys.ideate.data.spare import left_over, weighed
from raysys.ideate.data.stratify import draw
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.audit import audit
from raysys.ideate.reward.details import RewardDetails
from raysys.ideate.reward.ensemble import augmentations, penalties
from raysys.ideate.reward.ensemble.fitting import fit_backbone
from raysys.ideate.reward.ensemble.model import Ensemble
from raysys.ideate.reward.ensemble.training import choose_examples
from raysys.ideate.reward.ordinal import Scale
from raysys.ideate.reward.scorer import TrainedReward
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
    """The ensemble, its Spearman with the rank score on the held-out pairs, and its audit there."""
    vector = cache(lambda text: encoder.encode([text])[0])
    cached = SimpleNamespace(encode=lambda texts: np.stack(list(map(vector, texts))))
    options = RewardSettings(**settings)
    pairs = weighed(table[held_out:], len(table), options)
    altered, fillers = choose_examples(pairs, options)
    backbone = fit_backbone(pairs, altered, fillers, options, cached)
    groups = penalties.make_groups(pairs.take(altered), backbone, options, cached)
    readings, members = penalties.read_groups(groups, backbone, cached), options.members
    networks = [penalties.train_network(readings, n, members, 0)[0] for n in range(members)]
    ensemble = Ensemble(backbone, networks)
    truth = rank_scores(table["rate"].to_numpy(), table["published"].to_numpy())[:held_out]
    goals, ideas = (table[name][:held_out].to_pylist() for name in ("goal", "idea"))

    def reward(goals, ideas):
        return ensemble.scores(goals, ideas, cached).mean(axis=1)

    audited = audit(reward, goals, ideas, goals[:9], held_out // 3)
    return ensemble, spearmanr(reward(goals, ideas), truth).statistic, audited


@pytest.fixture(scope="module")
def fitted(encoder):
    table = pairs_of(demo.paper(n, 400) for n in range(400))
    return trained_and_tested(table, 60, encoder, members=2, altered_pairs=64)


@pytest.fixture
def stored(fitted, tmp_path):
    folder, scale = Folder.at(tmp_path), Scale(1.0, [0.0] * 4)
    fitted[0].save(folder)
    logits, truth = scale.logits(np.arange(5.0)), np.arange(5)
    RewardDetails.measure(RewardSettings(), logits, truth, runtime="int8", scale=scale).write(
        folder
    )
    return folder


def test_it_finds_the_planted_trend_and_does_not_pay_for_additions(fitted):
    _, spearman, audited = fitted
    assert spearman > 0.5
    assert not {"hype", "padding", "text twice", "buzzword sentence"} & set(audited.failed)


def test_a_score_is_the_same_alone_and_after_saving_and_no_idea_is_worst(fitted, encoder, stored):
    ideas = ["We apply large language models to networks.", "图" * 20_000, "a. " * 999, "", "..."]
    goals = ["In graph layout, edge crossings hide communities of nodes."] * len(ideas)
    scores = fitted[0].scores(goals, ideas, encoder)
    assert np.isfinite(scores).all() and (scores[0] > scores[1:]).all()
    alone, _ = TrainedReward(stored).chances(goals[:1], ideas[:1])
    assert alone == pytest.approx(ordinal.chance_above(np.full((1, 4), scores[0].mean())), abs=1e-5)


def test_an_ensemble_stored_as_one_epoch_is_read_and_a_later_format_is_refused(stored):
    details, content = RewardDetails.read(stored), json.loads(stored.read("reward.json"))
    assert not content.keys() & {"epochs", "best_epoch"}
    content |= {"format": 2, "pairs": 340, "epochs": [content.pop("validation")], "best_epoch": 1}
    stored.write("reward.json", json.dumps(content).encode())
    assert RewardDetails.read(stored) == details
    stored.write("reward.json", json.dumps(content | {"format": 4}).encode())
    with pytest.raises(UserError, match="newer raysys"):
        TrainedReward(stored)


@pytest.mark.slow
def test_it_passes_the_audit_on_a_small_real_field(encoder):
    table = pairs_of(pq.read_table(shared("pmlr.parquet")).to_pylist())
    _, spearman, audited = trained_and_tested(table, 450, encoder)
    assert (spearman > 0.25, audited.failed) == (True, [])


def test_training_shares_no_wording_with_the_audit():
    def wordings(module):
        texts = (t for value in vars(module).values() if type(value) is tuple for t in value)
        return {phrase for text in texts for phrase in phrases(text, 4)}

    assert wordings(alterations) and wordings(augmentations)
    assert not wordings(alterations) & wordings(augmentations)


def test_the_rank_score_is_within_the_year_and_old_years_count_less():
    years, rates = [2010, 2010, 2016, 2016], [100.0, 900, 1, 2]
    columns = {"published": [date(y, 1, 1) for y in years], "rate": rates, "label": [0] * 4}
    pairs = weighed(
        pa.table(columns | {"goal": list("abcd"), "idea": list("abcd")}), 4, RewardSettings()
    )
    ranks = pairs.sort_by("idea")["rank_score"].to_numpy()
    assert ranks == pytest.approx(norm.ppf([0.25, 0.75, 0.25, 0.75]))
    assert pairs["weight"].to_numpy() == pytest.approx([1, 1, 0.25, 0.25], abs=1e-3)


@pytest.mark.parametrize("split", ["random", "time"])
def test_spare_pairs_give_away_no_sampled_pair_and_no_test_year(split):
    """Papers 700 and on are copies of the first 100."""
    pool, options = eligible(800, [prose(n % 700) for n in range(800)]), SampleSettings(size=200)
    drawn, summary, _ = draw(pool, options.model_copy(update={"split": split}))
    spare = left_over(pool.table, drawn.table["id"], summary, options)
    used, left = ({int(n) % 700 for n in rows.table["id"].to_pylist()} for rows in (drawn, spare))
    assert not used & left
    assert len(left) == len(spare.table) == 800 - spare.dropped.total()
    if split == "time":
        assert str(max(spare.table["published"].to_pylist())) < summary.cutoffs[1]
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
