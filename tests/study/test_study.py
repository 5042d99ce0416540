import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from scipy import stats

from raysys import UserError
from raysys.config.forecasting import FameSettings
from raysys.config.load import SettingsOverrides
from raysys.runtime.tuning import Trial, optuna_search
from raysys.study.signals import correlation
from raysys.study.sweep import WEIGHTS, simplex
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.browser import opened
from tests.cli.test_commands import run
from tests.support import QUICK, cli, command, commands, planted_papers, wait_for, write_papers

SWEEP = {"sweep.divisions": 1, "sweep.trials": 3, "sweep.windows": 2}
POOR_START = {"fame.vanguard_weight": 0}
FLAGS = [part for key, value in (QUICK | SWEEP).items() for part in ("--set", f"{key}={value}")]


def given(**more):
    return SettingsOverrides(
        overrides=QUICK | SWEEP | {k.replace("__", "."): v for k, v in more.items()}
    )


def ingested(folder, papers):
    workspace = Workspace(folder / "workspace")
    commands.ingest(workspace, given(), [write_papers(folder / "papers.parquet", papers)])
    return workspace


@pytest.fixture(scope="module")
def swept(cluster, tmp_path_factory):
    papers = [paper | {"title": f"<img src=x> {paper['title']}"} for paper in planted_papers()]
    workspace = ingested(tmp_path_factory.mktemp("swept"), papers)
    return workspace, commands.sweep(workspace, given(**POOR_START)), papers


def test_a_sweep_tunes_before_what_it_reports_and_repeats_no_fit(swept):
    workspace, document, _ = swept
    assert document["tuned_on"] == ["2019-01-01", "2020-01-01"]
    assert [window["cutoff"][:4] for window in document["windows"]] == ["2021", "2022"]
    tried = document["simplex"] + document["trials"]
    assert (len(tried), document["best"]["steps"]) == (1 + 3 + 3, 10)
    assert document["tuned_spearman"] == max(trial["spearman"] for trial in tried)
    assert (
        SettingsOverrides(config=document["config"]).resolve().fame.model_dump() == document["best"]
    )

    def written():
        return {entry.path: entry.mtime_ns for entry in workspace.cache.entries(recursive=True)}

    before = written()
    (workspace.root / "sweep").remove()
    assert commands.sweep(workspace, given(**POOR_START))["trials"] == document["trials"]
    assert written() == before


def test_the_winner_goes_to_fit_and_to_later_backtests_only(swept):
    workspace, document, _ = swept
    winner = FameSettings(**document["best"]).recorded()
    assert document["changed"]
    commands.fit(workspace, given(fit__forecaster="fame"))
    assert workspace.manifest("model").settings["fame"] == winner
    later = commands.backtest(workspace, given(backtest__forecasters=["fame"]))
    assert later["forecasters"]["fame"].items() >= document["forecasters"]["fame"].items()
    earlier = commands.backtest(
        workspace, given(backtest__forecasters=["fame"], backtest__cutoffs="2020")
    )
    start = FameSettings(steps=10, vanguard_weight=0)
    assert workspace.manifest("backtest").settings["fame"] == start.recorded()
    assert "FAME is untuned" in str(earlier["notices"])
    with pytest.raises(UserError, match="give later --cutoffs"):
        commands.sweep(workspace, given(backtest__cutoffs="2018"))


def test_the_whole_study_is_printed_and_drawn_offline(swept, tmp_path):
    workspace, _, papers = swept
    rows = [f"{p['id']},{np.log1p(p['citations'])},{n % 2}" for n, p in enumerate(papers)]
    (tmp_path / "marks.csv").write_text("\n".join(["id,<b>mark</b>,coin", *rows]))
    flags = ("-w", workspace.root, "--ratings", tmp_path / "marks.csv", "--cutoffs", "2022", *FLAGS)
    assert "no clear difference" in " ".join(run("study", *flags).stdout.split())
    document = json.loads(run("study", *flags, "--json").stdout)
    found = document["experiments"]
    assert found["baselines"]["forecasters"].keys() > {"xgboost", "mlp", "transformer", "tgcn"}
    assert len(found["ablations"]["comparisons"]) == 15
    assert [row["horizon"] for row in found["labels"]["rows"]] == [None] * 3 + [3] * 3
    assert found["drafts"]["forms"]["title and abstract"]["calibration"]["papers"] == 24
    marks, coin = (r["correlations"]["citations"] for r in found["signals"]["ratings"].values())
    assert marks["pearson"]["value"] == pytest.approx(1)
    assert coin["spearman"]["ci95"][0] < 0 < coin["spearman"]["ci95"][1]

    with opened(document["report"]) as page:
        page.wait_for_selector("#ratings-plot .point")
        assert page.locator("#ternary-plot .point").count() == 4
        assert page.locator("#spines-plot canvas").count() == 4
        assert page.locator("#top-five-plot .subplot.xy .trace").last.locator(".point").count() == 5
        assert "<b>mark</b>" in page.inner_text("#ratings")


@pytest.mark.slow
def test_titles_and_ideas_are_scored_alone(demo, tmp_path):
    workspace = Workspace(shutil.copytree(demo[0], tmp_path / "copy"))
    document = commands.study(
        workspace, given(study__experiments=["drafts"], backtest__cutoffs="2022")
    )
    forms = document["experiments"]["drafts"]["forms"]
    assert list(forms)[2:] == ["goal and idea", "idea alone", "title alone"]
    assert len({form["spearman"] for form in forms.values()}) == 5
    assert all(form["spearman"] > 0.4 for form in forms.values())
    whole = forms["title and abstract"]["calibration"]
    assert whole["unstated"] == 0 and whole["brier"] < 1.5 * whole["constant_brier"]
    assert forms["title alone"]["calibration"] is None


def test_a_search_learns_stops_what_falls_behind_and_repeats_itself(cluster, tmp_path):
    def search(pause):
        def objective(params):
            time.sleep(pause * (params["x"] % 2))  # changes the order in which trials finish
            yield from [-float(params["x"])] * 3

        start, scratch = Trial({"x": 9}, 3, -9, -9), Folder.at(tmp_path / "tune")
        return optuna_search(objective, {"x": range(6)}, start, 12, 3, 0, scratch, "Trials")

    found = search(0)
    assert [trial.score for trial in found] == [-trial.params["x"] for trial in found]
    assert max(found, key=lambda trial: trial.score).steps == 3
    assert min(trial.steps for trial in found) == 2
    assert np.mean([t.score for t in found[8:]]) > np.mean([t.score for t in found[:8]])
    assert [trial.params for trial in search(0.2)] == [trial.params for trial in found]
    assert not (tmp_path / "tune").exists()


def test_the_grid_keeps_every_loss():
    start = FameSettings()
    weights = np.array([[point[name] for name in WEIGHTS] for point in simplex(start, 4)[1:]])
    assert (len(np.unique(weights, axis=0)), weights.min()) == (15, 0.02)
    assert weights.sum(axis=1) == pytest.approx(1)
    assert simplex(start, 0) == [{name: getattr(start, name) for name in WEIGHTS}]


def test_correlations_are_scipys_and_a_constant_has_none():
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    found, expected = (
        correlation(np.append(x, 1), np.append(x + noise, np.nan)),
        stats.pearsonr(x, x + noise),
    )
    assert found.pearson.ci95 == pytest.approx(expected.confidence_interval(), abs=1e-4)
    assert found.spearman.value == pytest.approx(stats.spearmanr(x, x + noise)[0])
    assert correlation(x, np.ones(50)) is None


@pytest.mark.slow
def test_a_killed_sweep_resumes_and_never_reads_later_counts(swept, tmp_path):
    _, whole, papers = swept
    papers = [
        p | {"citations": p["citations"] if p["published"] < "2021" else n}
        for n, p in enumerate(papers)
    ]
    workspace = ingested(tmp_path, papers)
    arguments, fits = (
        ("sweep", "-w", workspace.root, *FLAGS, "--set", "fame.vanguard_weight=0", "--json"),
        workspace.cache / "backtest",
    )
    with subprocess.Popen(command(*arguments), start_new_session=True) as process:
        wait_for(lambda: len(fits.sizes()) >= 3, 300)
        os.killpg(process.pid, signal.SIGKILL)
    finished = {entry.path: entry.mtime_ns for entry in fits.entries() if entry.base_name[0] != "."}
    resumed = json.loads(cli(*arguments).stdout)
    assert finished.items() < {entry.path: entry.mtime_ns for entry in fits.entries()}.items()
    for key in ("best", "simplex", "trials"):
        assert resumed[key] == whole[key]
