"""DataFrames in a notebook, and tables of any size on Ray Data."""

import pandas as pd
import pytest

import raysys
from raysys.corpus import demo as field
from raysys.pipeline import bulk
from tests.cli.inprocess import document, run
from tests.support import QUICK, planted_papers

MARKUP = "<script>Sourdough</script>"


def drafts(count):
    papers = [field.paper(index, 3000) for index in range(3000 - count, 3000)]
    return pd.DataFrame(papers)[["title", "abstract"]]


def test_dir_lists_the_api():
    assert {"Scorer", "run_forecast", "UserError"} <= set(dir(raysys))


def test_a_frame_of_drafts_gives_a_frame_with_its_index(demo):
    scorer, frame = raysys.Scorer(demo[0]), drafts(3).set_axis([7, 7, 2])
    scores = scorer.score(frame)
    assert list(scores.index) == [7, 7, 2]
    assert list(scores["score"]) == [s.score for s in scorer.score(frame.to_dict("records"))]
    assert sorted(scores["rank"]) == [1, 2, 3]
    assert list(scorer.score(frame["title"]).index) == [7, 7, 2]


def test_a_frame_of_pairs_gives_a_frame_with_its_index(released):
    pairs = pd.DataFrame({"goal": "Lay out graphs", "idea": ["Ask.", "Sort."]}, index=["b", "a"])
    model = raysys.RewardModel(released.root)
    expected = [score.reward for score in model.score(pairs.to_dict("records"))]
    assert model.score(pairs)["reward"].to_dict() == dict(zip("ba", expected, strict=True))


def test_a_frame_of_papers_is_a_corpus_and_the_result_shows_in_a_notebook(cluster, tmp_path):
    papers = pd.DataFrame(planted_papers()).set_index("id")
    papers["published"] = pd.to_datetime(papers["published"])
    papers.loc["demo-3", "citations"] = None
    mine = pd.DataFrame({"title": [MARKUP], "embedding": [papers["embedding"].iloc[-1]]})
    settings = QUICK | {"backtest.forecasters": ["default"]}
    result = raysys.run_forecast(papers, workspace=tmp_path, drafts=mine, settings=settings)
    assert (result["ingest"]["kept"], result["ingest"]["with_counts"]) == (240, 239)
    assert result.to_pandas()["nearest_1_id"][0] == "demo-239"
    assert "&lt;script&gt;Sourdough" in result._repr_html_()
    fitted = (tmp_path / "model/manifest.json").read_bytes()
    raysys.run_forecast(papers, workspace=tmp_path, settings=settings)
    assert (tmp_path / "model/manifest.json").read_bytes() == fitted


def test_a_scorer_goes_to_workers(demo):
    import ray.data

    scorer, frame = raysys.Scorer(demo[0]), drafts(6)
    scored = ray.data.from_pandas(frame).map_batches(scorer.score, batch_format="pandas")
    assert list(scored.to_pandas()["score"]) == list(scorer.score(frame)["score"])


def test_a_table_is_scored_in_parts_that_a_second_run_keeps(demo, tmp_path, monkeypatch):
    frame = drafts(20)
    frame.loc[5], frame.loc[12] = (MARKUP, "Feed the starter, and bake. " * 9), ("", "")
    frame.assign(owner="A").to_csv(file := tmp_path / "drafts.csv", sep=";", index=False)
    monkeypatch.setattr(bulk, "_SIZES", (8, 5))
    arguments = ("score", file, "-w", demo[0], "--out-dir", out := tmp_path / "scores")
    result, expected = document(*arguments), document(*arguments[:4])["scores"]
    assert (result["drafts"], "passed over" in result["notices"][0]) == (19, True)
    stored = pd.read_parquet(out)
    assert list(stored["id"]) == [score["id"] for score in expected]
    scores = [score["score"] or 0 for score in expected]
    assert list(stored["score"].fillna(0)) == pytest.approx(scores, abs=1e-5)

    lost, *kept = sorted(out.glob("*.parquet"))
    written = [part.stat().st_mtime_ns for part in kept]
    lost.unlink()
    assert run(*arguments).stdout.startswith("Scored 19 drafts.")
    assert (len(kept), [part.stat().st_mtime_ns for part in kept]) == (4, written)
    assert pd.read_parquet(out).equals(stored)

    file.write_text("title\nOther drafts\n")
    for folder in (out, tmp_path, file):
        refused = run(*arguments[:-1], folder)
        assert (refused.exit_code, "holds something else" in refused.stderr) == (2, True)
