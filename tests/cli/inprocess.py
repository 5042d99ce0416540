"""Commands, run in the tests' own process."""

import json

from typer.testing import CliRunner

from raysys.cli.main import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def document(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, (result.output, result.exception)
    return json.loads(result.stdout)
