"""A note beside an artefact while it is being built. It stays if the build does not finish."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from pydantic import BaseModel, ValidationError

from raysys.errors import Abandoned
from raysys.workspace.folder import Folder

_FILE = "attempt.json"
_LONGEST_ERROR = 1000
STOPPED = "It was stopped before it finished."


class BuildAttempt(BaseModel):
    lease: str
    """The build is running for as long as this lease is held and there is no error."""
    started: datetime
    error: str | None = None


@contextmanager
def attempting(home: Folder, lease: str) -> Iterator[None]:
    attempt = BuildAttempt(lease=lease, started=datetime.now(UTC))
    home.write(_FILE, attempt.model_dump_json().encode())
    try:
        yield
    except Abandoned:
        forget_attempt(home)
        raise
    except BaseException as error:
        message = " ".join(str(error).split()).encode(errors="replace").decode() or repr(error)
        attempt.error = message[:_LONGEST_ERROR] if isinstance(error, Exception) else STOPPED
        with suppress(OSError):  # without its lease, the first note reads as stopped
            home.write(_FILE, attempt.model_dump_json().encode())
        raise
    forget_attempt(home)


def read_attempt(home: Folder) -> BuildAttempt | None:
    with suppress(FileNotFoundError, ValidationError):
        return BuildAttempt.model_validate_json(home.read(_FILE))
    return None


def forget_attempt(home: Folder) -> None:
    if home.exists(_FILE):
        home.delete(_FILE)
