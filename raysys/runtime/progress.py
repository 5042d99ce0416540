"""Progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_COUNTED = "{desc}: {percentage:3.0f}% |{bar:24}| {elapsed} gone, {remaining} left"


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], object]]:
    """Yields a function that adds finished work. A log file gets a line every half minute."""
    with tqdm(
        desc=label,
        total=total,
        bar_format=_COUNTED if total else "{desc} ...",
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        smoothing=0.1,
        leave=bool(total) or not sys.stderr.isatty(),
        file=sys.stderr,
    ) as bar:
        yield bar.update
