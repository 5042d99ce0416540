"""Input files on S3."""

import gzip
import uuid

import pytest

from raysys.config.settings import IngestSettings, Settings
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.drafts import read_drafts
from raysys.corpus.ingest.sources import find_sources
from raysys.errors import UserError
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace


@pytest.fixture
def folder(s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{s3_endpoint}")
    made = Folder.at(f"s3://bucket/{uuid.uuid4().hex}")
    made.write("a b.csv", b"title\nMaps\n")
    made.write("more/c.csv.gz", gzip.compress(b"title\nGraphs\n"))
    for name in ("notes.pdf", "_old/d.csv", "workspace/e.csv"):
        made.write(name, b"title\nNot read\n")
    return made


def titles(folder, address):
    sources = find_sources([address], Workspace(folder / "workspace"), Settings())
    found = [row.cells["title"] for own in sources.whole for row in own.records(ColumnFinder({}))]
    return found, len(sources.notices)


def test_sources_are_objects_prefixes_or_globs(folder):
    assert titles(folder, f"{folder}/a b.csv") == (["Maps"], 0)
    assert titles(folder, f"{folder}/") == (["Maps", "Graphs"], 1)
    assert titles(folder, f"{folder}/mo*/*.gz") == (["Graphs"], 0)
    with pytest.raises(UserError, match="no file of papers at s3://"):
        titles(folder, f"{folder}/mistyped")
    folder.write("bad.parquet", b"PAR1")
    with pytest.raises(UserError, match=f"^{folder}/bad.parquet cannot be read"):
        titles(folder, f"{folder}/bad.parquet")


def test_a_changed_object_is_read_again_and_drafts_may_be_objects(folder):
    def digest():
        return find_sources([f"{folder}/a b.csv"], Workspace("w"), Settings()).whole[0].digest()

    before = digest()
    assert digest() == before
    folder.write("a b.csv", b"title\nMops\n")
    assert digest() != before
    assert read_drafts(f"{folder}/a b.csv", IngestSettings())[0].title == "Mops"
    with pytest.raises(UserError, match="There is no file s3://"):
        read_drafts(f"{folder}/none.csv", IngestSettings())
