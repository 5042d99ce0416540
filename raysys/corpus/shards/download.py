"""Downloads Semantic Scholar's shards for `s2-datasets[:RELEASE]`, resuming each where it was."""

import json
import os
import re
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from pyarrow import fs

from raysys.config.settings import Settings
from raysys.corpus.services.client import ErrorResponse, ServiceClient
from raysys.corpus.services.searching import begun_on
from raysys.corpus.services.semantic_scholar import ACCESS
from raysys.errors import Unavailable, UserError
from raysys.runtime.progress import progress
from raysys.runtime.retries import Transient
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest

RELEASE = re.compile(r"s2-datasets(?::(.*))?")

_LISTED = ".files.json"
_WHOLE, _BROKEN_OFF, _EXPIRED = "whole", "broken off", "expired"


def download(named: str | None, settings: Settings, fetched: Folder) -> tuple[date, list[Folder]]:
    """Returns the release's date, and a folder of shards for each dataset."""
    if named not in (None, "latest") and not re.fullmatch(r"\d{4}-\d\d-\d\d", named or ""):
        raise UserError(
            f"'{named}' is not a release: write s2-datasets, or s2-datasets:YYYY-MM-DD."
        )
    options, folders = settings.shards, []
    home = Folder.at(options.folder) if options.folder else fetched / "s2-datasets"
    with closing(ServiceClient(ACCESS, settings.services, ACCESS.key)) as client:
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
        release = client.ask("/datasets/v1/release/latest", parse=_release_id)
        folder.write("release", release.encode())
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
        renewed_at = None
        while True:
            outcome = self._client.retrying(lambda: _receive(http, self._links.get(name), partial))
            if outcome == _WHOLE:
                break
            if outcome == _EXPIRED:
                if renewed_at == partial.stat().st_size:
                    raise Unavailable(
                        f"The link to {self._name}/{name} has expired, and so has a new one: "
                        "run the same command later to resume."
                    )
                self._list()
                renewed_at = partial.stat().st_size
        if folder.is_local:
            partial.replace(folder.path_of(name))
        else:  # under another name at first, since a failed upload can leave an object
            hidden = folder.path_of(f".{name}")
            fs.copy_files(str(partial), hidden, destination_filesystem=folder.filesystem)
            folder.filesystem.move(hidden, folder.path_of(name))
            partial.unlink()


def _receive(http: httpx2.Client, link: str | None, partial: Path) -> str:
    """Asks for the rest of a file. A request that brings some of it has not failed."""
    if link is None:
        return _EXPIRED
    had = partial.stat().st_size
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={had}-"} if had else {})
    try:
        with http.stream("GET", link, headers=headers) as answer:
            if answer.status_code == 416:  # nothing is left
                return _WHOLE
            if answer.status_code in (400, 403, 404):
                return _EXPIRED
            if answer.status_code not in (200, 206):
                raise Transient(f"status {answer.status_code}")
            with partial.open("ab" if answer.status_code == 206 else "wb") as file:
                file.writelines(answer.iter_raw())
                file.flush()
                os.fsync(file.fileno())
    except httpx2.TransportError:
        if partial.stat().st_size <= had:
            raise
        return _BROKEN_OFF
    return _WHOLE
