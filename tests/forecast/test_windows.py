import numpy as np
import pytest

from raysys import UserError
from raysys.config.forecasting import BacktestSettings
from raysys.forecast.data.field import Calendar, day_number
from raysys.forecast.data.windows import Window, choose_windows, parse_cutoffs, parse_length


def calendar(first, last, count, counted_on, unit="D"):
    days = np.linspace(day_number(first), day_number(last), count).astype(int).astype("M8[D]")
    start = days.astype(f"M8[{unit}]")
    bounds = (start.astype("M8[D]").astype(float), (start + 1).astype("M8[D]").astype(float) - 1)
    return Calendar(
        *bounds, np.full(count, unit == "Y"), np.ones(count, bool), day_number(counted_on)
    )


def chosen(dates, **settings):
    windows, notices = choose_windows(dates, BacktestSettings(**settings))
    return [str(window.cutoff) for window in windows], windows[0].months, notices


def test_ranges_step_by_their_own_unit():
    assert list(map(str, parse_cutoffs("2016..2017, 2024-12..2025-01"))) == [
        *("2016-01", "2017-01", "2024-12", "2025-01")
    ]
    assert (parse_length("2m"), parse_length("2Y")) == (2, 24)


@pytest.mark.parametrize("text", ["2021..2016", "2016..2017-06", "16", "2016-13", "1000..9000"])
def test_bad_cutoffs_are_refused(text):
    with pytest.raises(UserError, match="cutoffs"):
        parse_cutoffs(text)


def test_a_long_field_gets_its_last_six_mature_years():
    years = [f"{year}-01" for year in range(2016, 2022)]
    assert chosen(calendar("2000-01-01", "2023-12-31", 3000, "2024-06-16")) == (years, 12, [])


def test_a_young_field_gets_shorter_windows():
    cutoffs, months, _ = chosen(calendar("2023-01-01", "2024-12-31", 2000, "2025-03-01"))
    assert months < 12
    assert len(cutoffs) >= 3


def test_a_paper_dated_by_year_is_never_split_by_a_cutoff():
    dates = calendar("2010-01-01", "2019-12-31", 1000, "2025-01-01", "Y")
    window = Window(np.datetime64("2015-07"), 24)
    assert dates.end[window.training(dates)].max() == day_number("2014-12-31")
    assert set(dates.start[window.test(dates)]) == {day_number("2016-01-01")}
    with pytest.raises(UserError, match="whole years"):
        chosen(dates, cutoffs="2015", window="6m")


def test_a_cutoff_without_papers_is_left_out_with_a_notice():
    dates = calendar("2010-01-01", "2019-12-31", 1000, "2025-01-01")
    cutoffs, _, notices = chosen(dates, cutoffs="2019..2020")
    assert cutoffs == ["2019-01"]
    assert "2020-01-01 has 0 papers" in notices[0]
