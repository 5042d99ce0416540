"""What each of FAME's changes to the paper does to a fit."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from raysys.config.forecasting import FAME_AS_PUBLISHED, FameSettings
from raysys.config.settings import Settings
from raysys.forecast.models import fame
from raysys.workspace.migrations.models import migrated_forecaster
from tests.support import history_of, planted_papers, whole


@pytest.fixture(scope="module")
def history():
    return history_of(planted_papers(200))


def fitted(history, **options):
    return fame.fit(history, Settings(fame=FameSettings(steps=40, batch_size=128, **options)), 0)


def test_with_no_citations_a_text_like_the_newer_ones_scores_higher(history):
    age = (history.days - history.days.mean()) / np.ptp(history.days)
    vectors = history.store.vectors.copy()
    vectors[:, 0] = age
    store = replace(history.store, vectors=vectors)
    uncited = replace(history, store=store, weight=history.weight * 0)
    today = replace(whole(uncited), days=np.full(len(age), history.days.max()))
    assert np.corrcoef(fame.predict(fitted(uncited), today), age)[0, 1] > 0.8


def test_the_date_of_a_later_paper_counts_only_if_time_is_extrapolated(history):
    def scores(model, days_later):
        days = np.full(len(history.days), history.days.max() + days_later)
        return fame.predict(model, replace(whole(history), days=days)).tolist()

    held, extrapolated = fitted(history), fitted(history, extrapolate=True)
    assert scores(held, 0) == scores(held, 900) == scores(extrapolated, 0)
    assert scores(extrapolated, 900) != scores(extrapolated, 0)


def test_only_edges_to_a_higher_ranked_paper_are_drawn(history):
    def share_that_rise(**options):
        steps = fame.batches(history, FameSettings(steps=5, **options), 0)
        earlier, later = history.percentiles()[np.hstack([edges for _, edges in steps])]
        return np.mean(later > earlier)

    assert share_that_rise() == 1
    assert share_that_rise(rising_edges=False) < 0.7


def test_a_large_corpus_takes_more_steps_up_to_three_times_as_many(history):
    def steps(least):
        options = FameSettings(steps=least, passes=2, batch_size=10, half_life_years=None)
        return len(fame.batches(history, options, 0))

    assert [steps(50), steps(20), steps(5)] == [50, 40, 15]


def test_a_model_stored_without_the_later_settings_follows_the_papers_equations(history):
    model = fitted(history, **FAME_AS_PUBLISHED)
    stored = json.loads(model["settings"].tobytes())
    older = json.dumps({name: stored[name] for name in stored.keys() - FAME_AS_PUBLISHED.keys()})
    older_model = model | {"settings": np.frombuffer(older.encode(), np.uint8)}
    third_revision = SimpleNamespace(revision=3, summary={"method": "fame"})
    older_model = migrated_forecaster(older_model, third_revision)
    papers = replace(whole(history), days=history.days + 900)
    assert fame.predict(older_model, papers).tolist() == fame.predict(model, papers).tolist()
