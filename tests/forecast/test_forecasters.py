import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR

from raysys.config.load import Choices
from raysys.forecast import topics
from raysys.forecast.encoder import unit
from raysys.forecast.field import History, Papers, day_number
from raysys.forecast.forecasters import METHODS
from raysys.forecast.impact import maturity, normal_score
from raysys.workspace.folder import Folder
from tests.support import planted_papers

SETTINGS = Choices(overrides={"fame.steps": 10}).resolve()

FITTED = [name for name, method in METHODS.items() if not method.prompted]


def history(count=200):
    papers = planted_papers(count)
    return History(
        texts=pa.array([paper["abstract"] for paper in papers]),
        vectors=unit([paper["embedding"] for paper in papers]),
        days=np.array([day_number(paper["published"]) for paper in papers]),
        weight=np.log1p([paper["citations"] for paper in papers]),
        year_only=np.zeros(count, bool),
        edges=np.stack([np.arange(count - 6), np.arange(6, count)]),
        counted_on=day_number("2025-06-30"),
    )


@pytest.mark.parametrize("name", FITTED)
def test_a_stored_model_scores_a_paper_alone_as_it_did_among_others(name, tmp_path):
    forecaster, past = METHODS[name].forecaster, history()
    scores = forecaster.predict(forecaster.fit(past, SETTINGS, 0), past)
    Folder.at(tmp_path).write_tensors("model", forecaster.fit(past, SETTINGS, 0))
    alone = Papers(past.texts[7:8], past.vectors[7:8], past.days[7:8])
    again = forecaster.predict(Folder.at(tmp_path).read_tensors("model"), alone)
    assert again == pytest.approx(scores[7:8], abs=1e-6)
    assert scores.std() > 0


@pytest.mark.parametrize("name", FITTED)
def test_equal_counts_and_no_edges_give_finite_scores(name):
    past = history()
    flat = History(**vars(past) | {"weight": past.weight * 0, "edges": past.edges[:, :0]})
    forecaster = METHODS[name].forecaster
    assert np.isfinite(forecaster.predict(forecaster.fit(flat, SETTINGS, 0), flat)).all()


def test_svr_is_scikit_learns():
    forecaster, past = METHODS["svr"].forecaster, history()
    expected = SVR().fit(past.vectors, past.weight).predict(past.vectors)
    assert forecaster.predict(forecaster.fit(past, SETTINGS, 0), past) == pytest.approx(expected)


def test_kernel_agrees_with_exact_kernel_ridge():
    forecaster, past, options = METHODS["kernel"].forecaster, history(), SETTINGS.kernel
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    tfidf = words.fit_transform(past.texts.to_pylist()).toarray()
    gram = rbf_kernel(past.vectors, gamma=options.gamma) + options.text_weight * tfidf @ tfidf.T
    trust = 0.5 ** ((past.days.max() - past.days) / 365.25 / options.half_life_years)
    trust *= maturity(past.days, past.counted_on)
    target = normal_score(past.standing())
    mean = np.average(target, weights=trust)
    exact = KernelRidge(options.penalty, kernel="precomputed")
    expected = exact.fit(gram, target - mean, trust / trust.mean()).predict(gram) + mean
    found = forecaster.predict(forecaster.fit(past, SETTINGS, 0), past)
    assert found == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", ["fame", "kernel"])
def test_no_array_of_papers_by_papers_is_made(name):
    forecaster, past = METHODS[name].forecaster, history(16_000)
    settings = Choices(overrides={"fame.steps": 2, "kernel.landmarks": 64}).resolve()
    forecaster.fit(history(), settings, 0)  # its imports are not counted
    tracemalloc.start()
    forecaster.fit(past, settings, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16_000**2


def test_topics_are_named_by_what_sets_them_apart():
    texts = ["the study of graph graphs edges"] * 5 + ["the study of volume voxels"] * 5
    vectors = np.repeat(np.eye(2, dtype=np.float32), 5, axis=0)
    topic = topics.assign(vectors, topics.find_centroids(vectors, 5, 0))
    names = topics.name_topics(texts, topic, 2)
    assert names[topic[0]].startswith("edges, graph")
    assert "graphs" not in names[topic[0]]
    assert names[topic[9]].startswith("volume, voxels")
