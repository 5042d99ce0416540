"""A user's own papers or notes, as sources for ideas."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import shorten, wrap

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.text import clean
from raysys.corpus.drafts import is_table, read_drafts
from raysys.corpus.manuscripts.manuscript import SourceFolder
from raysys.errors import UserError
from raysys.ideate.propose.literature import Role, Source

MOST_SOURCES = 2000
_LENGTH = 1200
_NOTES = (".txt", ".md", ".markdown")


def read_own_work(paths: Sequence[Path], settings: IngestSettings) -> list[Source]:
    """Text and Markdown are read whole, in passages. Other files give titles and abstracts."""
    sources: dict[str, Source] = {}
    for path in dict.fromkeys(paths):
        name = path.name if sum(path.name == other.name for other in paths) == 1 else str(path)
        for source in _sources(path, name, settings):
            sources[source.id] = source
            if len(sources) > MOST_SOURCES:
                raise UserError(f"--from has over {MOST_SOURCES:,} papers or passages: give fewer.")
    return list(sources.values())


def _sources(path: Path, name: str, settings: IngestSettings) -> Iterator[Source]:
    if path.suffix.lower() in _NOTES and path.is_file() and not is_table(path, settings):
        texts = [("", passage) for passage in _passages(path)]
    else:
        drafts = read_drafts(path, settings, most=MOST_SOURCES)
        texts = [(draft.title, draft.abstract) for draft in drafts]
    for number, (title, text) in enumerate(texts, 1):
        label = f"{name}#{number}" if len(texts) > 1 else name
        yield Source(Role.OWN, label, title, shorten(text, _LENGTH, placeholder=" ..."), text)


def _passages(path: Path) -> list[str]:
    try:
        text = SourceFolder(path.parent).text(path)
    except UserError as error:
        raise UserError(f"{path} {error}") from None
    if "\ufffd" in text or "\0" in text:
        raise UserError(f"{path} is not UTF-8 or UTF-16 text: save it again as UTF-8.")
    if not (passages := wrap(clean(text), _LENGTH)):
        raise UserError(f"{path} is empty: write some notes in it.")
    return passages
