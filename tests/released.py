"""A workspace with every artefact, written by a272c20. tests/workspace/make_a272c20.py says how."""

import json
import os
import shutil
import socket
import tarfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from raysys.workspace.store import Workspace
from tests.llm.server import KEY, serving
from tests.support import ROOT, wait_for
from tests.workspace.make_a272c20 import HOME, MODIFIED, PORT, respond

ARCHIVE = ROOT / "tests/workspace/format-1-a272c20.tar.xz"
_FILES = ("settings.yaml", "drafts.csv", "graph.graphml")


class Released:
    """A copy of the workspace, which a test may change."""

    def __init__(self, folder):
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(folder, filter="data")
        _place_models(folder / "models")
        self.folder, self.root = folder, folder / "workspace"
        self.workspace = Workspace(self.root)
        self.recorded = json.loads((folder / "commands.json").read_text())

    def arguments(self, name):
        """The command line that was recorded under this name, for this copy."""
        own = [self.folder / a if a in _FILES else a for a in self.recorded[name]["arguments"]]
        own += ["--no-literature"] * (name == "ideate --llm")  # the prompts that it paid for
        return [*own, "-w", self.root]

    def manifests(self):
        return {file.parent.name: file.read_bytes() for file in self.root.glob("*/manifest.json")}


def _place_models(models):
    """The recipes name the tiny models by their path, and their files' sizes and times."""
    for file in models.glob("*/*"):
        place = HOME / file.relative_to(models.parent)
        is_there = place.exists() and place.stat().st_mtime == MODIFIED
        if not (is_there and place.read_bytes() == file.read_bytes()):
            place.parent.mkdir(parents=True, exist_ok=True)
            whole = Path(shutil.copy2(file, HOME / f"{os.getpid()}.part"))
            whole.replace(place)


def _port_is_free():
    with suppress(OSError), socket.create_server(("127.0.0.1", PORT)):
        return True
    return False


@contextmanager
def released_openai():
    """The stand-in at the address that the workspace has stored. One test run at a time has it."""
    wait_for(_port_is_free, 600)
    with serving(PORT) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", KEY)
        server.respond = respond
        yield server


@pytest.fixture
def released(tmp_path):
    return Released(tmp_path / "released")


@pytest.fixture
def released_server():
    with released_openai() as server:
        yield server
