import numpy as np
import pyarrow as pa
import pytest

from raysys import UserError
from raysys.corpus.schema import PAPERS
from raysys.forecast.data.field import REFERENCES, day_number
from raysys.forecast.data.labels import DatedCitations
from raysys.workspace.store import Workspace
from tests.forecast.test_backtest import predictions
from tests.support import planted_papers, write_papers

TWO = {"backtest__forecasters": ["default", "svr"], "backtest__cutoffs": "2021"}


def days(*dates):
    return np.array(list(map(day_number, dates)))


def test_a_years_count_is_known_only_when_the_year_is_over():
    counts = [[{"year": 2019, "count": 1}, {"year": 2020, "count": 10}], [], None]
    column = pa.array(counts, PAPERS.field("citations_by_year").type)
    dated = DatedCitations.yearly(column, day_number("2024-01-01"))
    known = [dated.before(day)[0] for day in days("2019-12-31", "2020-07-01", "2021-01-01")]
    assert known == [0, 1, 11]
    assert dated.before(np.inf) == pytest.approx([11, 0, np.nan], nan_ok=True)
    assert dated.within(1, days("2018-03-01", "2018", "2018")).before(np.inf)[0] == 1


def test_a_citation_from_inside_is_dated_by_the_citing_paper():
    ends = days("2010-05-01", "2011-12-31", "2014-02-01")
    dated = DatedCitations.inside(pa.array([None, [0], [0, 1]], REFERENCES), ends)
    assert dated.before(day_number("2012-01-01")).tolist() == [1, 0, 0]
    assert dated.within(3, ends).before(np.inf).tolist() == [1, 1, 0]


def with_yearly_counts():
    papers = planted_papers()
    for paper in papers:
        years = range(int(paper["published"][:4]), 2025)
        each = paper["citations"] // len(years)
        paper["citations_by_year"] = [{"year": year, "count": each} for year in years]
    return papers


@pytest.mark.parametrize("yearly", [True, False])
def test_known_labels_have_nothing_from_after_the_cutoff(forecast, tmp_path, yearly):
    papers, draw = with_yearly_counts() if yearly else planted_papers(), np.random.default_rng(0)

    def scores(name):
        source = write_papers(tmp_path / f"{name}.parquet", papers)
        document = forecast(source, tmp_path / name, backtest__labels="known", **TWO)
        assert (document["labels"], "yearly" in document["dated_by"]) == ("known", yearly)
        assert ("likely too low" in document["trust"]) != yearly
        assert "made before each cutoff" in (tmp_path / name / "report.html").read_text()
        return predictions(tmp_path / name)

    before = scores("before")
    for paper in papers:
        paper["citations"] = int(draw.integers(999))
        for entry in paper.get("citations_by_year", []):
            entry["count"] += int(draw.integers(99)) * (entry["year"] >= 2021)
        if paper["published"] >= "2022":
            paper["references"] = [other["id"] for other in papers[100:140]]
    assert scores("after") == before
    assert len(set(before.values())) > 40


def test_a_horizon_is_the_target_and_calibration_uses_yearly_counts(forecast, tmp_path):
    papers = with_yearly_counts()
    papers[170]["citations_by_year"] = None
    options = TWO | {"backtest__cutoffs": "2021,2023", "impact__horizon": 3}
    document = forecast(write_papers(tmp_path / "a.parquet", papers), **options)
    workspace = Workspace(tmp_path / "workspace")
    table = workspace.folder(workspace.manifest("backtest")).read_table("predictions.parquet")
    weights = dict(zip(table["id"].to_pylist(), table["weight"].to_pylist(), strict=True))
    expected = 4 * papers[171]["citations_by_year"][0]["count"]
    assert 8 ** weights["demo-171"] - 1 == pytest.approx(expected) != 0
    assert "demo-170" not in weights
    assert "From 2023-01-01 on, the yearly counts end before" in str(document["notices"])
    assert workspace.manifest("model").summary["calibration"]["labels"] == "known"
    result, trust = document["forecasters"]["default"], document["trust"]
    live, hindsight = (own["text_only"]["spearman"] for own in (result["live"], result))
    assert f"agreed with real impact at Spearman {live:.2f}" in trust
    assert f"learning from today's counts, it reaches {hindsight:.2f}" in trust
    assert 'id="live"' in (tmp_path / "workspace/report.html").read_text()


def test_without_dates_on_citations_both_are_refused_before_embedding(forecast, tmp_path):
    source = write_papers(
        tmp_path / "a.parquet", [p | {"references": None} for p in planted_papers()]
    )
    for options in ({"backtest__labels": "known"}, {"impact__horizon": 3}):
        with pytest.raises(UserError, match="needs citations with dates"):
            forecast(source, **options)
    assert Workspace(tmp_path / "workspace").manifest("embeddings") is None
