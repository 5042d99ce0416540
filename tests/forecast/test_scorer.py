from dataclasses import replace

import pytest

from raysys import Scorer, UserError
from raysys.config.settings import MINILM
from raysys.corpus import demo as field
from raysys.forecast.embeddings.encoder import load_encoder
from raysys.forecast.scoring.results import ranked
from tests.support import planted_papers, write_papers


def test_a_draft_ahead_of_its_topic_ranks_above_one_behind(demo):
    old, new, _ = demo[1]["scores"]
    assert new["percentile"] > old["percentile"] + 30
    nearest = new["nearest"][0]["title"].lower()
    assert "wildfire detection" in nearest and "large language models" in nearest


def test_nearest_papers_are_earlier_than_a_dated_draft(demo):
    dated, before_all = Scorer(demo[0]).score(
        [{"title": "Flood warning", "date": "2016-01-01"}, {"title": "Maps", "year": 1999}]
    )
    assert len(dated.nearest) == 3
    assert all(paper.published < "2016" for paper in dated.nearest)
    assert "later than its date" in dated.note
    assert before_all.nearest == []


def test_percentiles_of_unseen_recent_papers_are_spread_evenly(demo):
    unseen = [field.paper(index, 3000) for index in range(2700, 3000, 2)]
    scores = Scorer(demo[0]).score(
        [{"title": p["title"], "abstract": p["abstract"]} for p in unseen]
    )
    assert 0.3 < sum(score.percentile < 50 for score in scores) / len(scores) < 0.7
    assert [score.id for score in scores] == [str(number) for number in range(1, 151)]


def test_a_draft_has_chances_a_range_and_ties_and_a_bare_title_has_no_chance(demo):
    by_technique = sorted(range(2970, 3000), key=lambda n: field.traits_of(n, 3000).technique)
    paper, weak = field.paper(by_technique[-1], 3000), field.paper(by_technique[0], 3000)
    whole, untitled, behind = Scorer(demo[0]).score(
        [{key: paper[key] for key in ("title", "abstract")}, paper["abstract"], weak["abstract"]]
    )
    title = demo[1]["scores"][1]
    assert (whole.basis, untitled.basis, title["basis"]) == ("abstract", "untitled", "short")
    assert 0 < whole.top10_chance < whole.top50_chance < 1 and title["top10_chance"] is None
    assert "much shorter" in title["note"] and whole.note is None
    low, high = whole.percentile_range
    assert low <= whole.percentile <= high < low + 50
    close = replace(whole, id="close", score=whole.score - whole.noise)
    assert [draft.tied_with for draft in ranked([whole, close, behind])] == ["close", None, None]


def test_a_drafts_references_count_by_id_or_title_and_unknown_ones_are_noted(demo):
    draft = {key: field.paper(2999, 3000)[key] for key in ("title", "abstract")}
    cited = [field.paper(index, 600) for index in (590, 595)]
    lists = (
        None,
        [p["id"] for p in cited],
        [f"A. Author, {p['title']}, 2023" for p in cited],
        ["x"],
    )
    plain, by_id, by_title, unknown = Scorer(demo[0]).score(
        [draft | {"references": references} for references in lists]
    )
    assert plain.score == unknown.score != by_id.score == by_title.score
    assert (plain.basis, by_id.basis, unknown.basis) == ("abstract", "references", "abstract")
    assert "None of its references" in unknown.note


def test_drafts_must_be_in_the_space_of_precomputed_vectors(forecast, planted, encoder, tmp_path):
    forecast(planted, backtest__forecasters=["ridge"], fit__forecaster="fame")
    scorer, paper = Scorer(tmp_path / "workspace"), planted_papers()[-1]
    assert scorer.score([paper | {"published": None}])[0].nearest[0].id == paper["id"]
    with pytest.raises(UserError, match="not made by"):
        scorer.score(["Text alone"])
    with pytest.raises(UserError, match="vector of 2 numbers"):
        scorer.score([{"title": "Short", "embedding": [1, 2]}])


def test_vectors_for_only_some_papers_are_refused(forecast, tmp_path):
    papers = planted_papers()
    papers[3]["embedding"] = None
    with pytest.raises(UserError, match="239 of 240"):
        forecast(write_papers(tmp_path / "a.parquet", papers))


def test_int8_vectors_are_close_to_the_models_own(encoder):
    texts = ["Maps", field.paper(1, 10)["abstract"], "Über 東京 " * 400]
    exact = load_encoder(MINILM, "torch").encode(texts)
    assert (encoder.encode(texts) * exact).sum(axis=1).min() > 0.97


def test_a_gpu_that_torch_cannot_use_is_named():
    with pytest.raises(UserError, match="torch cannot use"):
        load_encoder(MINILM, "torch", "cuda")


@pytest.mark.slow
def test_any_model_folder_embeds_and_a_wrong_one_is_named(forecast, tmp_path):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MINILM, device="cpu", config_kwargs={"num_hidden_layers": 1})
    model.save(str(tmp_path / "small"), create_model_card=False)
    options = {"backtest__forecasters": ["default"], "backtest__cutoffs": "2021"}
    document = forecast(
        "demo:150", drafts=["Maps"], embed__model=str(tmp_path / "small"), **options
    )
    assert document["forecasters"]["default"]["spearman"] > 0
    assert document["windows"][0]["encoder_may_have_seen"] is None
    with pytest.raises(UserError, match="could not be loaded"):
        forecast("demo:150", embed__model=str(tmp_path / "absent"), **options)
