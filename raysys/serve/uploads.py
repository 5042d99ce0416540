"""An uploaded file of drafts. It may unpack to any size, so is read in its own process."""

import asyncio
import tempfile
from pathlib import Path

import ray

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.text import MAX_TEXT
from raysys.corpus.drafts import Draft, read_drafts
from raysys.corpus.readers import READERS
from raysys.errors import UserError
from raysys.runtime.failures import worker_errors
from raysys.serve.schemas import MOST_ITEMS

_SECONDS = 30
_SUFFIXES = [suffix for suffix in READERS if suffix != ".gz"]


async def read_upload(name: str, content: bytes) -> list[Draft]:
    suffix = Path(name).suffix.lower()
    if suffix not in _SUFFIXES:
        raise UserError(f"That kind of file is not read: use {', '.join(_SUFFIXES)}.")
    task = ray.remote(_read).options(name="Reading an upload", num_cpus=0, max_retries=0)
    reading = task.remote(suffix, content)
    try:
        with worker_errors():
            return list(await asyncio.wait_for(asyncio.wrap_future(reading.future()), _SECONDS))
    except (TimeoutError, ray.exceptions.RayError):
        raise UserError("The file is damaged or too large to read: save it as CSV.") from None
    finally:
        ray.cancel(reading, force=True)


def _read(suffix: str, content: bytes) -> list[Draft]:
    with tempfile.TemporaryDirectory(prefix="raysys-") as scratch:
        path = Path(scratch) / f"upload{suffix}"
        path.write_bytes(content)
        try:
            drafts = read_drafts(path, IngestSettings(), most=MOST_ITEMS)
        except UserError as error:
            raise UserError(str(error).replace(str(path), "the upload")) from None
    for draft in drafts:
        if max(len(draft.title), len(draft.abstract)) > MAX_TEXT:
            raise UserError(f"Draft {draft.id} is over {MAX_TEXT:,} characters: shorten it.")
    return drafts
