"""Finds the sources that the user named as the corpus: files, shards, queries or `demo`."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from raysys.config.settings import Settings
from raysys.corpus import demo
from raysys.corpus.clean.columns import ColumnFinder, listed
from raysys.corpus.readers import READERS
from raysys.corpus.readers.files import File, FileSource, files_at
from raysys.corpus.readers.record import RawRecord, suffix_of
from raysys.corpus.services.searching import QUERY, QuerySource, search
from raysys.corpus.shards.download import RELEASE, download
from raysys.corpus.shards.joining import Bucket, Shard
from raysys.corpus.shards.reading import ASIDE, DELETIONS, JOINED, SNAPSHOT, kind_of
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.workspace.store import Workspace

_DEMO_SLICE = 50_000
_DEMO_BYTES = 500
"""About what a paper takes in a compressed file."""
_LARGEST_DEMO = 10_000_000


@dataclass(frozen=True)
class DemoSource:
    papers: range
    total: int
    name: str = "demo"
    bulk: bool = False

    @property
    def size(self) -> int:
        return _DEMO_BYTES * len(self.papers)

    def digest(self) -> str:
        return f"{demo.REVISION}:{self.total}"

    def records(self, finder: ColumnFinder) -> Iterator[RawRecord]:
        return (RawRecord(index + 1, demo.paper(index, self.total)) for index in self.papers)


Source = File | DemoSource | QuerySource | Bucket
"""A file, or a slice of a larger source, that one task reads."""


@dataclass
class Sources:
    whole: list[File | DemoSource] = field(default_factory=list)
    """The sources whose rows are whole papers."""
    queried: list[QuerySource] = field(default_factory=list)
    """The results of queries, which their services have already filtered."""
    shards: list[Shard] = field(default_factory=list)
    """The shards of Semantic Scholar's datasets, which must be joined to give papers."""
    deletions: list[File] = field(default_factory=list)
    released: date | None = None
    """The date of the release whose shards were downloaded."""
    notices: list[Notice] = field(default_factory=list)

    @property
    def bulk(self) -> bool:
        return bool(self.shards) or any(source.bulk for source in self.whole)

    @property
    def synthetic(self) -> bool:
        return any(isinstance(source, DemoSource) for source in self.whole)

    @cached_property
    def digests(self) -> dict[Source, str]:
        """Of the sources of whole papers. A large file takes seconds, so it is read only once."""
        return {source: source.digest() for source in self.whole}

    def inputs(self) -> dict[str, str]:
        """A recipe's inputs."""
        digests = {source.name: value for source, value in self.digests.items()}
        digests |= {query.name: query.digest() for query in self.queried}
        digests |= {shard.file.name: shard.digest for shard in self.shards}
        digests |= {file.name: file.digest() for file in self.deletions}
        return {f"source:{name}": value for name, value in digests.items()}

    def keep(self, inputs: Collection[str]) -> None:
        """Leaves only the sources of these inputs of a recipe. Shards are joined all or none."""
        self.whole = [source for source in self.whole if f"source:{source.name}" in inputs]
        self.queried = [source for source in self.queried if f"source:{source.name}" in inputs]
        if not any(f"source:{shard.file.name}" in inputs for shard in self.shards):
            self.shards = []


def is_fetched(name: str | Path) -> bool:
    return any(form.fullmatch(str(name)) for form in (QUERY, RELEASE)) and not os.path.exists(name)  # noqa: PTH110


def find_sources(named: Sequence[str | Path], workspace: Workspace, settings: Settings) -> Sources:
    """Sorts the sources by kind. Queries are fetched only once every file is known to be there."""
    if not named:
        raise UserError("No papers were named: give a file, a folder, openalex:QUERY or `demo`.")
    if any(re.fullmatch(r"demo(:.*)?", str(name)) for name in named):
        return Sources(whole=_demo(named))
    names, sources = list(dict.fromkeys(map(str, named))), Sources()
    home = Path(workspace.root.path)
    kinds: dict[File, str | None] = {}
    for name in (name for name in names if not is_fetched(name)):
        kinds |= _kinds_at(name, home)
    for name in filter(is_fetched, names):
        if release := RELEASE.fullmatch(name):
            sources.released, folders = download(release[1], settings, workspace.fetched)
            for folder in folders:
                kinds |= _kinds_at(str(folder), home)
        else:
            parts, notices = search(name, settings, workspace.fetched)
            sources.queried += parts
            sources.notices += notices

    if passed_over := [file.path.name for file, kind in kinds.items() if kind == ASIDE]:
        text = f"Files of other kinds were not read: {len(passed_over)}, as {passed_over[0]}."
        sources.notices.append(Notice(Kind.SKIPPED, text))
    read = [file for file, kind in kinds.items() if kind != ASIDE]
    local = [file.path.name for file in read if isinstance(file, FileSource)]
    has_distinct_names = len(set(local)) == len(local)
    for file, kind in kinds.items():
        if kind in (*JOINED, SNAPSHOT, DELETIONS):
            file = replace(file, bulk=True)
        if isinstance(file, FileSource) and has_distinct_names:
            file = replace(file, name=file.path.name)
        if kind in JOINED:
            sources.shards.append(Shard(file, kind, file.digest()))
        elif kind == DELETIONS:
            sources.deletions.append(file)
        elif kind != ASIDE:
            sources.whole.append(file)
    if sources.shards and not any(shard.kind == "papers" for shard in sources.shards):
        raise UserError(
            f"{sources.shards[0].file.name} is of Semantic Scholar's `{sources.shards[0].kind}`, "
            "which has no dates or counts: name the shards of `papers` too."
        )
    if not (sources.whole or sources.queried or sources.shards):
        raise UserError(f"There is no file of papers at {names[0]}: name the works too.")
    return sources


def _kinds_at(name: str, workspace: Path) -> dict[File, str | None]:
    """In a folder, an XML or gzip file is read only if it is known to hold papers."""
    files, is_one = files_at(name, workspace)
    kinds = {file: kind_of(file) for file in files}
    has_shards = not {*JOINED, SNAPSHOT}.isdisjoint(kinds.values())
    for file, kind in kinds.items():
        suffix = suffix_of(file.path)
        if kind == ASIDE and not has_shards:  # it only looks like the rest of a release
            kinds[file] = kind = None
        is_doubtful = suffix == ".xml" or (suffix == ".gz" and not has_shards)
        if not (kind or is_one) and (is_doubtful or suffix not in READERS):
            kinds[file] = ASIDE
    if not kinds:
        problem = f"There is no file of papers at {name}"
        if Path(name).is_dir():
            problem = f"The folder {name} is empty"
        raise UserError(f"{problem}: check the path, or try `demo`.")
    if all(kind == ASIDE for kind in kinds.values()):
        names = listed(file.path.name for file in list(kinds)[:3])
        raise UserError(
            f"None of the {len(kinds):,} files at {name} (such as {names}) is a list of papers: "
            "export their records as CSV, RIS or BibTeX."
        )
    return kinds


def _demo(named: Sequence[str | Path]) -> list[File | DemoSource]:
    size = str(named[0]).partition(":")[2] or str(demo.DEFAULT_SIZE)
    if len(named) > 1:
        raise UserError("`demo` is synthetic and cannot be mixed with other papers: name it alone.")
    if not size.isdecimal() or not 1 <= int(size) <= _LARGEST_DEMO:
        raise UserError(f"demo:N takes 1 to {_LARGEST_DEMO:,} papers, as in demo:2000.")
    total = int(size)
    return [
        DemoSource(range(start, min(start + _DEMO_SLICE, total)), total)
        for start in range(0, total, _DEMO_SLICE)
    ]
