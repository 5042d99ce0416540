"""Each of FAME's equations against a case worked by hand."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from raysys.config.forecasting import FAME_AS_PUBLISHED, FameSettings, ImpactSettings
from raysys.forecast.data.field import History, PaperStore, day_number
from raysys.forecast.data.impact import cohorts, impact_weight
from raysys.forecast.models import losses
from raysys.forecast.models.fame import FameLoss
from raysys.forecast.models.manifold import Manifold, encode_time

NAN = float("nan")


def weight(**signals):
    return impact_weight({k: np.array(v, float) for k, v in signals.items()}, ImpactSettings())


def test_impact_weight():
    # log_8(64) + log_8(10 * 0.7 + 1) + ln(e) + log_4(64)
    found = weight(
        citations=[63], influential_citations=[0.7], github_stars=[math.e - 1], altmetric=[63]
    )
    assert found == pytest.approx([2 + 1 + 1 + 3])
    assert weight(citations=[7, 0], altmetric=[NAN, NAN]) == pytest.approx([1, 0])


def test_a_missing_signal_does_not_rank_a_paper_low():
    found = weight(citations=[1, 10, 100, 1000, NAN], github_stars=[5, 50, 500, NAN, NAN])
    assert np.all(np.diff(found[:4]) > 0)
    assert np.isnan(found[4])


def test_cohorts_are_years_then_quarters_and_never_tiny():
    dates = {
        "2010-03-01": 3,
        "2011-02-01": 15,
        "2011-11-01": 15,
        "2020-02-01": 20,
        "2020-05-01": 22,
    }
    days = np.repeat([day_number(day) for day in dates], list(dates.values()))
    found = cohorts(days, np.zeros(len(days), bool), day_number("2021-01-01"))
    assert np.bincount(found).tolist() == [33, 20, 22]


def tiny_manifold(pace=0):
    """Hidden units are large, where GELU is the identity: z = (x1, cos), mu = (E, sin)."""
    sizes = {"time_dim": 2, "topic_dim": 1, "latent_dim": 2, "hidden_dim": 2}
    settings = FameSettings(**sizes, time_turn=0.5, dropout=0, time_step=1, pace=pace)
    network = Manifold(1, 2, 10, settings)
    network.topic_base.weight.data = tensor([[3.0], [5.0]])
    for mlp, picks in ((network.mapper, [0, 2]), (network.spine, [0, 1])):
        mlp[0].weight.data, mlp[0].bias.data = torch.eye(3)[picks], torch.full((2,), 10.0)
        mlp[2].weight.data, mlp[2].bias.data = torch.eye(2), torch.full((2,), -10.0)
    return network


def test_equations_2_and_3_and_the_momentum():
    network, time = tiny_manifold(), tensor([5.0, 0.0, 5.0])  # angles of pi/2, 0 and pi/2
    z = network.place(tensor([[1.0], [2.0], [3.0]]), time)
    spine, momentum = network.spine_and_momentum(tensor([1, 0, 1]), time)
    late, early = 1 - math.sin(0.4 * math.pi), math.sin(0.1 * math.pi)
    torch.testing.assert_close(z, tensor([[1.0, 0], [2, 1], [3, 0]]))
    torch.testing.assert_close(spine, tensor([[5.0, 1], [3, 0], [5, 1]]))
    torch.testing.assert_close(momentum, tensor([[0, late], [0, early], [0, late]]))


def test_a_spine_drifts_by_its_pace_each_year():
    topic, time = tensor([0, 0]), tensor([1.0, 0.5])  # the end of ten years, and five before it
    drift = tiny_manifold(0.2).spine_at(topic, time) - tiny_manifold().spine_at(topic, time)
    torch.testing.assert_close(drift, tensor([[0.0, 0], [-1, 0]]))


def test_equation_4():
    assert losses.spine_loss(tensor([[3.0, 4], [1, 1]]), tensor([[0.0, 0], [1, 0]])) == (25 + 1) / 2


def test_equation_5():
    # Jumps (2, 0) and (0, 1) have cosines 1 and 0 with the momentum.
    earlier, later = tensor([[1.0, 1], [0, 0]]), tensor([[3.0, 1], [0, 1]])
    momentum = tensor([[5.0, 0], [5, 0]])
    assert losses.inspiration_loss(earlier, later, momentum, 0.5, 0) == ((0 + 4) + (0.5 + 1)) / 2
    assert losses.inspiration_loss(earlier[:0], later[:0], momentum[:0], 0.5, 0) == 0


def test_equation_6():
    score, leads = tensor([0.2, 0.9, 0.3, -0.5]), tensor([True, True, False, False])
    found = losses.vanguard_loss(score, leads, tensor([1.0, 0.5, 0.9, 0.9]))
    assert found.item() == pytest.approx((0.8 + 0 + 0.3 + 0) / 4)
    assert losses.vanguard_margin(np.array([2.0, 3, 6]), 0.2) == pytest.approx([0.2, 0.4, 1])
    assert losses.vanguard_margin(np.array([2.0, 2]), 0.2) == pytest.approx([0.2, 0.2])


def test_the_graded_vanguard_loss():
    found = losses.graded_vanguard_loss(tensor([0.5, 0.0]), tensor([1.0, -1]), tensor([0.6, 0.2]))
    assert found.item() == pytest.approx((0.6 * 0.25 + 0.2 * 1) / 0.8)


def test_equation_7():
    # z = (3, 1) and (7, 1); both spines are (3, 0); the momentum points along (0, 1).
    vectors, zeros = np.array([[3], [7]], np.float32), np.zeros(2)
    store = PaperStore(None, vectors, zeros, None, None)
    history = History(store, np.arange(2), np.array([5.0, 9]), None, None, 0)
    weights = {"spine_weight": 2, "inspiration_weight": 3, "vanguard_weight": 5}
    options = FameSettings(**weights, **FAME_AS_PUBLISHED, align_margin=0.5)
    objective = FameLoss(history, zeros, np.array([0, 0]), options)
    found = objective(tiny_manifold(), np.array([0, 1]), np.array([[0], [1]]))
    spine, inspiration, vanguard = (1 + 17) / 2, 0.5 + 16, (1 + (1 - 1 / math.sqrt(17))) / 2
    assert found.item() == pytest.approx(2 * spine + 3 * inspiration + 5 * vanguard, rel=1e-4)


def test_equation_8():
    z, spine, momentum = tensor([[4.0, 5]]), tensor([[1.0, 1]]), tensor([[0.0, 2]])
    assert losses.impact_score(z, spine, momentum, 0).item() == pytest.approx(4 / 5)
    assert losses.impact_score(z, spine, momentum, 12).item() == pytest.approx(4 / 13)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2), st.integers(0, 9)), min_size=1))
def test_the_neighbourhood_median_is_its_definition(papers):
    weights, topic, time = np.array(papers, float).T
    expected = [np.median(weights[(topic == c) & (abs(time - t) <= 2)]) for _, c, t in papers]
    assert losses.neighbourhood_median(weights, topic, time, 2).tolist() == expected


def test_later_times_keep_moving_away_from_the_past():
    encoded = encode_time(torch.linspace(0, 1.5, 31), 64, 0.5)
    assert torch.all((encoded[20:, None] - encoded[:21]).norm(dim=-1).argmin(dim=1) == 20)
