"""Downloads Semantic Scholar's shards for `s2-datasets[:RELEASE]`, resuming each where it was."""

import json
import os
import re
import shutil
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import httpx2

from raysys.config.settings import Settings
from raysys.corpus.services.client import ErrorResponse, Retry, ServiceClient
from raysys.corpus.services.searching import begun_on
from raysys.corpus.services.semantic_scholar import ACCESS
from raysys.errors import Unavailable, UserError
from raysys.runtime.progress import progress
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest

RELEASE = re.compile(r"s2-datasets(?::(.*))?")

_LISTED = ".files.json"


class _Expired(Exception):
    pass


def download(named: str | None, settings: Settings, fetched: Folder) -> tuple[date, list[Folder]]:
    """Returns the release's date, and a folder of shards for each dataset."""
    if named not in (None, "latest") and not re.fullmatch(r"\d{4}-\d\d-\d\d", named or ""):
        raise UserError(
            f"'{named}' is not a release: write s2-datasets, or s2-datasets:YYYY-MM-DD."
        )
    options, folders = settings.shards, []
    home = Folder.at(options.folder) if options.folder else fetched / "s2-datasets"
    with closing(ServiceClient(ACCESS, settings.services)) as client:
        release = named if named and named != "latest" else _latest(client, home / "latest")
        for dataset in dict.fromkeys(("papers", *options.datasets)):
            folders.append(home / release / dataset)
            _Dataset(client, release, dataset, folders[-1]).complete()
    return date.fromisoformat(release), folders


def _latest(client: ServiceClient, folder: Folder) -> str:
    """Looks the latest release up once, so that a download which takes days stays with it."""
    begun_on(folder, client.rules.refresh, "release")
    if not folder.exists("release"):
        ACCESS.require_key()
        found = client.ask("/datasets/v1/release/latest", parse=_release_id)
        folder.write("release", found.encode())
    return folder.read("release").decode()


def _release_id(content: bytes) -> str:
    return date.fromisoformat(json.loads(content)["release_id"]).isoformat()


class _Dataset:
    def __init__(self, client: ServiceClient, release: str, name: str, folder: Folder) -> None:
        self._client, self._release, self._name, self._folder = client, release, name, folder
        self._links: dict[str, str] = {}

    def complete(self) -> None:
        folder = self._folder
        if not folder.exists(_LISTED):
            self._list()
            folder.write(_LISTED, json.dumps(list(self._links)).encode())
        present = folder.sizes()
        missing = [name for name in json.loads(folder.read(_LISTED)) if name not in present]
        if not missing:
            return
        # The links are signed, and their host must not see the key.
        plain = httpx2.Client(timeout=self._client.rules.timeout_seconds, follow_redirects=True)
        with plain, progress(f"Downloading {self._name}", len(missing)) as advance:
            for name in missing:
                self._fetch(plain, name)
                advance(1)

    def _list(self) -> None:
        ACCESS.require_key()
        links = self._client.ask(
            f"/datasets/v1/release/{self._release}/dataset/{self._name}",
            parse=lambda content: list(json.loads(content)["files"]),
            expected=(404,),
        )
        if isinstance(links, ErrorResponse) or not links:
            raise UserError(
                f"Semantic Scholar has no `{self._name}` in a release of {self._release}: "
                "check the date and --datasets."
            )
        names = (Path(urlsplit(link).path).name.lstrip("._").removesuffix(".gz") for link in links)
        self._links = {f"{name}.gz": link for name, link in zip(names, links, strict=True)}

    def _fetch(self, http: httpx2.Client, name: str) -> None:
        folder = self._folder
        scratch = Path(tempfile.gettempdir()) / f"raysys-{digest(str(folder))}"
        partial = (Path(folder.path) if folder.is_local else scratch) / f".{name}.partial"
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        is_fresh = False
        while True:
            had = partial.stat().st_size
            try:
                self._client.retrying(lambda: _append(http, self._links.get(name), partial))
                break
            except _Expired as error:
                if is_fresh and partial.stat().st_size == had:
                    raise Unavailable(
                        f"The link to {self._name}/{name} has expired, and so has a new one "
                        f"({error}): run the same command later to resume."
                    ) from None
                self._list()
                is_fresh = True
        if folder.is_local:
            partial.replace(folder.path_of(name))
            return
        stored = folder.filesystem.open_output_stream(folder.path_of(f".{name}"), compression=None)
        with stored, partial.open("rb") as file:  # under another name, as a failure closes it too
            shutil.copyfileobj(file, stored, 2**23)
        folder.filesystem.move(folder.path_of(f".{name}"), folder.path_of(name))
        partial.unlink()


def _append(http: httpx2.Client, link: str | None, partial: Path) -> None:
    """Asks for the rest of a file for as long as each request brings some of it."""
    if link is None:
        raise _Expired("it is not listed")
    while True:
        had = partial.stat().st_size
        try:
            return _receive(http, link, partial, had)
        except httpx2.TransportError:
            if partial.stat().st_size <= had:
                raise


def _receive(http: httpx2.Client, link: str, partial: Path, had: int) -> None:
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={had}-"} if had else {})
    with http.stream("GET", link, headers=headers) as answer:
        if answer.status_code == 416:  # nothing is left
            return
        if answer.status_code in (400, 403, 404):
            raise _Expired(f"status {answer.status_code}")
        if answer.status_code not in (200, 206):
            raise Retry(f"status {answer.status_code}")
        with partial.open("ab" if answer.status_code == 206 else "wb") as file:
            for chunk in answer.iter_raw():
                file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
