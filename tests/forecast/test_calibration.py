import numpy as np
import pytest

from raysys.forecast.data.impact import percentile_of
from raysys.forecast.scoring.calibration import Calibration, interval_score
from raysys.study.drafts import judged


def forecasts(correlation, seed):
    score, noise = np.random.default_rng(seed).normal(size=(2, 5000))
    return score, percentile_of(correlation * score + np.sqrt(1 - correlation**2) * noise)


@pytest.mark.parametrize("correlation", [0.3, 0.8])
def test_intervals_and_chances_hold_on_new_forecasts(correlation):
    calibration = Calibration.unpack(Calibration.of(*forecasts(correlation, 0)).pack())
    score, place = forecasts(correlation, 1)
    found = judged(calibration.top_chance(score), *calibration.interval(score).T, place)
    assert found.coverage.value == pytest.approx(0.8, abs=0.02)
    assert found.constant_interval_score == pytest.approx(90, abs=0.1)
    assert found.gain.ci95[0] > 0
    assert found.brier < found.constant_brier
    for part in (part for part in found.bins if part.n > 300):
        assert part.observed == pytest.approx(part.stated, abs=0.04)


@pytest.mark.parametrize("scale", [0, -1])
def test_a_forecaster_without_skill_says_nothing(scale):
    score, place = forecasts(0.5, 0)
    calibration, drafts = Calibration.of(scale * score, place), np.array([-5.0, 5.0])
    assert calibration.interval(drafts).ravel() == pytest.approx([10, 90] * 2, abs=0.1)
    assert calibration.top_chance(drafts) == pytest.approx(0.1, abs=0.005)


def test_the_interval_score_by_hand():
    assert interval_score(np.array(20), np.array(60), np.array([30, 15, 70])).tolist() == [
        40,
        90,
        140,
    ]
