"""The workspace: artefacts that appear whole, and are built only when their recipe changes.

Each build writes to a new folder. Writing `NAME/manifest.json`, which points there, commits it.
"""

import json
import math
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from raysys.errors import Refused, UserError
from raysys.workspace.attempts import attempting, forget_attempt
from raysys.workspace.checksums import CacheFolder, checksum, is_intact
from raysys.workspace.folder import Folder
from raysys.workspace.lease import Lease
from raysys.workspace.manifest import FORMAT_VERSION, Manifest, Outcome, Recipe
from raysys.workspace.migrations.manifests import migrated

_BUILD_PREFIX, _MANIFEST = "build-", "manifest.json"
_JOB_FOLDER = "/runtime_resources/working_dir_files/"
"""Ray runs a job in a copy of its code under here, and deletes that afterwards."""
KEPT_FOR_GOOD = ("reward", "sft", "rl", "sweep")
"""Artefacts that can take hours of training. None of their builds is ever deleted."""


def refuse_job_folder(folder: Folder, flag: str) -> None:
    if _JOB_FOLDER in folder.path:
        raise UserError(
            f"Ray deletes a job's own folder, and would delete {folder} with it: "
            f"give {flag} an absolute path or s3://BUCKET/NAME."
        )


class Workspace:
    def __init__(self, location: str | Path | Folder) -> None:
        self.root = location if isinstance(location, Folder) else Folder.at(location)
        self.cache = CacheFolder.of(self.root / "cache")
        self.fetched = CacheFolder.of(self.root / "fetched")
        self._lease: Lease | None = None
        self._rehearsed: dict[str, Manifest] | None = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        refuse_job_folder(self.root, "-w")
        lease = Lease(self.root)
        try:
            lease.acquire()
        except OSError as error:
            raise UserError(f"Cannot write to {self.root} ({error}): check -w.") from error
        self._lease = lease
        try:
            yield
        finally:
            self._lease = None
            lease.release()

    @contextmanager
    def rehearsing(self) -> Iterator[Mapping[str, Manifest]]:
        """Builds that would replace an artefact are seen only in here, and then thrown away."""
        self._rehearsed = rehearsed = dict[str, Manifest]()
        try:
            yield rehearsed
        finally:
            self._rehearsed = None
            for manifest in rehearsed.values():
                self.folder(manifest).remove()

    def manifest(self, name: str) -> Manifest | None:
        """None if the artefact is missing, or its manifest is damaged."""
        if self._rehearsed and name in self._rehearsed:
            return self._rehearsed[name]
        return _read_manifest(self._home(name), _MANIFEST)

    def manifests(self) -> dict[str, Manifest]:
        """Every artefact whose manifest can be read, by name."""
        names = (entry.base_name for entry in self.root.entries() if not entry.is_file)
        return {name: manifest for name in names if (manifest := self.manifest(name))}

    def has(self, name: str) -> bool:
        """Whether the artefact has been built, even if it is damaged now."""
        return self._home(name).exists(_MANIFEST)

    def require(self, name: str, command: str) -> Manifest:
        manifest = self.manifest(name)
        if manifest is None and not self.has(name):
            raise UserError(f"{self.root} has no {name} yet: run `raysys {command}`, or check -w.")
        if manifest is None or not self.is_whole(manifest):
            raise UserError(
                f"Files of {self._home(name)} are missing or damaged: run `raysys {command}`."
            )
        return manifest

    def folder(self, manifest: Manifest) -> Folder:
        return self._home(manifest.name) / manifest.folder

    def _home(self, name: str) -> Folder:
        return self.root if name == "model" and self._is_copied_model else self.root / name

    @cached_property
    def _is_copied_model(self) -> bool:
        """Whether the root is itself a workspace's `model/` folder, under any name."""
        return self.root.exists(_MANIFEST) and any(
            name.endswith("/forecaster.safetensors") and name.count("/") == 1
            for name in self.root.sizes()
        )

    def is_whole(self, manifest: Manifest, most_bytes: float = math.inf) -> bool:
        """Checks every file's size, and the content of the smallest, up to `most_bytes`."""
        folder, files, shared = self.folder(manifest), manifest.files, manifest.shared_files
        return (
            files.items() <= folder.sizes().items()
            and (not shared or shared.items() <= self.cache.sizes().items())
            and all(is_intact(folder, n, manifest.checksums) for n in _smallest(files, most_bytes))
            and all(is_intact(self.cache, name) for name in _smallest(shared, most_bytes))
        )

    def is_stale(self, manifest: Manifest) -> bool:
        """Whether an artefact that this one was built from has changed since."""
        if self._is_copied_model:
            return False
        for key, used in manifest.inputs.items():
            if not key.startswith("source:"):
                name = key.partition(".")[0]
                if source := self.manifest(name):
                    if source.provides.get(key) != used or self.is_stale(source):
                        return True
                elif not self.has(name):
                    return True
        return False

    def current(self, recipe: Recipe, retry_failed: bool = False) -> Manifest | None:
        """The stored artefact, if it is whole and of this recipe.

        With `retry_failed`, one whose summary counts any `failed` is not current.
        """
        manifest = self.manifest(recipe.name)
        if manifest is None or manifest.fingerprint != recipe.fingerprint:
            return None
        if retry_failed and manifest.summary.get("failed"):
            return None
        return manifest if self.is_whole(manifest) else None

    def ensure(self, recipe: Recipe, write: Callable[[Folder], Outcome]) -> Manifest:
        """The artefact for this recipe, built now unless it is already there."""
        if manifest := self.current(recipe):
            forget_attempt(self.root / recipe.name)
        return manifest or self.build(recipe, write)

    def build(
        self,
        recipe: Recipe,
        write: Callable[[Folder], Outcome],
        accept: Callable[[Manifest], None] | None = None,
        scratch: Folder | None = None,
    ) -> Manifest:
        """Builds the artefact and commits it.

        `accept` sees it before it replaces the old one, and may raise `Refused`. `scratch` holds
        unfinished work, which outlasts a failure and nothing else.
        """
        assert self._lease is not None, "artefacts are built inside `writing()`"
        if self._is_copied_model:
            raise UserError(f"{self.root} is a copied model, which can only score: use another -w.")
        previous = self.manifest(recipe.name)
        home, name = self.root / recipe.name, _BUILD_PREFIX + uuid.uuid4().hex[:12]
        with attempting(home, self._lease.name):
            try:
                manifest = self._built_before(recipe) or _built(recipe, write, home, name)
                if accept:
                    accept(manifest)
                self._lease.confirm()
            except BaseException as error:
                with suppress(OSError):  # whatever stays is swept after the next commit
                    (home / name).remove()
                if scratch and isinstance(error, Refused):
                    scratch.remove()
                raise
            if self._rehearsed is not None and (previous or self._rehearsed):
                self._rehearsed[recipe.name] = manifest
            else:
                _commit(home, manifest, previous)
        if scratch:
            scratch.remove()
        return manifest

    def _built_before(self, recipe: Recipe) -> Manifest | None:
        """An earlier build of this recipe that was kept, so that nothing is trained twice."""
        earlier = _read_manifest(self.root / recipe.name, f"{recipe.fingerprint}.json")
        if earlier and self._rehearsed is None and self.is_whole(earlier):
            return earlier.model_copy(update={"created": datetime.now(UTC)})
        return None


def _read_manifest(home: Folder, file: str) -> Manifest | None:
    if home.exists(file):
        with suppress(ValueError, KeyError, TypeError):
            content = json.loads(home.read(file))
            if content["format"] > FORMAT_VERSION:
                raise UserError(f"{home} was written by a newer raysys: upgrade to open it.")
            return Manifest.model_validate(migrated(content))
    return None


def _smallest(sizes: Mapping[str, int], most_bytes: float) -> list[str]:
    names = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[name] for name in names)
    return [name for name, total in zip(names, totals, strict=True) if total <= most_bytes]


def _built(recipe: Recipe, write: Callable[[Folder], Outcome], home: Folder, name: str) -> Manifest:
    started = time.monotonic()
    outcome = write(home / name)
    outcome.provides.setdefault(recipe.name, recipe.fingerprint)
    manifest = Manifest(
        **recipe.model_dump(),
        **dict(outcome) | {"summary": outcome.summary.to_json()},
        created=datetime.now(UTC),
        seconds=round(time.monotonic() - started, 2),
        folder=name,
        files=(sizes := (home / name).sizes()),
        checksums={file: checksum(home / name, file) for file in sizes},
    )
    return Manifest.model_validate_json(manifest.model_dump_json())  # as a later reader sees it


def _commit(home: Folder, manifest: Manifest, previous: Manifest | None) -> None:
    """The build before this one always stays, for readers that are still loading it."""
    builds = [previous, manifest] if previous else [manifest]
    is_previous_unknown = previous is None and home.exists(_MANIFEST)
    if manifest.name in KEPT_FOR_GOOD:
        for build in builds:
            home.write(f"{build.fingerprint}.json", build.model_dump_json(indent=2).encode())
    home.write(_MANIFEST, manifest.model_dump_json(indent=2).encode())
    if not is_previous_unknown and manifest.name not in KEPT_FOR_GOOD:
        in_use = {build.folder for build in builds}
        for entry in home.entries():
            if entry.base_name.startswith(_BUILD_PREFIX) and entry.base_name not in in_use:
                (home / entry.base_name).remove()
