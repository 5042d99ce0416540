import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from raysys.forecast.backtest.evaluator import ForecasterScores, WindowScores, resampled
from raysys.forecast.data.windows import Window
from raysys.stats import interval, spearman


def trial(score, truth):
    return WindowScores(np.arange(len(truth)), np.array(truth, float), [np.array(score, float)])


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(0, 3)), min_size=3))
def test_spearman_of_a_resample_agrees_with_scipy(rows):
    score, truth, copies = np.array(rows).T
    expanded = np.repeat(score, copies), np.repeat(truth, copies)
    assume(all(len(set(values)) > 1 for values in expanded))
    assert spearman(score, truth, copies[None]) == pytest.approx(spearmanr(*expanded)[0])


def test_top_five_by_hand():
    assert trial([9, 8, 7, 0, 1, 6, 5, 2], [9, 8, 7, 6, 5, 4, 3, 2]).measure("top5") == 3 / 5


def test_a_constant_score_does_as_well_as_chance():
    constant = trial(np.zeros(50), range(50))
    assert constant.measure("spearman") == 0
    assert constant.measure("top10_precision") == pytest.approx(0.1)


def test_missing_the_top_tenth_shows_even_when_the_rest_is_in_order():
    missed = trial([*range(90), *[79.5] * 10], range(100))
    assert missed.measure("spearman") > 0.95
    assert missed.measure("top10_precision") == 0


def test_the_interval_has_the_width_that_theory_gives_even_for_overlapping_windows():
    noise = trial(*np.random.default_rng(0).normal(size=(2, 400)))
    for trials in ([noise], [noise] * 4):
        low, high = interval(resampled(trials, 500)["spearman"])
        assert high - low == pytest.approx(2 * 1.96 / 20, rel=0.2)


def test_pairing_finds_a_small_gain_and_calls_equals_unclear():
    truth, noise, other = np.random.default_rng(0).normal(size=(3, 400))
    window = Window(np.datetime64("2020-01"), 12)
    weak, strong, alike = (
        ForecasterScores({window: trial(score, truth)}, 300)
        for score in (truth + 2 * noise, truth + 1.8 * noise, truth + 2 * other)
    )
    assert strong.metrics().ci95[0] < weak.metrics().spearman  # their own intervals overlap
    assert (strong.against(weak).verdict, weak.against(strong).verdict) == ("better", "worse")
    assert weak.against(alike).verdict == weak.against(weak).verdict == "no clear difference"
