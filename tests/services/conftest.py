from contextlib import ExitStack

import pytest

from raysys.workspace.store import Workspace
from tests.services.world import KEYS, running


@pytest.fixture
def field(monkeypatch):
    """Starts the services on a field of this many papers."""
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    with ExitStack() as stack:
        yield lambda count: stack.enter_context(running(count))


@pytest.fixture
def keyless(field, monkeypatch):
    monkeypatch.delenv("OPENALEX_API_KEY")
    return field


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")
