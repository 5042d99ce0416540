"""Input files on S3, for commands that run far from the user's disk."""

import atexit
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from raysys.errors import UserError
from raysys.workspace.folder import Folder

_COPIES = ExitStack()
atexit.register(_COPIES.close)


def is_remote(location: str | Path) -> bool:
    return str(location).startswith("s3://")


def local_file(location: str | Path) -> Path:
    """The file itself; or, for an object on S3, a copy that lasts as long as the process."""
    if not is_remote(location):
        return Path(location).expanduser()
    parent, _, name = str(location).rpartition("/")
    if "/" not in parent.removeprefix("s3:/") or not Folder.at(parent).exists(name):
        raise UserError(f"There is no file {location}: check the address.")
    return _COPIES.enter_context(downloaded(Folder.at(parent), name))


@contextmanager
def downloaded(folder: Folder, name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="raysys-") as scratch:
        copy = Path(scratch) / Path(name).name
        stored = folder.filesystem.open_input_stream(folder.path_of(name), compression=None)
        with stored, copy.open("wb") as file:
            shutil.copyfileobj(stored, file, 2**23)
        yield copy
