import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR

from raysys.config.load import SettingsOverrides
from raysys.forecast.data.impact import maturity, normal_score
from raysys.forecast.models import METHODS
from raysys.forecast.models.fame import random_edges
from raysys.workspace.folder import Folder
from tests.support import QUICK, history_of, planted_papers, whole

SETTINGS = SettingsOverrides(overrides=QUICK).resolve()

FITTED = [name for name, method in METHODS.items() if not method.prompted]


def history(count=200):
    return history_of(planted_papers(count))


@pytest.mark.parametrize("name", FITTED)
def test_a_stored_model_scores_a_paper_alone_as_it_did_among_others(name, tmp_path):
    forecaster, past = METHODS[name].forecaster, history()
    scores = forecaster.predict(forecaster.fit(past, SETTINGS, 0), whole(past))
    Folder.at(tmp_path).write_tensors("model", forecaster.fit(past, SETTINGS, 0))
    alone = past.take(slice(7, 8))
    again = forecaster.predict(Folder.at(tmp_path).read_tensors("model"), alone)
    assert again == pytest.approx(scores[7:8], abs=1e-6)
    assert scores.std() > 0


@pytest.mark.parametrize("name", FITTED)
def test_equal_counts_and_no_edges_give_finite_scores(name):
    past = history()
    flat = replace(past, weight=past.weight * 0, edges=past.edges[:, :0])
    forecaster = METHODS[name].forecaster
    assert np.isfinite(forecaster.predict(forecaster.fit(flat, SETTINGS, 0), whole(flat))).all()


def test_svr_is_scikit_learns():
    forecaster, past = METHODS["svr"].forecaster, history()
    expected = SVR().fit(past.vectors, past.weight).predict(past.vectors)
    assert forecaster.predict(forecaster.fit(past, SETTINGS, 0), whole(past)) == pytest.approx(
        expected, abs=SVR().tol
    )


def test_kernel_agrees_with_exact_kernel_ridge():
    forecaster, past, options = METHODS["kernel"].forecaster, history(), SETTINGS.kernel
    shared = {"min_df": 2, "sublinear_tf": True}
    words = TfidfVectorizer(ngram_range=(1, 2), stop_words="english", **shared)
    letters = TfidfVectorizer(ngram_range=(4, 4), analyzer="char_wb", **shared)
    gram = rbf_kernel(past.vectors, gamma=options.gamma)
    for weight, tfidf in (
        (options.text_weight, words.fit_transform(whole(past).texts.to_pylist())),
        (options.title_weight, letters.fit_transform(whole(past).titles.to_pylist())),
    ):
        gram += weight * (tfidf @ tfidf.T).toarray()
    age = (past.days.max() - past.days) / 365.25
    among = gram * (1 - options.drift + options.drift * np.outer(0.5**age, 0.5**age))
    as_new = gram * (1 - options.drift + options.drift * 0.5**age)
    trust = 0.5 ** (age / options.half_life_years)
    trust *= maturity(past.days, past.counted_on)
    target = normal_score(past.percentiles())
    mean = np.average(target, weights=trust)
    exact = KernelRidge(options.penalty, kernel="precomputed")
    expected = exact.fit(among, target - mean, trust / trust.mean()).predict(as_new) + mean
    found = forecaster.predict(forecaster.fit(past, SETTINGS, 0), whole(past))
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", ["fame", pytest.param("stack", marks=pytest.mark.slow)])
def test_no_array_of_papers_by_papers_is_made(name):
    forecaster, past = METHODS[name].forecaster, history(16_000)
    settings = SettingsOverrides(overrides={"fame.steps": 2, "kernel.landmarks": 64}).resolve()
    forecaster.fit(history(), settings, 0)  # its imports are not counted
    tracemalloc.start()
    forecaster.fit(past, settings, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16_000**2


@pytest.mark.parametrize("name", ["xgboost", "mlp", "transformer", "tgcn"])
def test_a_baseline_learns_and_varies_with_its_seed(name):
    past, forecaster = history(300), METHODS[name].forecaster
    past = replace(past, weight=past.vectors[:, 0] + past.vectors[:, 1])
    settings = SettingsOverrides(overrides={"networks.steps": 80, "boosting.trees": 60}).resolve()
    first, second = (
        forecaster.predict(forecaster.fit(past, settings, s), whole(past)) for s in (0, 1)
    )
    assert np.corrcoef(first, past.weight)[0, 1] > 0.6
    assert not np.allclose(first, second)


def test_an_ablation_changes_its_one_thing():
    def scores(name, past, **weights):
        settings = SettingsOverrides(
            overrides=QUICK | {f"fame.{n}": w for n, w in weights.items()}
        ).resolve()
        forecaster = METHODS[name].forecaster
        return forecaster.predict(forecaster.fit(past, settings, 0), whole(past)).tolist()

    past = history()
    for loss in ("spine", "inspiration", "vanguard"):
        assert scores(f"fame-no-{loss}", past) == scores("fame", past, **{f"{loss}_weight": 0})
    pairs = [(a, b) for b, cited in enumerate(whole(past).references.to_pylist()) for a in cited]
    cited = replace(past, edges=np.array(pairs).T)
    assert scores("fame", past) != scores("fame-full-graph", past) == scores("fame", cited)


def test_the_random_graph_joins_each_paper_to_eight_strictly_earlier_ones():
    days = np.repeat(np.arange(10.0), 3)
    earlier, later = random_edges(days, 0)
    assert (days[earlier] < days[later]).all()
    assert len(set(zip(earlier, later, strict=True))) == len(later)
    assert np.bincount(later).tolist() == [0] * 3 + [3] * 3 + [6] * 3 + [8] * 21
