"""Replicas on one node hold a forecaster's arrays once."""

import gc
from pathlib import Path

import numpy as np
import pytest
import ray

from raysys.config.settings import IngestSettings, Settings
from raysys.corpus.drafts import read_drafts
from raysys.forecast.scoring.scorer import open_model
from raysys.serve import sharing
from raysys.serve.reloader import ModelReloader
from raysys.workspace.store import Workspace
from tests.support import planted_papers, wait_for


@pytest.fixture
def workspace(demo, monkeypatch):
    monkeypatch.setattr(sharing, "_LEAST_BYTES", 0)
    return Workspace(demo[0])


def shared(workspace):
    return sharing.with_shared_arrays(workspace, [workspace.manifest("model")])


def test_two_processes_read_the_same_pages(workspace):
    def place(address):
        """The file that is mapped at this address, and the offset in it."""
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, access, offset, _, inode = line.split()[:5]
            start, end = (int(edge, 16) for edge in span.split("-"))
            if start <= address < end:
                assert access.endswith("s"), "the memory is this process's alone"
                return inode, int(offset, 16) + address - start
        raise LookupError(address)

    def places(model):
        arrays = [model.vectors, max(model._model.values(), key=np.size)]
        titles = model.papers["title"].chunk(0).buffers()[-1]
        return [*(place(array.ctypes.data) for array in arrays), place(titles.address)]

    def in_another_replica(root):
        store = Workspace(root)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sharing, "_LEAST_BYTES", 0)
            return places(open_model(sharing.with_shared_arrays(store, [store.manifest("model")])))

    model = open_model(shared(workspace))
    assert ray.get(ray.remote(in_another_replica).remote(workspace.root)) == places(model)
    assert np.array_equal(model.vectors, open_model(workspace).vectors)


def test_shared_arrays_give_the_same_review_and_go_with_their_model(workspace, monkeypatch):
    def holders():
        return [name for name in ray.util.list_named_actors() if name.startswith("arrays of")]

    def reviewed():
        model = ModelReloader(workspace, "review", Settings())
        model.refresh()
        [answer] = model.answer_all([drafts])
        return answer.to_json(), len(holders())

    paper = planted_papers(60)[-1]
    rows = [{key: paper[key] for key in ("title", "abstract", "references")}]
    drafts = read_drafts(rows, IngestSettings())
    review, count = reviewed()
    assert (count, review["reviews"][0]["rank"]) == (1, 1)
    gc.collect()
    wait_for(lambda: not holders(), 30)
    monkeypatch.undo()
    assert reviewed() == (review, 0)
