"""Printing for people. Markup is off throughout, so that users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from raysys.cli.command import Document

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def counts(dropped: dict[str, int]) -> None:
    for reason, count in dropped.items():
        say(f"  Dropped {count:,}: {reason}")


def notices(document: Document) -> None:
    for notice in document["notices"]:
        say(f"Note: {notice}", style="yellow")


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that starts with > is aligned to the right."""
    grid = Table(box=box.SIMPLE_HEAD)
    for header in headers:
        grid.add_column(
            header.lstrip(">"), justify="right" if header[0] == ">" else "left", overflow="fold"
        )
    for row in rows:
        grid.add_row(*(_CONTROL.sub(" ", cell) for cell in row))
    if grid.rows:
        say(f"\n{title}", style="bold")
        _console().print(grid)


def say(text: str, style: str | None = None) -> None:
    _console().print(_CONTROL.sub(" ", text), style=style, soft_wrap=True)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, 160)
    return console


def location(name: str, path: str) -> None:
    say(f"{name}: {path}")
