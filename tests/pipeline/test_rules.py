"""The rule for settings, and what a command says or refuses before it replaces anything."""

import json
from pathlib import Path

import pytest

from raysys.cli import main
from raysys.cli.command import COMMANDS
from raysys.config.load import SettingsOverrides, flattened
from raysys.ideate.rl import training
from raysys.pipeline.catalogue import STAGES, Entry, stage_named, upstream
from raysys.pipeline.plan import make_plan
from raysys.records import Record
from raysys.stage import PAYS, Context, Stage
from raysys.workspace.manifest import Outcome, Recipe
from tests.cli.inprocess import document, run
from tests.released import released_openai
from tests.support import ROOT, planted_papers, write_papers


def files(released):
    return {file: file.stat().st_size for file in released.root.rglob("*") if file.is_file()}


def states(released):
    return {
        n: own["state"] for n, own in document("status", "-w", released.root)["artefacts"].items()
    }


def plan(*arguments):
    return {
        own["name"]: own["why"] for own in document(*arguments, "--dry-run")["plan"] if own["build"]
    }


def test_each_stage_declares_what_its_recipe_was_built_from(released):
    for name in STAGES.keys() & released.manifests().keys():
        used = {
            key.partition(".")[0]
            for key in released.workspace.manifest(name).inputs
            if ":" not in key
        }
        assert used <= set(upstream([name]))


@pytest.mark.parametrize(
    "command",
    [
        "embed",
        "graph",
        "fit",
        "sweep",
        "study",
        "sample",
        "extract",
        "train-reward",
        "sft",
        "rl",
        "judge",
    ],
)
def test_a_bare_command_keeps_what_the_workspace_was_built_with(released, command):
    """The forecaster has changed since that release, so its results are made again."""
    before, remade = (
        released.manifests(),
        {"fit": "model", "sweep": "sweep", "study": "study"}.get(command),
    )
    assert document(command, "-w", released.root)["usage"]["calls"] == 0
    after = released.manifests()
    if remade:
        then, now = (flattened(json.loads(own.pop(remade))["settings"]) for own in (before, after))
        changed = {key for key in then if then[key] != now.get(key)}
        changed -= {"fame.steps", "kernel.max_papers"}  # the sweep's winner, and an old default
        assert {key.partition(".")[0] for key in changed} <= {"method", "revision", "revisions"}
    assert after == before


def test_the_layers_apply_in_order(tmp_path):
    (file := tmp_path / "settings.yaml").write_text("rl: {goals: 3, seed: 3}")
    stored = {"rl.steps": 7, "rl.goals": 7, "rl.kl_weight": 7}
    options = SettingsOverrides("gpu", file, {"rl.seed": 4}).resolve(stored).rl
    assert (options.kl_weight, options.steps, options.goals, options.seed) == (7, 300, 3, 4)
    laptop = SettingsOverrides("laptop").resolve(stored, "gpu")
    assert (laptop.rl.steps, "SmolLM2" in laptop.policy.model) == (7, True)
    bare = SettingsOverrides().resolve(stored, "gpu")
    assert (bare.rl.steps, bare.policy.model) == (7, "Qwen/Qwen3-1.7B")


def test_more_steps_continue_a_run_and_fewer_lose_nothing(cluster, encoder, released, monkeypatch):
    def steps(result):
        return json.loads(Path(result["policy"], "steps.json").read_text())

    at = ("-w", released.root)
    two, three = steps(document("rl", *at)), document("rl", "--steps", 3, *at)
    assert steps(three)[:2] == two  # even their seconds
    assert "Building rl again, since rl.steps was 2 and is now 3." in str(three["notices"])

    def interrupt(*_):
        raise KeyboardInterrupt

    before = files(released)
    monkeypatch.setattr(training, "with_workers", interrupt)
    assert run("rl", "--steps", 1, *at).exit_code == 130
    assert before.items() <= files(released).items()
    assert document("rl", *at)["policy"] == three["policy"]


def test_a_named_preset_holds_over_stored_settings(cluster, released):
    at, before = ("--preset", "paper", "-w", released.root), released.manifests()
    why = plan("rl", *at)
    assert why.keys() >= {"sample", "sft", "reward", "rl"}
    assert released.manifests() == before  # though the dry run drew the sample, to price the pairs
    assert "sample.size was 10000 and is now 100000" in why["sample"]
    result = run("rl", *at)
    assert (result.exit_code, "without a GPU, and has" in result.stderr) == (2, True)
    assert released.manifests() == before


@pytest.mark.parametrize("asked", [("forecast", "demo:240"), ("graph", "--preset", "laptop")])
def test_no_command_or_preset_leaves_the_verified_graph_aside(released, asked):
    assert not plan(*asked, "-w", released.root).keys() & {"papers", "embeddings", "graph"}


def test_a_review_is_written_beside_the_user(encoder, released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = files(released)
    page = Path(document("review", "--text", "Secret maps", "-w", released.root)["report"])
    assert (page.parent, "Secret maps" in page.read_text()) == (tmp_path, True)
    assert files(released) == before


def test_another_field_is_announced_and_a_refused_one_changes_nothing(cluster, released, tmp_path):
    at, before = ("-w", released.root), files(released)
    few = write_papers(tmp_path / "few.parquet", planted_papers(20))
    refused = run("forecast", few, *at)
    assert (refused.exit_code, "too small" in refused.stderr) == (2, True)
    assert files(released) == before

    said = document("ingest", few, *at)["notices"]
    assert any("replaces the corpus of 240 papers from demo" in notice for notice in said)
    assert any("policy is stale" in n for n in document(*released.arguments("ideate"))["notices"])


def test_a_stored_model_spends_nothing_until_the_command_allows_it(cluster, released):
    asked = ("graph", "--set", "graph.top_k=2", "-w", released.root)
    asked += ("--set", "llm.input_price=0.4", "--set", "llm.output_price=1.6")
    with released_openai() as server:
        refused = run(*asked)
        assert (refused.exit_code, "--max-cost" in refused.stderr, server.calls) == (2, True, [])
        assert states(released)["graph"] == "done"
        assert document(*asked, "--max-cost", 1)["usage"]["calls"] == len(server.calls) > 0


def test_a_damaged_file_of_the_same_size_is_seen_and_mended(encoder, released):
    at = ("-w", released.root)
    for has_checksums in (False, True):
        made = released.workspace.manifest("model")
        file = released.root / "model" / made.folder / "forecaster.safetensors"
        content = file.read_bytes()
        file.write_bytes(
            content[:-1] + bytes([content[-1] ^ 1]) if has_checksums else bytes(len(content))
        )
        assert (bool(made.checksums), states(released)["model"]) == (has_checksums, "damaged")
        assert "run `raysys fit`" in run("score", "--text", "Maps", *at).stderr
        document("fit", *at)
        assert document("score", "--text", "Maps", *at)["scores"]


def test_an_empty_lease_stops_nothing(released):
    (released.root / "leases").mkdir(exist_ok=True)
    (released.root / "leases/empty.json").touch()
    assert document("status", "-w", released.root)["writer"] is None
    assert document("report", "-w", released.root)["report"]


def test_rollouts_with_no_room_are_refused_before_any_training(released):
    before, asked = (
        files(released),
        ("rl", "--set", "rl.max_tokens=4", "--sft-epochs", 2, "-w", released.root),
    )
    result = run(*asked)
    assert (result.exit_code, "100% of the ideas that SFT teaches" in result.stderr) == (2, True)
    assert files(released) == before
    said = document(*asked, "--set", "rl.mask_cut_off=false", "--dry-run")["notices"]
    assert any("will be cut off" in notice for notice in said)


class Count(Record):
    papers: int


def count_papers(context, recipe, folder):
    rows = context["papers"].rows
    return Outcome(rows=rows, summary=Count(papers=rows.kept))


CENSUS = Stage(
    needs=("papers",),
    settings=("impact", *PAYS),
    recipe=lambda context: Recipe(
        name="census", settings=context.settings.sections("impact"), inputs=context.inputs("papers")
    ),
    build=count_papers,
)


def test_a_new_stage_is_its_declaration_and_one_entry(released, monkeypatch):
    monkeypatch.setitem(STAGES, "census", Entry(f"{__name__}:CENSUS", "census", "Count papers."))
    monkeypatch.setattr(main.app, "registered_commands", list(main.app.registered_commands))
    monkeypatch.setitem(COMMANDS, "census", None)
    main.register_stage("census")
    at = ("-w", released.root)
    assert (plan("census", *at), states(released)["census"]) == (
        {"census": "it is missing"},
        "missing",
    )
    assert "papers: 240" in run("census", *at).stdout
    assert (plan("census", *at), states(released)["census"]) == ({}, "done")
    assert "impact.horizon was None and is now 3" in plan("census", "--horizon", 3, *at)["census"]


def test_planning_changes_nothing(released):
    before, settings = files(released), SettingsOverrides("paper").resolve()
    context = Context(released.workspace, settings, None, stored=released.workspace.manifests())
    targets = ["model", "trends", "sample", "judge"]
    assert make_plan(context, upstream(targets, context)).pending.keys() >= {*targets}
    assert (files(released), context.artefacts, context.notices) == (before, {}, [])


def test_settings_that_another_command_left_train_nothing_unasked(released):
    at, before = ("-w", released.root), released.manifests()
    document("embed", "--set", "sft.epochs=3", "--set", "fit.forecaster=ridge", *at)
    refused = run("judge", *at)
    assert (refused.exit_code, "run `raysys sft` first" in refused.stderr) == (2, True)
    epochs = released.workspace.manifest("sft").settings["sft"]["epochs"]
    document("judge", "--set", f"sft.epochs={epochs}", *at)
    assert released.manifests() == before  # the guide too, so that RL need not start again


def test_every_command_uses_the_settings_that_settings_prints(released, monkeypatch):
    at, used = ("--set", "rl.seed=5", "-w", released.root), []

    def plan_nothing(context, _):
        used.append(context.settings.to_json())
        raise KeyboardInterrupt

    monkeypatch.setattr("raysys.pipeline.run.make_plan", plan_nothing)
    for asked in (["forecast", "demo"], ["align", "demo"], ["fit"], ["study"], ["judge"]):
        assert run(*asked, *at).exit_code == 130
    assert used == [document("settings", *at)] * 5


def test_the_docs_show_the_graph_as_it_is_declared():
    page = (ROOT / "docs/development.md").read_text()
    for name, entry in STAGES.items():
        stage = stage_named(name)
        needs = [*stage.needs, *(f"({need})" for need in stage.may_need)]
        assert f"| `{name}` | {', '.join(needs)} | `{entry.command}` |" in page
