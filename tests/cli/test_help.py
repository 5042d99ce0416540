import re

import pytest
import typer
from typer.testing import CliRunner

from raysys.cli.command import COMMANDS
from raysys.cli.main import app

ROOT = typer.main.get_command(app)


def helped(*arguments):
    result = CliRunner().invoke(app, list(arguments))
    assert result.exit_code == 0, result.output
    assert max(map(len, result.stdout.splitlines())) <= 80
    return result.stdout


def test_every_command_is_listed_once_on_one_screen():
    text = helped("--help")
    assert len(text.splitlines()) <= 30
    described = re.findall(r"^  (\w+)  ", text, re.MULTILINE)
    named = ", ".join(re.findall(r"^\w[\w ]+: +(.+)", text, re.MULTILINE)[1:]).split(", ")
    assert described[:3] == ["review", "score", "search"]
    assert sorted(described + named) == sorted(ROOT.commands)


@pytest.mark.parametrize("name", ROOT.commands)
def test_a_command_shows_its_usual_flags_on_one_screen_and_all_when_asked(name):
    usual, whole = helped(name, "--help"), helped(name, "--help-all")
    assert len(usual.splitlines()) <= 26
    assert all(flag in usual for flag in ("--workspace", "--json", "--help-all"))
    assert re.findall(r"<[a-z][^>\n]*>", whole) == []
    for parameter in COMMANDS[name].parser().params:
        if parameter.param_type_name == "option":
            assert parameter.opts[0] in whole
        else:
            assert parameter.help[:30] in " ".join(usual.split())


def test_the_usual_flags_come_first():
    usual, whole = helped("forecast", "--help"), helped("forecast", "--help-all")
    assert re.findall(r"^  (--\S+)", usual, re.MULTILINE)[:3] == ["--score", "--field", "--since"]
    assert ("--seeds" in usual, "--seeds" in whole.partition("Backtest:")[2]) == (False, True)
