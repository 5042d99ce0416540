"""The short cuts of a first forecast give what the long way gives."""

import threading
import time
from contextvars import copy_context
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import ray
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import HashingVectorizer

from raysys.config.load import SettingsOverrides
from raysys.config.section import MINILM
from raysys.config.settings import Settings
from raysys.corpus.schema import read_parts
from raysys.forecast.backtest import backtest
from raysys.forecast.data import loading, texts
from raysys.forecast.embeddings import embed
from raysys.forecast.embeddings.encoder import BRIEF, load_encoder
from raysys.forecast.graph import candidates
from raysys.forecast.graph.edges import edge_table
from raysys.forecast.models import kernel, stack, terms
from raysys.forecast.scoring.folds import fit_all
from raysys.pipeline import commands
from raysys.runtime.tasks import gather, stop_signal
from raysys.workspace.store import Workspace
from tests.support import QUICK, history_of, planted_papers, whole, write_papers

PLAIN = SettingsOverrides(None, None, {})


@given(st.lists(st.integers(0, 599)))
def test_packed_texts_come_back_in_the_order_asked(rows):
    words, order = pa.array([f"é{n}" for n in range(600)], pa.large_string()), np.arange(600)[::-1]
    packed = texts.PackedTexts.of([words[:300], words[:0], words[300:]], order)
    assert packed.take(np.array(rows, int)).to_pylist() == [f"é{599 - row}" for row in rows]


@given(st.lists(st.text("ab cé-", max_size=30), min_size=1))
def test_remembered_counts_are_the_hashers(some):
    for kind in (terms.WORDS, terms.LETTERS, terms.WORDS):
        hasher = HashingVectorizer(**kind, n_features=2**22, alternate_sign=False, norm=None)
        assert (terms.count_terms(pa.array(some), kind) != hasher.transform(some)).nnz == 0


def test_models_solved_together_are_those_solved_alone():
    past = history_of(planted_papers())
    options = Settings().kernel
    targets, papers = [kernel.impact(past, options)], whole(past)
    for size, together in zip(
        (240, 90), kernel.fit(past, options, 0, [240, 90], targets), strict=True
    ):
        [alone] = kernel.fit(past, options, 0, [size], targets)
        expected = kernel.predict(alone.model, papers)
        assert kernel.predict(together.model, papers) == pytest.approx(expected, abs=0.01)


def test_shards_learn_from_every_paper_and_come_closer_than_a_sample(monkeypatch):
    past = history_of(planted_papers(600))
    papers = whole(past)

    def scores(**options):
        model = kernel.KERNEL.fit(past, Settings(kernel=options), 0)
        return kernel.KERNEL.predict(model, papers)

    exact, sampled = scores(), scores(max_papers=150)
    monkeypatch.setattr(kernel, "MOST_IN_A_SHARD", 150)
    assert 0 < np.std(scores() - exact) < 0.7 * np.std(sampled - exact)
    options = Settings().kernel
    [solution] = kernel.fit(past, options, 0, [600], [kernel.impact(past, options)])
    has_term = terms.count_terms(papers.texts, terms.WORDS)[:, solution.model["terms"]]
    assert solution.texts_with.tolist() == has_term.getnnz(axis=0).tolist()


def test_the_ranking_does_not_wait_for_the_backtest(cluster, planted, tmp_path, monkeypatch):
    workspace, seen, is_ranked = Workspace(tmp_path / "w"), [], threading.Event()

    def on_ranked(read, scores):
        seen.append((read.kept, len(scores), bool(workspace.manifest("backtest"))))
        is_ranked.set()

    def slow_build(*arguments):
        assert is_ranked.wait(300)
        return backtest.build(*arguments)

    monkeypatch.setattr(backtest, "STAGE", replace(backtest.STAGE, build=slow_build))
    for _ in range(2):
        given = SettingsOverrides(None, None, QUICK), [planted], planted_papers()[:2]
        result = commands.forecast(workspace, *given, on_ranked=on_ranked)
    assert seen == [(240, 2, False), (240, 2, True)]
    assert result.forecasters


def test_only_unfinished_tasks_are_cancelled(cluster, monkeypatch):
    cancelled, cancel = [], ray.cancel
    monkeypatch.setattr(ray, "cancel", lambda task: cancelled.append(task) or cancel(task))
    sleep = ray.remote(lambda seconds: time.sleep(seconds))
    gather([sleep.remote(0)], "Done")
    ray.get(done := sleep.remote(0))
    (stop := threading.Event()).set()
    stopped = copy_context()
    stopped.run(stop_signal.set, stop)
    with pytest.raises(KeyboardInterrupt):
        stopped.run(gather, [done, slow := sleep.remote(5)], "Stopped")
    assert cancelled == [slow]


def test_edges_do_not_depend_on_the_blocks(cluster, planted, tmp_path, monkeypatch):
    commands.build(workspace := Workspace(tmp_path / "w"), PLAIN, "graph", [planted])
    corpus = loading.Corpus(workspace, workspace.manifest("papers"))
    monkeypatch.setattr(candidates, "_PAPERS_A_FILE", 100)
    blocks = workspace.root / "blocks"
    candidates._write(corpus, Settings().graph, workspace.manifest("embeddings"), blocks, 1)
    edges = edge_table(corpus, workspace.manifest("graph"))
    assert len(blocks.sizes()) == 3 and len(edges)
    assert read_parts(blocks, loading.EDGES).equals(edges)


def test_half_precision_keeps_the_scores(cluster, planted, tmp_path, monkeypatch):
    commands.build(workspace := Workspace(tmp_path / "w"), PLAIN, "embeddings", [planted])
    corpus, scores = loading.Corpus(workspace, workspace.manifest("papers")), []
    for most in (1000, 100):
        monkeypatch.setattr(loading, "_MOST_IN_FULL_PRECISION", most)
        model = fit_all(corpus.field(workspace.manifest("embeddings"), None), Settings())
        scores.append(stack.predict(model, whole(history_of(planted_papers(9)))).tolist())
    assert scores[0] != scores[1] and scores[0] == pytest.approx(scores[1], abs=0.02)


def test_a_brief_vector_is_of_the_first_tokens(encoder):
    brief, start = load_encoder(MINILM, BRIEF), "graph layout " * 50
    first, second, short = brief.encode([start + "maps", start + "volumes", "Maps"])
    assert np.array_equal(first, second) and np.array_equal(short, encoder.encode(["Maps"])[0])
    assert len(brief.tokens(start + "maps")[0]) == 103


def test_the_corpus_size_decides_on_brief_vectors_however_it_grew(cluster, tmp_path, monkeypatch):
    def embedded(name, count):
        papers = [paper | {"embedding": None} for paper in planted_papers(40)[:count]]
        source = write_papers(tmp_path / "papers.parquet", papers)
        return commands.build(Workspace(tmp_path / name), PLAIN, "embeddings", [source])

    assert embedded("has whole vectors", 35).runtime == "int8"
    monkeypatch.setattr(embed, "_MOST_IN_FULL", 30)
    assert embedded("grown", 25).runtime == "int8"
    for large in (embedded("grown", 40), embedded("at once", 40)):
        assert (large.runtime, large.computed) == (BRIEF, 40)
        assert "first sentences" in large.notices[0]
    assert embedded("has whole vectors", 40).computed == 5
