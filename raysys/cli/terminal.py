"""Printing for people. Markup is off throughout, so that users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from raysys.notices import printable


def counts(dropped: dict[str, int]) -> None:
    for reason, count in dropped.items():
        say(f"  Dropped {count:,}: {reason}")


def ending(result: Any, locations: Mapping[str, str | None] = {}) -> None:
    """What follows any result: its notices, where its files are, and what its calls used."""
    for notice in result.notices:
        say(f"Note: {notice}", style="yellow")
    for name, path in {**locations, "Report": getattr(result, "report", None)}.items():
        if path:
            say(f"{name}: {path}")
    if (usage := getattr(result, "usage", None)) and usage.calls:
        say(str(usage))


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that starts with > is aligned to the right."""
    grid = Table(box=box.SIMPLE_HEAD)
    for header in headers:
        grid.add_column(
            header.lstrip(">"),
            justify="right" if header.startswith(">") else "left",
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*(printable(cell) for cell in row))
    if grid.rows:
        say(f"\n{title}", style="bold")
        _console().print(grid)


def say(text: str, style: str | None = None) -> None:
    _console().print(printable(text), style=style, soft_wrap=True)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, 160)
    return console
