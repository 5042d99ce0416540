import csv
import html
import json
import threading
from pathlib import Path

import pytest
import safetensors.numpy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from raysys import RewardModel, UserError
from raysys.config.ideation import RewardSettings
from raysys.config.settings import RaySettings
from raysys.ideate.data.spare import training_pairs
from raysys.ideate.optimising import trained
from raysys.ideate.reward import training
from raysys.ideate.reward.learner import Learner
from raysys.runtime.scaling import cluster_nodes
from raysys.runtime.training import CHECKPOINT, RunFolders, place_workers
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.ideate.tiny import LEVELS, toy_pairs, toy_training
from tests.llm.server import completion, user_text
from tests.support import choices, cli, commands, ensure, processes_named, wait_for


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_two_workers_with_three_rows_match_one_even_if_one_is_killed(cluster, qwen, tmp_path):
    """The batches are of two rows and of one, so a worker is left with none."""
    settings = RewardSettings(model=qwen, batch_size=2, epochs=40, workers=2, learning_rate=2e-4)
    train, validation, root = toy_training(3, settings), toy_pairs(5, 1), Folder.at(tmp_path)
    killed = []

    def kill_a_worker():
        wait_for(lambda: (root / "scratch").exists(CHECKPOINT))
        processes_named("RayTrainWorker")[0].kill()
        killed.append(not (root / "out").sizes())

    killer = threading.Thread(target=kill_a_worker)
    killer.start()
    training.train_network(
        settings,
        train,
        validation,
        RunFolders(root / "scratch", root / "board", root / "out"),
        RaySettings(),
        root,
    )
    killer.join()
    assert killed == [True]

    alone = Learner(settings, train, validation, "cpu")
    losses = [step["train/loss"] for step in alone.steps()]
    state = safetensors.numpy.load((root / "scratch").read(CHECKPOINT))
    for name, weight in trained(alone.network).items():
        assert state[f"weight/{name}"] == pytest.approx(weight.detach().numpy(), abs=1e-4)
    logged = EventAccumulator(str(root / "board")).Reload().Scalars("train/loss")
    assert [point.value for point in logged] == pytest.approx(losses, abs=1e-4)


def test_more_workers_than_the_cluster_holds_are_refused(cluster):
    with pytest.raises(UserError, match="9 workers need a CPU each"):
        place_workers(9, cluster_nodes(), "--workers")


@pytest.mark.slow
@pytest.mark.parametrize("location", ["folder", "s3"], indirect=True)
def test_from_own_pairs_to_scores_and_a_report(cluster, qwen, server, tmp_path, location):
    def respond(body):
        return completion(
            body, {"reason": "", "impact_class": LEVELS.index(user_text(body).split()[-2])}
        )

    server.respond = respond
    rows = toy_pairs(600).rename_columns(["Research goal", "Idea", "Label"]).to_pylist()
    workspace = Workspace(location)
    given = choices(
        extract__pairs=str(write_csv(tmp_path / "pairs.csv", rows)),
        reward__model=qwen,
        reward__learning_rate=5e-3,
        reward__epochs=6,
        evaluation__zero_shot=["openai:oracle"],
        llm__base_url=server.url,
        calls__batch=True,
    )
    document = commands.train_reward(workspace, given)
    assert document["test"]["spearman"] > 0.9
    assert document["baselines"]["zero-shot/openai:oracle"]["accuracy"] == 1
    assert len(document["baselines"]) == 21
    assert all(
        r.keys() >= {"accuracy", "mae", "within_one", "spearman", "qwk"}
        for r in document["baselines"].values()
    )
    assert document["safety"]["idea_adds"]["ci95"][0] > 0.4
    page = html.unescape(workspace.root.read("report.html").decode())
    assert document["safety"]["verdict"] in page
    assert "goal+idea+diff/ordinal" in page
    assert commands.report(workspace, choices(), None)["report"] == document["report"]
    assert commands.status(workspace)["artefacts"]["reward"]["state"] == "done"
    assert commands.train_reward(workspace, given)["model"] == document["model"]

    tested = workspace.folder(workspace.manifest("evaluation")).read_table("predictions.parquet")
    pairs = (workspace.folder(workspace.manifest("pairs")) / "pairs").read_table("own.parquet")
    chosen = pairs.join(tested.select(["id", "reward"]), "id", join_type="inner").to_pylist()
    drafts = write_csv(
        tmp_path / "drafts.csv", [{k: r[k] for k in ("id", "goal", "idea")} for r in chosen]
    )
    result = cli("score", drafts, "-w", location, "--json", "--out", tmp_path / "scores.csv")
    scores = json.loads(result.stdout)["scores"]
    assert [s["reward"] for s in scores] == pytest.approx([r["reward"] for r in chosen], abs=1e-4)
    assert all(sum(s["probabilities"]) == pytest.approx(1, abs=1e-4) for s in scores)
    assert "probability_4" in (tmp_path / "scores.csv").read_text()

    model = RewardModel(document["model"])
    dull, great = model.score(
        [("w1 w2", "w3 w4" + " dull" * 4), {"goal": "w1 w2", "idea": "w3 w4" + " great" * 4}]
    )
    assert (dull.impact, great.label >= 3) == ("very low", True)
    with pytest.raises(UserError, match="Row 1 of the pairs, no goal"):
        model.score([{"idea": "w1"}])
    assert b"base_model:" in Folder.at(document["model"]).read("README.md")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "good"}, "label 'good'"),
        ({"label": ""}, "Only some rows"),
        ({"idea": " "}, "no idea"),
    ],
)
def test_a_bad_row_of_own_pairs_is_named(tmp_path, change, message):
    rows = toy_pairs(50).to_pylist()
    rows[3] |= change
    with pytest.raises(UserError, match=message):
        commands.extract(
            Workspace(tmp_path / "w"),
            choices(extract__pairs=str(write_csv(tmp_path / "a.csv", rows))),
        )


def test_any_rating_may_be_the_label_and_the_pairs_left_over_keep_it(tmp_path):
    texts = toy_pairs(200).select(["goal", "idea"]).to_pylist()
    rows = [
        row | {"Mean mark": f"{n / 10 - 3:.1f}".replace(".", ",")} for n, row in enumerate(texts)
    ]
    workspace, file = Workspace(tmp_path / "w"), str(write_csv(tmp_path / "a.csv", rows))
    given = choices(extract__pairs=file, sample__size=100, ingest__columns={"label": "Mean mark"})
    assert any(
        "from -3 to 16.9" in notice for notice in commands.extract(workspace, given)["notices"]
    )
    pairs = workspace.manifest("pairs")
    with workspace.writing():
        spare = ensure("spare", workspace, given.resolve(), pairs=pairs)
    left_over = (workspace.folder(spare) / "pairs").read_table("own.parquet").to_pylist()
    train = training_pairs(workspace, pairs, spare, RewardSettings())
    places = [texts.index(row) for row in train.select(["goal", "idea"]).to_pylist()]
    assert (spare.rows.kept, len(places)) == (100, 135)
    assert all(
        row["label"] == texts.index({"goal": row["goal"], "idea": row["idea"]}) // 40
        for row in left_over
    )
    assert train["rank_score"].to_numpy().argsort().tolist() == sorted(
        range(135), key=places.__getitem__
    )


def test_own_pairs_take_their_class_from_counts_or_from_the_corpus(cluster, planted, tmp_path):
    texts = toy_pairs(240).select(["goal", "idea"]).to_pylist()
    workspace = Workspace(tmp_path / "workspace")

    def top_class(rows, **settings):
        file = str(write_csv(Path(tmp_path, "pairs.csv"), rows))
        parts = commands.extract(workspace, choices(extract__pairs=file, **settings))["parts"]
        return sum(counts[4] for half in parts.values() for counts in half.values())

    counted = [row | {"year": 2020, "citations": 500 * (n < 30)} for n, row in enumerate(texts)]
    assert top_class(counted, ingest__counted_on="2025-01-01") == 30
    commands.ingest(workspace, choices(), [planted])
    by_id = [row | {"id": f"demo-{n}"} for n, row in enumerate(texts)]
    assert top_class(by_id, sample__classes="quantile") in range(46, 50)
