"""A damaged file is found and made again, and never learnt from."""

import os
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from raysys.corpus.steps import IngestStep, run_steps
from raysys.errors import UserError
from raysys.forecast.embeddings.embed import VECTORS
from raysys.ideate.rl.training import _branch
from raysys.llm.journal.store import Journal
from raysys.stats import unit
from raysys.workspace.checksums import discard_damaged, has_damage
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.cli.inprocess import document, run


def cut_short(content, draw):
    return content[: draw.randrange(len(content))]


def changed(content, draw):
    start = draw.randrange(max(len(content) * 3 // 4 - 64, 1))
    return content[:start] + bytes(255 - n for n in content[start:][:64]) + content[start + 64 :]


def damage(file, how, seed=0):
    written = file.stat().st_mtime_ns
    file.write_bytes(how(file.read_bytes(), random.Random(seed)))
    os.utime(file, ns=(written + 10**9,) * 2)  # the clock may not have ticked


def state(released, name):
    return document("status", "-w", released.root)["artefacts"][name]["state"]


@pytest.mark.parametrize("how", [cut_short, changed])
def test_only_the_damaged_files_of_a_cache_are_discarded(location, how):
    cache, draw = Workspace(location).cache / "any", random.Random(0)
    for name in ("whole", "deep/damaged"):
        cache.write(name, b"an earlier version")
        cache.write(name, draw.randbytes(300))
    assert not has_damage(cache)
    Folder.write(cache, "deep/damaged", how(cache.read("deep/damaged"), draw) + b"!")
    discard_damaged(cache)
    assert list(cache.sizes()) == ["whole"]


@pytest.mark.parametrize("how", [cut_short, changed])
def test_damage_is_found_in_vectors_that_were_stored_with_no_checksum(tmp_path, how):
    vectors = unit(np.random.default_rng(0).normal(size=(64, 384)))
    table = pa.table([list(map(str, range(64))), list(vectors)], schema=VECTORS)
    for seed in range(20):
        folder = Folder.at(tmp_path / str(seed))
        folder.write_table("part.parquet", table)
        assert not has_damage(folder)
        damage(tmp_path / f"{seed}/part.parquet", how, seed)
        assert has_damage(folder)


def test_damaged_vectors_alone_are_embedded_again_and_stay_the_same(cluster, encoder, tmp_path):
    def vectors():
        cache = Workspace(tmp_path).cache
        rows = [row for name in cache.sizes() for row in cache.read_table(name).to_pylist()]
        return {row["text_key"]: row["embedding"] for row in rows}

    document("embed", "demo:70", "-w", tmp_path)
    before = vectors()
    for how in (changed, cut_short):
        damage(min(tmp_path.glob("cache/vectors/*/*.parquet"), key=os.path.getsize), how)
        assert document("status", "-w", tmp_path)["artefacts"]["embeddings"]["state"] == "damaged"
        assert (document("embed", "-w", tmp_path)["computed"], vectors()) == (6, before)


def test_a_damaged_backtest_run_is_fitted_again(cluster, released):
    asked = ("backtest", "--forecasters", "ridge", "--cutoffs", "2022", "-w", released.root)
    asked += ("--set", "backtest.resamples=100")
    released.workspace.root.delete("backtest/manifest.json")  # and the settings that it keeps
    before = document(*asked)["forecasters"]
    for how in (cut_short, changed):
        released.workspace.root.delete("backtest/manifest.json")
        for file in released.root.glob("cache/backtest/*.parquet"):
            damage(file, how)
        assert document(*asked)["forecasters"] == before


def test_a_damaged_step_of_an_ingest_is_done_again(tmp_path):
    def work(out):
        out.write("rows", b"some rows")
        return {}

    for _ in range(2):
        run_steps([IngestStep("key", work)], Workspace(tmp_path).cache, "Reading", on_ray=False)
        assert (tmp_path / "cache/key/rows").read_bytes() == b"some rows"
        damage(tmp_path / "cache/key/rows", changed)


def test_a_changed_paid_answer_is_named_and_left_for_the_user_to_delete(tmp_path):
    journal, answer = Journal(Folder.at(tmp_path)), random.Random(0).randbytes(5000).hex()
    journal.add([{"key": "0" * 24, "answer": answer, "time": 0}])
    [part] = tmp_path.glob("answers/*.parquet")
    damage(part, changed)
    with pytest.raises(UserError, match="is damaged"):
        journal.index()
    assert part.exists()


def test_rl_does_not_resume_from_a_damaged_checkpoint_or_write_over_it(tmp_path):
    runs = Workspace(tmp_path).cache
    runs.write("run/version.txt", b"2")
    runs.write_tensors("run/checkpoint.safetensors", {"weights": np.ones(1000)})
    assert _branch(runs, "run", 3) == "run"
    damage(tmp_path / "cache/run/checkpoint.safetensors", changed)
    assert _branch(runs, "run", 3) == "run-1"


def test_a_cut_manifest_stops_only_what_needs_its_artefact(demo, tmp_path):
    copy = SimpleNamespace(root=shutil.copytree(demo[0], tmp_path / "workspace"))
    at, asked = ("-w", copy.root), ("--text", "Flood warning with decision trees")
    scores = document("score", *asked, *at)["scores"]
    damage(copy.root / "papers/manifest.json", cut_short)
    assert (state(copy, "papers"), state(copy, "model")) == ("damaged", "done")
    assert document("score", *asked, *at)["scores"] == scores
    assert document("review", *asked, "--html", tmp_path / "page.html", *at)["reviews"]
    for command in (["fit"], ["ingest", "--add", "demo:10"]):
        refused = run(*command, *at)
        assert (refused.exit_code, "damaged: run `raysys ingest" in refused.stderr) == (2, True)
    assert "manifest is damaged" in str(document("ingest", "demo:600", *at)["notices"])
    assert (state(copy, "papers"), state(copy, "model")) == ("done", "done")


def test_damaged_choices_are_not_passed_over(released):
    (released.root / "settings.json").write_text('{"chosen": {"rl.st')
    refused = run("graph", "-w", released.root)
    assert (refused.exit_code, "settings.json is damaged" in refused.stderr) == (2, True)
