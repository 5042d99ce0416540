"""A bare title gives away its publisher, which must not raise the figure that is quoted."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from raysys.workspace.store import Workspace
from tests.support import planted_papers, write_papers


def test_the_figure_for_drafts_is_from_papers_with_abstracts(forecast, tmp_path):
    papers, draw = planted_papers(), np.random.default_rng(0)
    for number, paper in enumerate(papers):  # only the publisher says anything about the counts
        paper.update(citations=int(draw.integers(20)), references=None)
        if number % 2:
            paper.update(abstract=None, citations=paper["citations"] + 500)
            paper["title"] += ": a chapter of the handbook"
    options = {"backtest__forecasters": ["default"], "backtest__cutoffs": "2021"}
    document = forecast(write_papers(tmp_path / "a.parquet", papers), **options)
    result, workspace = document["forecasters"]["default"], Workspace(tmp_path / "workspace")
    table = workspace.folder(workspace.manifest("backtest")).read_table("predictions.parquet")
    whole = {paper["id"] for paper in papers if paper["abstract"]}
    rows = [(row["score"], row["weight"]) for row in table.to_pylist() if row["id"] in whole]
    honest = spearmanr(rows).statistic
    assert result["with_abstracts"]["spearman"] == pytest.approx(honest)
    assert honest < result["spearman"] - 0.2
    assert f"real impact at Spearman {honest:.2f}" in document["trust"]
    assert f"bare titles included, the first is {result['spearman']:.2f}" in document["trust"]
    assert "papers with abstracts" in (tmp_path / "workspace/report.html").read_text()
    calibrated = workspace.manifest("model").summary["calibration"]
    tested = calibrated["metrics"]["windows"]
    assert sum(w["n"] for w in tested) == calibrated["papers"] < 0.6 * 48 * len(tested)
