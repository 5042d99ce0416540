"""What a person sees: 80 columns, one screen, and each step once."""

import io
import re
import shlex
import shutil
import sys
import time

from raysys.cli import terminal
from raysys.corpus.demo.examples import manuscript
from raysys.pipeline.examples import example_drafts, write_examples
from raysys.runtime import progress
from tests.cli.inprocess import document, fits_a_screen, run

DEMO = ("forecast", "demo:600")


def test_text_wraps_under_its_start_and_no_path_or_command_is_broken(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    path, command = "/a/long-path" * 8, "`raysys ingest --add FILE`"
    terminal.say(f"Note: {'word ' * 13}{command} {path} end\n   2. {'item ' * 30}")
    lines = capsys.readouterr().out.splitlines()
    assert lines[1:4] == [f"      {command}", f"      {path}", "      end"]
    assert (len(lines[4]) > 70, lines[5][:10]) == (True, "      item")
    assert max(len(line) for line in lines if path not in line) <= 80


def test_a_table_fits_a_narrow_terminal_and_loses_no_word(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    terminal.table("Title", ("Id", ">Count", "Text"), [("a", "1,000", "word " * 40)])
    printed = capsys.readouterr().out
    assert (max(map(len, printed.splitlines())) <= 50, printed.count("word")) == (True, 40)


def test_a_log_gets_one_line_for_a_step_and_more_only_if_it_lasts(capsys, monkeypatch):
    with progress.progress("Quick", 2) as advance, progress.progress("Hidden", quiet=True):
        advance(2)
    assert capsys.readouterr().err == "Quick ...\n"
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    with progress.watching("Slow", 4, lambda: (1, "$1.00 spent")):
        pass
    assert "Slow: 25%, 00:00 gone, ? left, $1.00 spent\n" in capsys.readouterr().err


def test_a_terminal_gets_a_bar_that_leaves_no_line(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    screen.isatty = lambda: True
    with progress.progress("Step", 2) as advance:
        time.sleep(0.6)
        advance(1)
    assert re.search(r"Step:  50% .* 00:0\d left", screen.getvalue())
    assert "\n" not in screen.getvalue()


def test_the_demo_ranks_its_examples_and_says_what_to_type_next(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo[0], "workspace")
    (edited := tmp_path / "workspace/examples/drafts.csv").write_text("mine")
    printed = run(*DEMO).stdout
    assert fits_a_screen(printed), printed
    assert edited.read_text() == "mine"
    result = document(*DEMO)
    ranks = {score["id"]: score["rank"] for score in result["scores"]}
    assert ({ranks["tutor"], ranks["crops"]}, ranks["buses"]) == ({1, 2}, 3)

    _, *words = shlex.split(printed.splitlines()[-1])
    assert words == ["review", "workspace/examples/manuscript-600.md"]
    [review] = document(*words)["reviews"]
    assert review["references_found"] == 8
    assert manuscript(600)[1] in [paper["id"] for paper in review["prior_work"]]


def test_many_drafts_fit_a_screen_and_verbose_has_them_all(demo):
    texts = [f"Flood warning number {number}" for number in range(40)]
    arguments = ("score", "-w", demo[0], *(word for text in texts for word in ("--text", text)))
    brief = run(*arguments).stdout
    assert fits_a_screen(brief) and "10 of 40" in brief, brief
    assert run(*arguments, "--verbose").stdout.count("Flood warning number") == 40


def test_an_earlier_releases_demo_stays_and_gets_none_of_the_examples(released):
    before = released.manifests()["papers"]
    document("ingest", "demo:240", "-w", released.root)
    assert released.manifests()["papers"] == before
    assert example_drafts(released.workspace, ["demo:240"]) == []
    assert write_examples(released.workspace, released.workspace.manifest("papers")) is None
    assert "replaces the corpus" in str(document("ingest", "demo:241", "-w", released.root))
