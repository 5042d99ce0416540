"""The workspace: artefacts that appear whole, and are built only when their recipe changes.

Each build writes to a new folder. Writing `NAME/manifest.json`, which points there, commits it.
"""

import json
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from raysys.errors import UserError
from raysys.workspace.attempts import attempting, forget_attempt
from raysys.workspace.checksums import checksums, is_intact
from raysys.workspace.folder import Folder
from raysys.workspace.lease import Lease
from raysys.workspace.manifest import FORMAT_VERSION, Manifest, Outcome, Recipe

_BUILD_PREFIX = "build-"


class Workspace:
    def __init__(self, location: str | Path | Folder) -> None:
        self.root = location if isinstance(location, Folder) else Folder.at(location)
        self.cache = self.root / "cache"
        self.fetched = self.root / "fetched"
        self._lease: Lease | None = None
        self._rehearsed: dict[str, Manifest] | None = None
        self.before_build: Callable[[Recipe, Manifest | None], None] = lambda *_: None
        """Is told of each build that is about to start, and of the artefact that it replaces."""

    @contextmanager
    def writing(self) -> Iterator[None]:
        lease = Lease(self.root)
        try:
            lease.acquire()
        except OSError as error:
            raise UserError(f"Cannot write to {self.root} ({error}): check -w.") from error
        self._lease = lease
        try:
            yield
        finally:
            self._lease, self.before_build = None, lambda *_: None
            lease.release()

    @contextmanager
    def rehearsing(self) -> Iterator[Mapping[str, Manifest]]:
        """Builds that would replace an artefact are seen only in here, and then thrown away."""
        self._rehearsed = rehearsed = dict[str, Manifest]()
        try:
            yield rehearsed
        finally:
            self._rehearsed = None
            for made in rehearsed.values():
                self.folder(made).remove()

    def manifest(self, name: str) -> Manifest | None:
        if self._rehearsed and name in self._rehearsed:
            return self._rehearsed[name]
        folder = self._home(name)
        if not folder.exists("manifest.json"):
            return None
        try:
            content = json.loads(folder.read("manifest.json"))
            if content["format"] > FORMAT_VERSION:
                raise UserError(f"{folder} was written by a newer raysys: upgrade to open it.")
            return Manifest.model_validate(content)
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{folder}/manifest.json is damaged: delete it and run the command again."
            ) from None

    def require(self, name: str, command: str) -> Manifest:
        manifest = self.manifest(name)
        if manifest is None:
            raise UserError(f"{self.root} has no {name} yet: run `raysys {command}`, or check -w.")
        if not self.is_whole(manifest):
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
        return self.root.exists("manifest.json") and any(
            name.endswith("/forecaster.safetensors") and name.count("/") == 1
            for name in self.root.sizes()
        )

    def is_whole(self, manifest: Manifest) -> bool:
        folder, shared = self.folder(manifest), manifest.shared_files
        return (
            manifest.files.items() <= folder.sizes().items()
            and (not shared or shared.items() <= self.cache.sizes().items())
            and is_intact(folder, manifest.files, manifest.checksums)
        )

    def is_stale(self, manifest: Manifest) -> bool:
        """Whether an artefact that this one was built from has changed since."""
        if self._is_copied_model:
            return False
        for key, used in manifest.inputs.items():
            if not key.startswith("source:"):
                source = self.manifest(key.partition(".")[0])
                if source is None or source.provides.get(key) != used or self.is_stale(source):
                    return True
        return False

    def ensure(
        self,
        recipe: Recipe,
        build: Callable[[Folder], Outcome],
        retry_failed: bool = False,
        accept: Callable[[Manifest], None] | None = None,
    ) -> Manifest:
        """The artefact for this recipe, built now unless it is already there.

        With `retry_failed`, one whose summary counts any `failed` is built again. `accept` sees a
        new artefact before it replaces the old one, and may refuse it with a `UserError`.
        """
        assert self._lease is not None, "artefacts are built inside `writing()`"
        if self._is_copied_model:
            raise UserError(f"{self.root} is a copied model, which can only score: use another -w.")
        previous = self.manifest(recipe.name)
        if (
            previous
            and previous.fingerprint == recipe.fingerprint
            and not (retry_failed and previous.summary.get("failed"))
            and self.is_whole(previous)
        ):
            forget_attempt(self.root / recipe.name)
            return previous
        self.before_build(recipe, previous)
        home, name = self.root / recipe.name, _BUILD_PREFIX + uuid.uuid4().hex[:12]
        with attempting(home, self._lease.name):
            try:
                manifest = _built(recipe, build, home, name)
                if accept:
                    accept(manifest)
                self._lease.confirm()
            except BaseException:
                with suppress(OSError):  # whatever stays is swept after the next commit
                    (home / name).remove()
                raise
            if self._rehearsed is not None and (previous or self._rehearsed):
                self._rehearsed[recipe.name] = manifest
                return manifest
            home.write("manifest.json", manifest.model_dump_json(indent=2).encode())
        # The build before this one stays, for readers that are still loading it.
        _sweep(home, keep={name, previous.folder if previous else name})
        return manifest


def _built(recipe: Recipe, build: Callable[[Folder], Outcome], home: Folder, name: str) -> Manifest:
    started = time.monotonic()
    outcome = build(home / name)
    outcome.provides.setdefault(recipe.name, recipe.fingerprint)
    manifest = Manifest(
        **recipe.model_dump(),
        **dict(outcome) | {"summary": outcome.summary.to_json()},
        created=datetime.now(UTC),
        seconds=round(time.monotonic() - started, 2),
        folder=name,
        files=(sizes := (home / name).sizes()),
        checksums=checksums(home / name, sizes),
    )
    return Manifest.model_validate_json(manifest.model_dump_json())  # as a later reader sees it


def _sweep(home: Folder, keep: set[str]) -> None:
    for entry in home.entries():
        if entry.base_name.startswith(_BUILD_PREFIX) and entry.base_name not in keep:
            (home / entry.base_name).remove()
