"""Printing for people: every result passes through `say` or `table`, which fit it to 80 columns.

Markup is off throughout, so that users' text stays text.
"""

import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO, TypeVar

from rich.console import Console
from rich.table import Table

from raysys.notices import WIDTH, printable, wrapped

Item = TypeVar("Item")

_VERBOSE_WIDTH = 130
verbose = ContextVar("verbose", default=False)
"""Whether the command was given `--verbose`."""


def say(text: str, style: str | None = None, file: TextIO | None = None) -> None:
    _write(wrapped(text, line_width()), style, file)


def verbatim(line: str, style: str | None = None) -> None:
    """A line to copy, such as a command, which is never broken."""
    _write(printable(line), style)


def error(message: str) -> None:
    """A log keeps it on one line, where a search finds it whole."""
    (say if sys.stderr.isatty() else _write)(f"Error: {printable(message)}", None, sys.stderr)


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that starts with > is aligned to the right."""
    grid = Table(box=None, pad_edge=False)
    for header in headers:
        justify: Any = "right" if header.startswith(">") else "left"
        grid.add_column(header.lstrip(">"), justify=justify, overflow="fold")
    for row in rows:
        grid.add_row(*(printable(cell) for cell in row))
    if grid.rows:
        width = line_width(_VERBOSE_WIDTH if verbose.get() else WIDTH)
        console = Console(markup=False, highlight=False, emoji=False, width=width)
        lines = ("".join(part.text for part in line) for line in console.render_lines(grid))
        say(f"\n{title}", style="bold")
        _write("\n".join(line.rstrip() for line in lines))


def first(items: Sequence[Item], count: int) -> Sequence[Item]:
    """As many as fit a screen, or all of them with `--verbose`."""
    return items if verbose.get() else items[:count]


def counts(dropped: dict[str, int]) -> None:
    for reason, count in dropped.items():
        say(f"  Dropped {count:,}: {reason}")


def ending(result: Any, locations: Mapping[str, str | None] = {}) -> None:
    """What follows any result: its notices, where its files are, and what its calls used."""
    for notice in result.notices:
        if not notice.is_announced:
            say(f"Note: {notice}", style="yellow")
    for name, path in {**locations, "Report": getattr(result, "report", None)}.items():
        if path:
            verbatim(f"{name}: {short_path(path)}")
    if (usage := getattr(result, "usage", None)) and usage.calls:
        say(str(usage))


def short_path(location: str) -> str:
    """From the current folder, if it is inside that."""
    return location.removeprefix(f"{Path.cwd().as_posix()}/")


def line_width(most: int = WIDTH) -> int:
    return min(max(shutil.get_terminal_size((most, 0)).columns, 40), most)


def _write(text: str, style: str | None = None, file: TextIO | None = None) -> None:
    from tqdm import tqdm

    console = Console(markup=False, highlight=False, emoji=False, file=file)
    with tqdm.external_write_mode():  # above any progress bar
        console.print(text, style=style, soft_wrap=True)
