import re

import pytest
import typer
from typer.testing import CliRunner

from raysys.cli.command import COMMANDS
from raysys.cli.help import JOBS
from raysys.cli.main import app

ROOT = typer.main.get_command(app)


def panels(*command):
    """The help's text, and the first word of each row of each panel, by the panel's title."""
    result = CliRunner().invoke(app, [*command, "--help"])
    assert result.exit_code == 0, result.output
    text = re.sub(r"\x1b\[[\d;]*m", "", result.stdout)
    found = re.findall(r"╭─ (.+?) ─+╮(.*?)╰", text, re.DOTALL)
    return text, {title: re.findall(r"^│ (\S+)", rows, re.MULTILINE) for title, rows in found}


def test_every_command_is_listed_once_under_its_job():
    text, found = panels()
    assert found.pop("Options") == ["--version", "--help"]
    assert list(found) == list(JOBS)
    assert found["Review a draft"] == ["review", "score"]
    assert sorted(name for names in found.values() for name in names) == sorted(ROOT.commands)
    assert "<" not in text


@pytest.mark.parametrize("name", ROOT.commands)
def test_a_command_shows_every_flag_and_no_python_type(name):
    text, found = panels(name)
    assert re.findall(r"<[a-z][^>\n]*>", text) == []
    assert {"--workspace", "--json"} <= set(next(iter(found.values())))
    for own in COMMANDS[name].parser().params:
        if own.param_type_name == "option":
            assert own.opts[0] in text
        else:
            assert own.help in " ".join(text.split())


def test_the_usual_flags_come_first():
    _, found = panels("forecast")
    assert next(iter(found.values()))[:4] == ["--score", "--field", "--since", "--until"]
    assert "--seeds" in found["Backtest"]
