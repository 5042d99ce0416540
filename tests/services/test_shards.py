import gzip
import json
import shutil
import subprocess
import uuid

import pytest

from benchmarks.shards import corpus_id, write_shards
from raysys import UserError
from raysys.config.load import SettingsOverrides
from raysys.corpus import demo
from raysys.corpus.readers.files import FileSource
from raysys.corpus.shards.download import download
from raysys.corpus.shards.reading import read_paper_shard
from raysys.errors import Unavailable
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.services.test_signals import stored
from tests.services.world import RELEASE, World
from tests.support import cli, commands, shared

COUNT = 300


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    write_shards(folder, COUNT, shard=150)
    return folder


@pytest.fixture
def shards(written, tmp_path):
    return shutil.copytree(written, tmp_path / "shards")


@pytest.fixture
def world(field, written):
    world = field(1)
    world.shards = {f"{f.parent.name}/{f.name}": f.read_bytes() for f in written.glob("*/*.gz")}
    return world


def packed(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, records)).encode()))


def ingest(workspace, *sources, preset=None, **settings):
    dotted = {key.replace("__", "."): value for key, value in settings.items()}
    return commands.ingest(workspace, SettingsOverrides(preset, None, dotted), sources)


def test_shards_join_by_corpus_id_under_the_papers_funnel(cluster, workspace, shards, monkeypatch):
    text = "Front matter\n1 Method\nWe lay it out.\nReferences"
    marks = {"paragraph": '[{"start": 22, "end": 36}]', "section_header": '[{"start":13,"end":21}]'}
    body = {"text": text, "annotations": marks}
    packed(
        shards / "x" / "0.gz",
        {"corpusid": corpus_id(7), "body": body, "bibliography": None},
        {"corpusid": corpus_id(8), "body": {"text": "Bare.", "annotations": None}},
        {"corpusid": 1, "body": None},
    )
    packed(shards / "tldrs.gz", {"corpusid": corpus_id(7), "text": "Short.", "model": "m"})
    document = ingest(workspace, shards, preset="paper")
    counts = [step["papers"] for step in document["funnel"]]
    assert (counts[0], counts[3:]) == (COUNT * 1.1, [COUNT, COUNT, COUNT, 2])
    assert counts[0] > counts[1] > counts[2] > counts[3]
    assert sum(document["dropped"].values()) == COUNT / 10
    papers = stored(workspace)
    for index, paper in enumerate(papers):
        made = demo.paper(index, COUNT)
        assert (paper["id"], paper["citations"]) == (str(corpus_id(index)), made["citations"])
        assert paper["abstract"].startswith(made["abstract"])
        assert (len(paper["references"]), len(paper["embedding"])) == (min(index // 6, 20), 384)
    assert [p["full_text"] for p in papers[7:9]] == ["1 Method\n\nWe lay it out.", "Bare."]

    assert ingest(workspace, shards, preset="laptop", select__limit=50)["kept"] == 50
    with pytest.raises(UserError, match=r"No paper is left.*another field 330"):
        ingest(workspace, shards, select__fields=["Art"])
    with pytest.raises(UserError, match="name the shards of `papers` too"):
        ingest(workspace, shards / "abstracts")


def test_a_truncated_shard_is_named_and_the_others_are_not_read_again(cluster, workspace, shards):
    broken = shards / "citations" / "citations-001.gz"
    whole = broken.read_bytes()
    broken.write_bytes(whole[:-100])
    with pytest.raises(UserError, match=r"^citations-001.gz is cut short.*download it again"):
        ingest(workspace, shards)
    done = list((workspace.cache / "ingest").entries(recursive=True))
    done = {entry.path: entry.mtime_ns for entry in done if entry.base_name == "done.json"}
    assert len(done) >= 2

    broken.write_bytes(whole[:-200])
    with pytest.raises(UserError, match="cut short"):
        ingest(workspace, shards)
    later = {e.path: e.mtime_ns for e in (workspace.cache / "ingest").entries(recursive=True)}
    assert done.items() <= later.items()
    broken.write_bytes(whole)
    assert ingest(workspace, shards)["kept"] == COUNT * 1.1
    assert not (workspace.cache / "ingest").sizes()


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_run_resumes(world, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80k", "tmpfs", disk]).returncode:
        pytest.skip("a small disk cannot be mounted without root")
    flags = [word for pair in world.settings().items() for word in ("--set", "{}={}".format(*pair))]
    arguments = ("ingest", "s2-datasets", "--datasets", "abstracts,citations", "-w", disk, *flags)
    try:
        for size in ("500k", "20m"):  # it fills while downloading, and then while joining
            result = cli(*arguments)
            assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
            assert "Error: The disk is full" in result.stderr
            subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
        assert "Starting Ray" in result.stderr
        assert json.loads(cli(*arguments, "--json").stdout)["kept"] == COUNT * 1.1
    finally:
        subprocess.run(["umount", "-l", disk], check=True)
    from_the_start = [r["path"] for r in world.asked("/files") if "Range" not in r["headers"]]
    assert sorted(from_the_start) == sorted(f"/files/{name}" for name in world.shards)


def downloaded(world, workspace):
    settings = SettingsOverrides("laptop", overrides=world.settings()).resolve()
    folders = download(None, settings, workspace.fetched)[1]
    return {f"{f.path.rpartition('/')[2]}/{n}": f.read(n) for f in folders for n in f.sizes()}


def test_a_download_outlasts_a_broken_connection_and_an_expired_link(world, workspace):
    name = next(name for name in world.shards if name.startswith("abstracts"))
    whole = world.shards[name]

    def break_and_expire(request):
        if request["path"] == f"/files/{name}" and not world.link_age:
            world.link_age += 1
            return 200, whole[:5000], {"Content-Length": len(whole)}
        return None

    world.faults.append(break_and_expire)
    world.fail(f"/files/{name}", *[(403, b"<Error>Request has expired</Error>")] * 2)
    with pytest.raises(Unavailable, match=r"has expired.*resume") as raised:
        downloaded(world, workspace)
    assert "sig" not in str(raised.value)

    wanted = {name: data for name, data in world.shards.items() if "citations" not in name}
    assert downloaded(world, workspace) == wanted
    assert world.asked(f"/files/{name}")[-1]["headers"]["Range"] == "bytes=5000-"
    assert not any("x-api-key" in request["headers"] for request in world.asked("/files"))
    made = len(world.requests)
    assert (downloaded(world, workspace), len(world.requests)) == (wanted, made)


def test_the_datasets_need_a_key(world, workspace, monkeypatch):
    monkeypatch.delenv("S2_API_KEY")
    with pytest.raises(UserError, match="set S2_API_KEY"):
        downloaded(world, workspace)


@pytest.mark.slow
def test_shards_are_downloaded_to_s3_and_read_there(world, s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{s3_endpoint}")
    flags = [word for pair in world.settings().items() for word in ("--set", "{}={}".format(*pair))]
    workspace = Workspace(Folder.at(f"s3://bucket/{uuid.uuid4().hex}"))
    for source in ("s2-datasets", "arxiv:maps"):
        result = cli("ingest", "s2-datasets", source, "-w", workspace.root, "--json", *flags)
        assert json.loads(result.stdout).get("counted_on", "") >= RELEASE, result.stderr
    result = cli("signals", "-w", workspace.root, "--services", "s2", "--json", *flags)
    found = json.loads(result.stdout)  # the stand-in's API knows none of the shards' ids
    assert found["lookups"]["s2.citations"] == {"not found": 330}
    assert (found["papers"], found["counted_by"]) == (330, {"Semantic Scholar": 330})


def test_openalexs_snapshot_keeps_the_newest_state_of_core_works(cluster, workspace, tmp_path):
    made = World(8)
    works = [made.work(paper) | {"updated_date": "2026-01-05T00:00:00"} for paper in made.papers]
    works[1]["is_xpac"] = True
    works[2]["primary_topic"] = None
    newer = works[3] | {"title": "New", "cited_by_count": 0, "updated_date": "2026-02-01"}
    home = tmp_path / "data" / "works"
    packed(home / "updated_date=2026-01-05" / "part_0000.gz", *works)
    packed(home / "updated_date=2026-02-01" / "part_0000.gz", newer)
    packed(home.parent / "authors" / "updated_date=2026-02-01" / "part_0000.gz", {"id": "A1"})
    (home / "manifest.json").write_text('{"files": []}')
    (home / "deleted_ids.csv").write_text("work_id,deleted_date\nW10004,2026-01-09\n")
    document = ingest(workspace, tmp_path / "data", select__fields=["Computer Science"])
    assert document["dropped"] == {
        "not a core work": 1,
        "another field": 1,
        "duplicate": 1,
        "deleted from OpenAlex": 1,
    }
    assert (document["counted_on"], document["kept"]) == ("2026-02-01", 5)
    assert [(p["title"], p["citations"]) for p in stored(workspace)][1] == ("New", 0)


def test_works_that_are_not_papers_are_counted_out_of_every_source(
    cluster, field, workspace, tmp_path
):
    world = field(9)
    kinds = ["dataset", "conference-paper", "article", "peer-review", "paratext", "erratum"]
    for paper, kind in zip(world.papers, kinds, strict=False):
        paper["type"] = kind
    world.papers[2]["retracted"] = world.papers[6]["retracted"] = True
    works = map(world.work, world.papers[:6])
    packed(tmp_path / "works" / "updated_date=2026-01-05" / "part_0000.gz", *works)
    listed = {"Pool": ["Dataset"], "Tide": ["Dataset", "JournalArticle"], "Heat": None}
    packed(
        tmp_path / "papers.gz",
        *(
            {"corpusid": n, "externalids": None, "title": t, "year": 2020, "publicationtypes": own}
            for n, (t, own) in enumerate(listed.items())
        ),
    )
    world.unknown = set(range(1, 6))
    sources = tmp_path / "works", tmp_path / "papers.gz", "s2:maps", "openalex:maps"
    document = ingest(workspace, *sources, **world.settings())
    assert document["dropped"]["not a paper"] == 6
    papers = {paper["title"]: paper for paper in stored(workspace)}
    assert papers.keys() == {"Tide", "Heat", *(world.papers[n]["title"] for n in (1, 2, 6, 7, 8))}
    retracted = {title for title, paper in papers.items() if paper["retracted"]}
    assert retracted == {world.papers[n]["title"] for n in (2, 6)}


def test_semantic_scholars_own_samples(cluster, workspace, tmp_path):
    folder = shared("formats/s2-datasets")
    texts = [json.loads(line) for line in gzip.open(folder / "s2orc.jsonl.gz")]  # noqa: SIM115
    paper = {"externalids": None, "title": "With its text", "year": 2023}
    packed(tmp_path / "more.gz", *(paper | {"corpusid": t["corpusid"]} for t in texts))
    document = ingest(workspace, folder, tmp_path / "more.gz")
    assert (document["read"], document["full_texts"]) == (103, 3)
    assert document["counted_by"].keys() == {"Semantic Scholar"}
    assert document["kept"] > 90


def test_a_paper_on_arxiv_is_open_whatever_the_shards_flag_says(tmp_path):
    cases = [("1", False), ("1", None), (None, False), (None, None), (None, True)]
    rows = [
        {"corpusid": n, "externalids": arxiv and {"ArXiv": arxiv}, "isopenaccess": flag}
        for n, (arxiv, flag) in enumerate(cases)
    ]
    (path := tmp_path / "papers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    [table] = read_paper_shard(FileSource(path, path.name))
    assert table["open_access"].to_pylist() == [True, True, False, None, True]
