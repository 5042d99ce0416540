import pytest

import raysys
from tests.released import Released

TITLE = "Graph layout with large language models"
ABSTRACT = (
    "In graph layout for networks, edge crossings hide communities of nodes. We present a method "
    "which applies large language models to networks. We show that Bayesian inference helps too."
)


@pytest.fixture(scope="package")
def stored(tmp_path_factory):
    """An earlier release's workspace of 240 synthetic papers, which needs no Ray. Read only."""
    return Released(tmp_path_factory.mktemp("stored")).workspace


@pytest.fixture(scope="package")
def reviewer(stored):
    return raysys.Reviewer(stored.root.path)


@pytest.fixture(autouse=True)
def _pages_go_to_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
