"""`ingest --add`: new sources join the stored corpus, whose own files may be gone."""

import json
import os
import tarfile
import uuid

import pytest
from pyarrow import fs

from raysys import UserError
from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.corpus.schema import PAPERS, UNNAMED, PapersSummary, paper_parts, read_parts
from raysys.notices import Kind
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.services.world import KEYS, arxiv_id, running
from tests.support import ROOT, ensure

pytestmark = pytest.mark.usefixtures("cluster")

LONG = "A long and quite distinctive title"
LOCATED = {"venue": "Journal of Maps", "volume": "7", "pages": "41"}
FIRST = [
    {"id": "a", "title": LONG, "year": 2019, "citations": 2, "references": ["new", "10.1000/9"]},
    {"id": "a2", "title": LONG, "year": 2020, "abstract": "Text.", "references": ["b"]},
    {"id": "b", "title": "B", "year": 2018, "citations": 1, **LOCATED},
    {"id": "bad", "title": "Undated"},
]
SECOND = [
    {"id": "new", "title": "N", "year": 2018, "references": ["Lee K, 2018, J MAPS, V7, P41"]},
    {"id": "late", "title": "L", "year": 2021, "doi": "10.1000/9", "references": ["a2"]},
    {"id": "a3", "title": LONG.upper(), "year": 2020, "citations": 9},
    {"id": "b", "title": "Another paper", "year": 2022},
]


def ingest(workspace, settings, sources, add=False):
    return ensure("ingested", workspace, settings, sources, add)


def with_counts(workspace, settings, papers):
    return ensure("papers", workspace, settings, ["a source"], ingested=papers)


def export(path, rows, counted_on="2025-06-30"):
    path.write_text("\n".join(json.dumps(row | {"counted_on": counted_on}) for row in rows))
    return path


def stored(workspace, made):
    papers = read_parts(paper_parts(workspace, made), PAPERS).to_pylist()
    return {paper["id"]: paper for paper in papers}


def run(workspace, *sources, **options):
    with workspace.writing():
        made = ingest(workspace, Settings(), sources, **options)
    return made, stored(workspace, made)


def test_two_steps_give_the_corpus_of_one_and_keep_their_ids(tmp_path):
    first, second = export(tmp_path / "1.jsonl", FIRST), export(tmp_path / "2.jsonl", SECOND)
    at_once, expected = run(Workspace(tmp_path / "once"), first, second)
    assert expected["a"]["references"] == ["b", "late", "new"]
    assert (expected["new"]["references"], expected["late"]["references"]) == (["b"], ["a"])

    workspace = Workspace(tmp_path / "steps")
    run(workspace, first, add=True)
    first.unlink()
    made, papers = run(workspace, second, add=True)
    assert (papers, made.provides, made.rows) == (expected, at_once.provides, at_once.rows)
    assert made.summary == at_once.summary | {"counted_since": "2025-06-30"}
    assert run(workspace, second, add=True)[0] == made

    preprint = {"id": "early", "title": LONG, "year": 2018, "citations": 11, "venue": "arXiv"}
    export(
        second,
        [preprint, {"id": "c", "title": "C", "year": 2024, "references": ["early", "a3"]}],
        "2026-01-31",
    )
    made, papers = run(workspace, second, add=True)
    assert papers.keys() == {*expected, "c"}
    assert (papers["a"]["published"].year, papers["a"]["citations"]) == (2018, 11)
    assert papers["c"]["references"] == papers["late"]["references"] == ["a"]
    [dated] = (notice for notice in made.notices if notice.kind == Kind.COUNTS)
    assert "from 2025-06-30 to 2026-01-31" in dated


def test_signals_stay_and_the_added_papers_are_looked_up_next(tmp_path, monkeypatch):
    monkeypatch.setenv("S2_API_KEY", KEYS["S2_API_KEY"])
    rows = [
        {"id": str(n), "title": f"Paper {n}", "year": 2020, "citations": 1000}
        | {"doi": f"10.48550/arXiv.{arxiv_id(n)}"}
        for n in range(20)
    ]
    workspace = Workspace(tmp_path / "workspace")
    made, _ = run(workspace, export(tmp_path / "1.jsonl", rows[:15]))
    with running(20) as world:
        overrides = world.settings(signals__counts_from="s2")
        settings = SettingsOverrides(overrides=overrides).resolve()
        with workspace.writing():
            before = stored(workspace, with_counts(workspace, settings, made))
        made, papers = run(workspace, export(tmp_path / "2.jsonl", rows[14:]), add=True)
        assert {key: papers[key] for key in before} == before
        assert papers["19"]["citations"] == 1000
        assert PapersSummary.of(made).ingested.counted_by == {UNNAMED: 20}

        with workspace.writing():
            made = with_counts(workspace, settings, made)
    assert stored(workspace, made)["19"]["citations"] == world.papers[19]["citations"]
    assert made.summary["edges"] == sum(len(paper["references"]) for paper in world.papers)
    assert "different days" not in str(made.notices)
    assert run(workspace, tmp_path / "2.jsonl", add=True)[0] == made


def test_signals_outlast_a_change_of_the_rules(tmp_path, monkeypatch):
    monkeypatch.setenv("S2_API_KEY", KEYS["S2_API_KEY"])
    rows = [{"title": f"Paper {n}", "year": 2020, "arxiv": arxiv_id(n)} for n in range(5)]
    workspace, source = Workspace(tmp_path / "workspace"), export(tmp_path / "a.jsonl", rows)
    with running(5) as world:
        settings = SettingsOverrides(overrides=world.settings(signals__counts_from="s2")).resolve()
        with monkeypatch.context() as earlier, workspace.writing():
            earlier.setattr("raysys.corpus.ingest.papers.REVISION", 1)
            old = with_counts(workspace, settings, ingest(workspace, settings, [source]))
        settings = SettingsOverrides(overrides=world.settings()).resolve()
    with workspace.writing():  # the service is gone, so the stored answers must serve
        new = with_counts(workspace, settings, ingest(workspace, settings, [source]))
        assert ingest(workspace, settings, [source]) == new
    assert (new.revision > old.revision, new.provides) == (True, old.provides)


def test_papers_join_a_corpus_of_an_earlier_release_on_s3(tmp_path, s3_endpoint):
    with tarfile.open(ROOT / "tests/workspace/format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    keys = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    # The cluster is already running, so its workers learn of the server from the filesystem.
    s3 = fs.S3FileSystem(
        access_key=keys[0],
        secret_key=keys[1],
        region="us-east-1",
        endpoint_override=s3_endpoint,
        scheme="http",
    )
    workspace = Workspace(Folder(s3, f"bucket/{uuid.uuid4().hex}"))
    old = Folder.at(tmp_path / "kernel/papers")
    for name in old.sizes():
        (workspace.root / "papers").write(name, old.read(name))
    kept = ["id", "text_key", "references", "citations"]
    first = read_parts(paper_parts(workspace, workspace.manifest("papers")), PAPERS, kept)
    new = {"id": "new", "title": "N", "year": 2024, "references": ["demo-3"]}
    parts = paper_parts(workspace, workspace.manifest("papers"))
    copy = read_parts(parts, PAPERS, ["title", "abstract", "published"]).to_pylist()[5]
    copy |= {"id": "copy", "published": str(copy["published"])}
    source = export(tmp_path / "new.jsonl", [new, copy])

    made, papers = run(workspace, source, add=True)
    assert papers.pop("new")["references"] == ["demo-3"]
    for paper in first.to_pylist():
        assert paper.items() <= papers.pop(paper["id"]).items()
    assert not papers
    summary = PapersSummary.of(made)
    assert (summary.synthetic, summary.sources) == (True, ["demo", "new.jsonl"])
    assert "stored by an earlier release" in str(made.notices)
    with pytest.raises(UserError, match="leave out --add"):
        run(workspace, "demo:20", add=True)
