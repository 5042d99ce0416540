import numpy as np
import pytest

from raysys.forecast.data.impact import percentile_of
from raysys.forecast.scoring.calibration import Calibration
from raysys.study.drafts import judged


def forecasts(correlation, seed):
    score, noise = np.random.default_rng(seed).normal(size=(2, 5000))
    return score, percentile_of(correlation * score + np.sqrt(1 - correlation**2) * noise)


@pytest.mark.parametrize("correlation", [0.3, 0.8])
def test_chances_hold_on_new_forecasts(correlation):
    calibration = Calibration.unpack(Calibration.of(*forecasts(correlation, 0)).pack())
    score, place = forecasts(correlation, 1)
    found, half = judged(calibration.chance(score, 0.1), place), calibration.chance(score, 0.5)
    assert half[score > 1].mean() == pytest.approx((place[score > 1] > 0.5).mean(), abs=0.04)
    assert (np.diff(half[np.argsort(score)]) >= 0).all()
    assert found.brier < found.constant_brier
    for part in (part for part in found.bins if part.n > 300):
        assert part.observed == pytest.approx(part.stated, abs=0.04)


@pytest.mark.parametrize("scale", [0, -1])
def test_a_forecaster_without_skill_says_nothing(scale):
    score, place = forecasts(0.5, 0)
    calibration, drafts = Calibration.of(scale * score, place), np.array([-5.0, 5.0])
    for top in (0.1, 0.5):
        assert calibration.chance(drafts, top) == pytest.approx(top, abs=0.005)
