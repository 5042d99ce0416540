"""The commands that the README and the docs show, parsed and run as they stand."""

import re
import shlex
import subprocess

import pandas as pd
import pytest

import raysys.cli.main  # noqa: F401  (it registers the commands)
from raysys.cli.command import COMMANDS, Command
from raysys.cli.options import overrides_from
from raysys.corpus import demo
from tests.isolation import own_network
from tests.support import ROOT, command

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
OPTIONAL = re.compile(r"\[(--[^]]+)\](?:\.\.\.)?")
START = re.compile(r"(?:^|&& |python -m |bin/)raysys +(?=[a-z-])|^job +|python jobs/(?=\w+\.py)")
TRAINING = {"align", "train-reward", "sft", "rl", "judge", "ideate"}
"""Other tests run these. Without `--llm`, `ideate` needs a trained policy."""


def commands_in(page, inline=True):
    """Each command's arguments: those of shell blocks in order, and then those in the prose."""
    text = page.read_text()
    shell = "".join(block for language, block in FENCE.findall(text) if language == "sh")
    lines = shell.replace("\\\n", " ").splitlines()
    if inline:
        prose = FENCE.sub("", text).replace("--preset NAME", "--preset laptop")
        lines += re.findall(r"`([^`\n]+)`", OPTIONAL.sub(r"\1", prose))
    for line in map(str.strip, lines):
        if start := START.search(line):
            name, *arguments = shlex.split(line[start.end() :].partition(" > ")[0], comments=True)
            yield [name.removesuffix(".py"), *arguments]


def parse(name, *arguments):
    parser = COMMANDS[name].parser()
    with parser.make_context(name, list(arguments)) as context:
        parser.invoke(context)


@pytest.fixture
def only_settings(monkeypatch):
    """A command only resolves its settings. The `--config` files of the docs do not exist."""

    def resolve(self, given, arguments):
        overrides_from({key: given[key] for key in given if key != "config"}).resolve()

    monkeypatch.setattr(Command, "_run", resolve)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_that_is_shown_parses(page, only_settings):
    refused = []
    for words in commands_in(page):
        try:
            parse(*words)
        except Exception as error:
            refused.append(f"raysys {shlex.join(words)}: {error!r}")
    assert refused == []


@pytest.mark.parametrize(
    "line", ["revue a.pdf", "fit --no-such-flag", "ingest", "fit --set fame.no_such=1"]
)
def test_a_wrong_command_does_not_parse(line, only_settings):
    with pytest.raises(Exception, match=r"revue|no.such|(?i:source)"):
        parse(*line.split())


def test_commands_are_found_in_every_form(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "Run `raysys fit [--json]`, as raysys says.\n```sh\n"
        "make && .venv/bin/raysys status > out  # why\n"
        "job score 'a b.csv' \\\n  --csv\n"
        "ray job submit -- python jobs/forecast.py demo\n"
        "ray job submit -- python -m raysys serve\n```\n"
    )
    assert list(commands_in(page)) == [
        ["status"],
        ["score", "a b.csv", "--csv"],
        ["forecast", "demo"],
        ["serve"],
        ["fit", "--json"],
    ]


def runs_alone(words):
    """Whether it needs no key, paper service, training or cluster, and ends by itself."""
    is_remote = any(word == "--llm" or word.startswith(("openalex:", "$")) for word in words)
    return not is_remote and words[0] not in {*TRAINING, "serve"}


@pytest.mark.slow
def test_the_readme_and_the_guides_run_in_order(encoder, tmp_path):
    papers = pd.DataFrame(demo.paper(index, 300) for index in range(300))
    papers["references"] = papers["references"].str.join(";")
    papers[["id", "title", "abstract", "published", "citations", "references"]].to_csv(
        tmp_path / "papers.csv", index=False
    )
    pages = ROOT / "README.md", ROOT / "docs/guides.md"
    shown = [words for page in pages for words in commands_in(page, inline=False)]
    printed = {}
    with own_network():
        for words in filter(runs_alone, shown):
            done = subprocess.run(command(*words), cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, f"raysys {shlex.join(words)}\n{done.stderr}"
            printed[shlex.join(words)] = done.stdout

    ran = {line.split()[0] for line in printed}
    assert ran >= {"forecast", "review", "search", "score", "trends", "update", "status"}
    suggested = printed["forecast demo"].splitlines()[-1].strip().removeprefix("raysys ")
    assert suggested in printed
    assert (tmp_path / "field/report.html").exists()
    assert (tmp_path / "missing.bib").read_text().count("@") >= 10
    assert len(pd.read_csv(tmp_path / "ranked.csv")) == 5
