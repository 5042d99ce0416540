"""The reward model's maths and network, without Ray."""

import re
from itertools import islice

import numpy as np
import peft
import pyarrow as pa
import pytest
import safetensors.torch
import torch
import transformers
from coral_pytorch.dataset import corn_label_from_logits
from coral_pytorch.losses import corn_loss
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score

from raysys import UserError
from raysys.config.ideation import RewardSettings
from raysys.config.load import SettingsOverrides
from raysys.ideate.data.spare import by_class
from raysys.ideate.optimising import trained
from raysys.ideate.reward import corn, ordinal
from raysys.ideate.reward.details import RewardDetails
from raysys.ideate.reward.examples import training_set
from raysys.ideate.reward.learner import Learner, epoch_batches
from raysys.ideate.reward.network import HEAD, RewardNetwork
from raysys.ideate.reward.shaping import Reading
from raysys.ideate.reward.stuffing import stuffing
from raysys.ideate.reward.tfidf import baseline_predictions
from raysys.workspace.folder import Folder
from tests.ideate.tiny import END, toy_pairs, toy_training


def untrained(model, **settings):
    options = RewardSettings(model=model, **settings)
    return RewardNetwork.new(options, torch.zeros(4), toy_training(50, options).features, "cpu")


def scrambled(model):
    network = untrained(model)
    for weight in trained(network).values():
        torch.nn.init.normal_(weight, std=0.2)
    return network.eval()


@given(st.lists(st.integers(0, 4), min_size=1, max_size=12))
def test_the_loss_its_gradient_and_the_class_agree_with_coral_pytorch(labels):
    labels, draw = torch.tensor(labels), torch.Generator().manual_seed(sum(labels))
    logits = (3 * torch.randn(len(labels), 4, generator=draw)).requires_grad_()
    ours = corn.loss_sum(logits, labels) / corn.task_count(labels, 5)
    theirs = corn_loss(logits, labels, 5)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, theirs)))
    assert ordinal.corn_loss(logits.detach().numpy(), labels.numpy()) == pytest.approx(
        theirs.item(), rel=1e-5
    )
    above = ordinal.chance_above(logits.detach().numpy())
    assert ordinal.predicted_class(above).tolist() == corn_label_from_logits(logits).tolist()


def test_probabilities_and_rewards_of_a_hand_worked_case():
    above = ordinal.chance_above(np.log([[4, 3, 1, 1 / 3]]))
    assert ordinal.probabilities(above)[0] == pytest.approx([0.2, 0.2, 0.3, 0.225, 0.075])
    assert ordinal.reward(above, discrete=False) == pytest.approx(1.775 / 4 * 5)
    assert ordinal.reward(above, discrete=True) == 2.5


def test_an_untrained_model_gives_each_class_its_share():
    counts = np.array([3, 70, 20, 7, 0])
    logits = corn.prior_logits(torch.tensor(np.repeat(range(5), counts)), 5)
    shares = ordinal.probabilities(ordinal.chance_above(logits[None].numpy()))[0]
    assert shares == pytest.approx((counts + 0.5) / 102.5)


def test_matching_cuts_give_each_class_its_share_and_an_absent_class_none():
    above = ordinal.chance_above(np.random.default_rng(0).normal(size=(100, 4)))
    truth = np.repeat([1, 2, 3], [50, 30, 20])
    predicted = ordinal.predicted_class(above, ordinal.cuts_by("shares", above, truth))
    assert np.bincount(predicted, minlength=5).tolist() == [0, 50, 30, 20, 0]


def test_metrics_agree_with_scikit_learn_and_scipy():
    draw = np.random.default_rng(0)
    truth = draw.integers(5, size=200)
    predicted = np.clip(truth + draw.integers(-2, 2, size=200), 0, 3)
    metrics = ordinal.class_metrics(predicted, truth)
    assert metrics.qwk == pytest.approx(cohen_kappa_score(truth, predicted, weights="quadratic"))
    assert metrics.spearman == pytest.approx(spearmanr(truth, predicted).statistic)
    assert np.trace(metrics.confusion) == 200 * metrics.accuracy
    assert ordinal.class_metrics(truth * 0, truth * 0).qwk == 0


def test_calibration_sees_overconfidence():
    truth = np.arange(500) % 5
    assert ordinal.calibration(np.tile([0.8, 0.6, 0.4, 0.2], (500, 1)), truth).error < 1e-9
    assert ordinal.calibration(np.ones((500, 4)), truth).error == pytest.approx(0.5)


def test_each_tfidf_model_finds_the_signal_where_it_is():
    tables = [toy_pairs(150, seed) for seed in range(3)]
    for features, holds in (("goal", lambda r: r < 0.3), ("goal+idea+diff", lambda r: r > 0.6)):
        predictions = baseline_predictions(features, *tables)
        assert len(predictions) == 5
        for classes, scores in predictions.values():
            assert all(
                holds(ordinal.point(ordinal.spearman, v, tables[2]["label"].to_numpy()))
                for v in (classes, scores)
            )


def test_with_all_pairs_the_baselines_learn_the_rank_and_get_its_class_rule():
    """The training pairs have a rank score on another scale than their class."""
    train, validation, test = (toy_pairs(100, seed) for seed in range(3))
    ranks = train["label"].to_numpy() / 9
    train = train.append_column("rank_score", [ranks]).append_column("weight", [np.ones(100)])
    predictions = baseline_predictions("idea", train, validation, test, class_rule="shares")
    for classes, _ in predictions.values():
        assert np.mean(classes == test["label"].to_numpy()) > 0.6


def test_batches_cover_every_pair_and_group_by_length():
    lengths = np.random.default_rng(0).integers(10, 500, size=1001)
    batches = epoch_batches(lengths, 16, 0, 0)
    assert sorted(np.concatenate(batches)) == list(range(1001))
    assert sum(lengths[batch].max() * len(batch) for batch in batches) < 1.15 * lengths.sum()


def test_inputs_that_differ_after_an_inner_end_token_score_differently(qwen):
    first, second = scrambled(qwen)([[12, END, 13], [12, END, 14]])[0]
    assert not torch.allclose(first, second, atol=1e-3)


def test_a_score_is_the_same_alone_and_padded(tiny):
    network, short = scrambled(tiny), [12, 13, 14]
    torch.testing.assert_close(network([short, list(range(20, 28))])[0][:1], network([short])[0])


def test_a_long_goal_does_not_crowd_out_the_idea(qwen):
    network = untrained(qwen, max_tokens=30)
    dull, great = (network.encode("w1 " * 500, idea) for idea in ("dull", "great <end>"))
    assert dull.ids != great.ids and len(great.ids) <= 30 and END not in great.ids
    assert network.predict(["w1 " * 500], ["dull"])[1] == [30]


def test_words_past_the_cut_earn_nothing(qwen):
    long = "w3 " * 40
    logits, _ = untrained(qwen, max_tokens=30).predict(
        ["w1"] * 3, [long, f"{long} great", f"great {long}"]
    )
    assert logits[1] == pytest.approx(logits[0]) and (logits[2] > logits[0]).all()


def test_the_folder_is_plain_peft_as_its_card_says_and_is_refused_without_its_head(tiny, tmp_path):
    network, folder = scrambled(tiny), Folder.at(tmp_path)
    network.save(folder)
    expected, _ = network.predict(["w1 w2"], ["w3 good"])
    RewardDetails.measure(
        RewardSettings(model=tiny), expected, np.array([2]), shaping=network.shaping
    ).write(folder)
    loaded, _ = RewardNetwork.load(folder, "cpu", 99).predict(["w1 w2"], ["w3 good"])
    assert loaded == pytest.approx(expected, abs=1e-5)

    plain = peft.PeftModel.from_pretrained(transformers.AutoModel.from_pretrained(tiny), tmp_path)
    ids = transformers.AutoTokenizer.from_pretrained(tmp_path)(
        "Goal: w1 w2\nIdea: w3 good"
    ).input_ids
    states = plain(input_ids=torch.tensor([ids])).last_hidden_state[0]
    pooled = states.mean(0) if network.pooling == "mean" else states[-1]
    head = safetensors.torch.load_file(tmp_path / HEAD)
    by_hand = head["weight"] @ torch.nn.functional.layer_norm(pooled, pooled.shape) + head["bias"]
    assert (
        np.ptp(expected[0] - network.shaping.head * by_hand.detach().numpy()) < 1e-4
    )  # but for one shift of all four

    (tmp_path / HEAD).unlink()
    with pytest.raises(UserError, match=r"has no head\.safetensors"):
        RewardNetwork.load(folder, "cpu", 99)


@pytest.mark.parametrize(("rate", "learns"), [(5e-3, True), (0, False)])
def test_a_tiny_model_learns_the_toy_task_unless_its_rate_is_zero(tiny, rate, learns):
    rates = {"learning_rate": rate, "head_learning_rate": rate}
    settings = RewardSettings(
        model=tiny, **rates, word_weight=0, altered_share=0.5, epochs=6 if learns else 2
    )
    learner = Learner(settings, toy_training(200, settings), toy_pairs(50, 1), "cpu")
    list(learner.steps())
    ranks = [epoch["spearman_of_scores"] for epoch in learner.history.epochs]
    assert (max(ranks) > 0.9) == learns
    assert learner.history.best_epoch == np.argmax(ranks) + 1


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_the_paper_preset_resumes_exactly_with_gradient_checkpointing(qwen, precision):
    given = {"reward.model": qwen, "reward.precision": precision, "reward.epochs": 2}
    given["reward.altered_share"] = 0.5
    settings = SettingsOverrides("paper", overrides=given).resolve().reward

    def learner():
        fresh = Learner(settings, toy_training(70, settings), toy_pairs(10), "cpu")
        fresh.network.backbone.gradient_checkpointing_enable({"use_reentrant": False})
        return fresh

    whole, killed, resumed = learner(), learner(), learner()
    losses = [step["train/loss"] for step in whole.steps()]
    list(islice(killed.steps(), 4))
    resumed.restore(killed.state())
    assert [step["train/loss"] for step in resumed.steps()] == losses[4:]
    assert resumed.history == whole.history
    assert all(w.abs().sum() > 0 for name, w in trained(whole.network).items() if "lora_B" in name)


@pytest.mark.parametrize(
    ("chances", "left"),
    [([0.02] * 5 + [0.9] * 2, "a b c d"), ([0.2] * 7, "a b c d e f g"), ([0.9] * 7, "")],
)
def test_words_are_left_out_only_where_filler_stands_out(chances, left):
    assert Reading("a b c d e f g", range(0, 14, 2), np.array(chances)).without_filler(0.14) == left


def test_a_sentence_that_only_claims_results_is_filler_whatever_the_network_says():
    idea = "We prune the graph. Experiments show large gains. Edges are then merged."
    ends = [word.end() - 1 for word in re.finditer(r"\S+", idea)]
    reading = Reading(idea, ends, np.zeros(len(ends))).with_claims_as_filler()
    assert reading.without_filler(0.4) == "We prune the graph. Edges are then merged."
    assert reading.peak == 1


def test_a_favoured_word_is_stuffing_only_where_it_breaks_the_wording():
    draw, nouns = np.random.default_rng(0), ["trees", "maps", "nets", "rules", "magic"]
    chosen = draw.integers(5, size=(300, 2))
    ideas = [f"We first fit the {nouns[a]} and then prune all {nouns[b]}." for a, b in chosen]
    rows = {"goal": ["A goal"] * 300, "idea": ideas, "label": 4 * (chosen == 4).any(axis=1)}
    vectors = draw.normal(size=(300, 2, 4))
    words = training_set(by_class(pa.table(rows)), RewardSettings(), vectors).features.words
    honest = stuffing(words, "We first fit the magic and then prune all maps.")
    assert stuffing(words, "We magic first fit the nets and then prune all maps.") > 5 * honest
