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


def fits_a_screen(printed, lines=30):
    """A path is never broken, so a line with one may be longer."""
    widths = [len(line) for line in printed.splitlines() if " /" not in f" {line}"]
    return max(widths, default=0) <= 80 and printed.count("\n") <= lines
