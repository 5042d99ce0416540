import subprocess
import sys

import pytest

from raysys.errors import Abandoned, UserError
from raysys.workspace.manifest import Outcome, Recipe, Rows
from raysys.workspace.store import Workspace
from tests.support import commands

KILLED = """
import os, sys
from raysys.workspace.manifest import Recipe
from raysys.workspace.store import Workspace

workspace = Workspace(sys.argv[1])
with workspace.writing():
    workspace.ensure(Recipe(name="verdicts", settings={}, inputs={}), lambda _: os._exit(9))
"""


def build(workspace, error=None, **settings):
    def work(_):
        assert shown(workspace)[0] == "running"
        assert commands.status(workspace)["writer"]["pid"]
        if error:
            raise error
        return Outcome(rows=Rows(read=1, kept=1))

    with workspace.writing():
        workspace.ensure(Recipe(name="graph", settings=settings, inputs={}), work)


def shown(workspace):
    graph = commands.status(workspace)["artefacts"]["graph"]
    return graph["state"], graph.get("error")


def test_a_build_is_running_then_failed_or_done(location):
    workspace = Workspace(location)
    for error, after in (
        (Abandoned(), ("missing", None)),
        (UserError("No key."), ("failed", "No key.")),
        (KeyboardInterrupt(), ("failed", "It was stopped before it finished.")),
    ):
        with pytest.raises(type(error)):
            build(workspace, error)
        assert shown(workspace) == after
    build(workspace)
    assert (shown(workspace), commands.status(workspace)["writer"]) == (("done", None), None)

    with pytest.raises(UserError):
        build(workspace, UserError("No key."), other=True)
    assert shown(workspace) == ("done", "No key.")
    build(workspace)
    assert shown(workspace) == ("done", None)


def test_a_killed_build_is_not_running(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=False).returncode == 9
    assert shown(Workspace(tmp_path)) == ("failed", "It was stopped before it finished.")
