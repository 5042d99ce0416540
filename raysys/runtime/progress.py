"""Progress on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_COUNTED = "{desc}: {percentage:3.0f}% |{bar:24}| {elapsed} gone, {remaining} left{postfix}"


@contextmanager
def progress(
    label: str, total: float | None = None, quiet: bool = False
) -> Iterator[Callable[[float], object]]:
    """Yields a function that adds finished work. A log file gets a line every half minute."""
    with _bar(label, total, quiet) as bar:
        yield bar.update


@contextmanager
def watching(label: str, total: float, look: Callable[[], tuple[float, str]]) -> Iterator[None]:
    """Shows what `look` returns, the work done and a note, twice a second."""
    ended = threading.Event()

    def follow() -> None:
        last = False
        while not last:
            last = ended.wait(0.5)
            done, note = look()
            bar.set_postfix_str(note, refresh=False)
            if not bar.n:  # work from before a resume must not count towards the time left
                bar.n = bar.last_print_n = bar.initial = done
            bar.update(done - bar.n)

    with _bar(label, total) as bar:
        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()


class _CurrentStderr:
    """Another thread may replace `sys.stderr` while a bar is shown."""

    def write(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)

    def __getattr__(self, name: str) -> object:
        return getattr(sys.stderr, name)


def _bar(label: str, total: float | None, quiet: bool = False) -> tqdm:
    """On a terminal, bars that overlap each have a line. A log file gets no cursor movements."""
    is_terminal = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        bar_format=_COUNTED if total else "{desc} ...",
        mininterval=0.2 if is_terminal else 30,
        maxinterval=60,
        miniters=0,
        smoothing=0.1,
        leave=bool(total) or not is_terminal,
        position=None if is_terminal else 0,
        dynamic_ncols=is_terminal,
        file=_CurrentStderr(),
        disable=quiet,
    )
