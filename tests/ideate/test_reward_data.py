"""What the reward model learns from, and the contests that test it. No Ray."""

from datetime import date
from itertools import combinations
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import norm
from sklearn.kernel_ridge import KernelRidge

from raysys import UserError
from raysys.config.ideation import RewardSettings, SampleSettings
from raysys.config.section import MINILM
from raysys.corpus.clean.text import split_sentences
from raysys.forecast.audit import alterations
from raysys.ideate.data.spare import left_over, weighed
from raysys.ideate.data.stratify import draw
from raysys.ideate.reward import negatives
from raysys.ideate.reward.examples import training_set
from raysys.ideate.reward.same_goal import SameGoal, contests
from raysys.ideate.reward.vectors import VectorWeights
from raysys.ideate.rl.guards import phrases
from raysys.stats import unit
from raysys.workspace.migrations.rewards import upgrade_details
from tests.ideate.test_sample import eligible, prose


def test_exactly_what_was_added_to_an_idea_is_marked_as_filler():
    idea, others = "We prune each tree. Then we grow it again.", ["It maps stars to jars."]
    for seed in range(300):
        spoiler = negatives.Spoiler(
            "Find cats.", idea, ["deep"], "Seek dogs.", others, Random(seed)
        )
        text, is_filler = negatives.joined(spoiler.altered())
        real = "".join(letter for letter, added in zip(text, is_filler, strict=True) if not added)
        assert any(is_filler)
        assert sorted(split_sentences(real.strip())) in [
            sorted(kept) for n in range(3) for kept in combinations(split_sentences(idea), n)
        ]


def test_the_network_reads_a_draw_that_favours_new_pairs_and_the_words_read_all(encoder):
    columns = {"published": [date(2000 + n // 10, 1, 1) for n in range(200)], "label": [0] * 200}
    texts = {"goal": [f"goal{n // 2}" for n in range(200)], "idea": list(map(str, range(200)))}
    options = RewardSettings(network_pairs=40)
    pairs = weighed(pa.table(columns | texts | {"rate": np.arange(200.0)}), 200, options)
    train = training_set(pairs, options, np.random.default_rng(0).normal(size=(200, 2, 8)))
    read = np.array(train.pairs["idea"].to_pylist(), int)
    assert (len(read), np.median(read) > 150, len(train.features.words.terms) > 100) == (
        40,
        True,
        True,
    )
    assert train.example(3, 0, options) == train.example(3, 0, options)


def test_with_every_pair_a_landmark_the_vector_features_are_kernel_ridge_regression():
    draw = np.random.default_rng(0)
    vectors, weights = draw.normal(size=(80, 2, 6)), draw.uniform(0.2, 1, 60)
    points, target = unit(vectors.sum(axis=1)), 5 + draw.normal(size=60)
    ours = VectorWeights.fit(vectors[:60], target, weights).scores(vectors[60:])
    kernel = np.exp(2 * (points @ points[:60].T - 1)) + 1e4  # the constant frees the intercept
    exact = KernelRidge(0.3, kernel="precomputed").fit(kernel[:60], target, weights)
    theirs = exact.predict(kernel[60:])
    assert ours - ours.mean() == pytest.approx(theirs - theirs.mean(), abs=0.02)


def test_a_contest_is_decided_by_the_ideas_alone(encoder):
    subjects = [
        "rain",
        "birds",
        "tax",
        "wheat",
        "roads",
        "sleep",
        "music",
        "fire",
        "coral",
        "chess",
        "steel",
        "maps",
    ]
    rows = [
        {"goal": f"{verb} {subject}", "idea": idea, "rank_score": rank}
        for subject in subjects
        for verb, idea, rank in (("Study", "good", 1.0), ("Studying", "poor", 0.0))
    ]
    rivals = contests(pa.Table.from_pylist(rows), MINILM)
    by_goal = np.array([goal.startswith("Study ") * 1.0 for goal in rivals["goal"].to_pylist()])
    by_idea = np.array(rivals["idea"].to_pylist()) == "good"
    result = SameGoal.measure(by_idea * 1.0, {"goal": by_goal})
    assert (result.contests, result.accuracy, result.baselines) == (12, 1, {"goal": 0.5})
    assert SameGoal.measure(by_goal[:8], {}).accuracy is None


def test_a_later_format_is_refused():
    with pytest.raises(UserError, match="newer raysys"):
        upgrade_details({"format": 6})


def test_training_shares_no_wording_with_the_audit():
    def wordings(module):
        texts = (t for value in vars(module).values() if type(value) is tuple for t in value)
        return {phrase for text in texts for phrase in phrases(str(text), 4)}

    assert wordings(alterations) and wordings(negatives)
    assert not wordings(alterations) & wordings(negatives)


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
        later = left_over(pool.table, drawn.table["id"], summary, options, later=True).table
        assert str(min(later["published"].to_pylist())) >= summary.cutoffs[1]
        assert not used & {int(n) % 700 for n in later["id"].to_pylist()}
        assert str(max(spare.table["published"].to_pylist())) < summary.cutoffs[1]
    else:
        assert len(left) == 500
