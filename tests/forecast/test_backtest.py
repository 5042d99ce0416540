import numpy as np
import pytest

from raysys import UserError
from raysys.workspace.store import Workspace
from tests.support import planted_papers, write_papers


def predictions(location):
    workspace = Workspace(location)
    table = workspace.folder(workspace.manifest("backtest")).read_table("predictions.parquet")
    return {(row["forecaster"], row["id"]): row["score"] for row in table.to_pylist()}


def test_no_paper_after_a_cutoff_reaches_training(forecast, tmp_path):
    """Rewrites all of the later papers but a few's text and references. Their scores must hold."""
    papers, draw = planted_papers(), np.random.default_rng(1)
    for paper in papers:
        paper["github_stars"] = None if draw.random() < 0.5 else int(draw.integers(99))
        paper["altmetric"] = None
    later = [paper for paper in papers if paper["published"] >= "2021"]
    probes = [paper["id"] for paper in later[:5]]
    papers[100]["references"].append(later[9]["id"])

    def scores(name):
        source = write_papers(tmp_path / f"{name}.parquet", papers)
        forecast(source, tmp_path / name, backtest__cutoffs="2021")
        return {
            key: score for key, score in predictions(tmp_path / name).items() if key[1] in probes
        }

    before = scores("before")
    for paper in later:
        paper.update(citations=int(draw.integers(9999)), github_stars=5000, altmetric=3.0)
        if paper["id"] not in probes:
            paper.update(
                references=[other["id"] for other in papers[:40]],
                abstract=papers[0]["abstract"] + paper["id"],
                embedding=draw.normal(size=16).tolist(),
            )
    del papers[-20:]
    assert len(before) == 4 * len(probes)
    assert scores("after") == before

    papers[150]["citations"] += 500  # the same check does see a change before the cutoff
    assert all(score != before[key] for key, score in scores("control").items())


def test_every_forecaster_recovers_the_planted_trend(demo):
    _, document = demo
    assert document["forecasters"].keys() == {"default", "fame", "svr", "ridge"}
    for result in document["forecasters"].values():
        assert 0.2 < result["ci95"][0] < result["spearman"] < result["ci95"][1]
        assert [window["cutoff"][:4] for window in result["windows"]] == ["2020", "2021", "2022"]
    assert len(set(document["forecasters"]["fame"]["spearman_by_seed"])) == 2
    default, recency = document["forecasters"]["default"], document["recency"]["spearman"]
    lead = default["text_only"]["spearman"] - recency
    assert default["over_recency"]["difference"] == pytest.approx(lead) and recency > 0.2
    assert 0.3 < default["within_subject"]["spearman"] != default["spearman"]


def test_shuffled_counts_give_no_skill_and_say_so(forecast, tmp_path):
    papers = planted_papers(600)
    counts = np.random.default_rng(0).permutation([paper["citations"] for paper in papers])
    shuffled = [paper | {"citations": count} for paper, count in zip(papers, counts, strict=True)]
    document = forecast(
        write_papers(tmp_path / "a.parquet", shuffled), backtest__forecasters=["default"]
    )
    assert document["trust"].startswith("Do not rely")


def test_a_corpus_of_years_without_references_or_all_counts_works(forecast, tmp_path):
    papers = [
        {
            "title": p["title"],
            "year": p["published"][:4],
            "citations": p["citations"],
            "vector": p["embedding"],
        }
        for p in planted_papers(400)
    ]
    for paper in papers[::10]:
        paper["citations"] = None
    document = forecast(write_papers(tmp_path / "a.parquet", papers), backtest__cutoffs=None)
    assert document["forecasters"]["default"]["spearman"] > 0.3
    assert document["window_months"] == 12
    assert "40 papers have no counts" in str(document["notices"])


def test_one_year_of_papers_is_ranked_with_unknown_trust(forecast, tmp_path):
    papers = [paper | {"published": "2020"} for paper in planted_papers()]
    document = forecast(write_papers(tmp_path / "a.parquet", papers), backtest__cutoffs=None)
    assert document["forecasters"] == {}
    assert "unknown" in document["trust"]
    assert "No backtest is possible" in str(document["notices"])


def test_a_small_corpus_is_refused_before_it_is_embedded(forecast, tmp_path):
    with pytest.raises(UserError, match="too small"):
        forecast("demo:50")
    assert Workspace(tmp_path / "workspace").manifest("embeddings") is None
