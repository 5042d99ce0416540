"""Progress on standard error, and in Ray's dashboard.

A terminal has a bar while a step runs. A log gets a line as the step begins, and another every
two minutes while it lasts.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from raysys.runtime import dashboard

_BAR = "{desc}: {percentage:3.0f}% |{bar:16}| {remaining} left{postfix}"
_LINE = "{desc}: {percentage:.0f}%, {elapsed} gone, {remaining} left{postfix}"
_UNCOUNTED = "{desc} ... {elapsed}{postfix}"
_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LINES = 0.5, 120


@contextmanager
def progress(
    label: str, total: float | None = None, quiet: bool = False
) -> Iterator[Callable[[float], object]]:
    """Yields a function that adds finished work."""
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        done += amount

    if quiet:
        yield advance
    else:
        with watching(label, total, lambda: (done, "")):
            yield advance


@contextmanager
def watching(
    label: str, total: float | None, look: Callable[[], tuple[float, str]]
) -> Iterator[None]:
    """Shows what `look` returns: the work done, and a note such as what has been spent."""
    step, ended = _Step(label, total), threading.Event()

    def follow() -> None:
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            step.show(*look())
        step.show(*look())

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        step.close()


class _Step:
    def __init__(self, label: str, total: float | None) -> None:
        self._label, self._total, self._note = label, total, ""
        self._started = self._logged = time.monotonic()
        self._first: float | None = None
        self._bar = None
        if sys.stderr.isatty():
            self._bar = tqdm(
                desc=label,
                total=total,
                bar_format=_BAR if total else _UNCOUNTED,
                smoothing=0,
                leave=False,
                dynamic_ncols=True,
                file=_CurrentStderr(),
            )
        else:
            _log(f"{label} ...")

    def show(self, done: float, note: str) -> None:
        if self._first is None:  # work from before a resume must not count towards the time left
            self._first = done
        self._note, now = note, time.monotonic()
        note = note or (f"{done:,.0f} done" if done and not self._total else "")
        line = tqdm.format_meter(
            done,
            self._total,
            now - self._started,
            prefix=self._label,
            bar_format=_LINE if self._total else _UNCOUNTED,
            postfix=note,
            initial=self._first,
        )
        dashboard.show_step(self._label, done / self._total if self._total else None, line)
        if self._bar is not None:
            self._bar.n, self._bar.initial = done, self._first
            self._bar.set_postfix_str(note)
        elif now - self._logged > _SECONDS_BETWEEN_LINES:
            self._logged = now
            _log(line)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        elif self._note:
            _log(f"  {self._note}")


def _log(line: str) -> None:
    _CurrentStderr().write(f"{line}\n")  # in one piece, so that threads do not mix their lines


class _CurrentStderr:
    """Another thread may replace `sys.stderr` while a bar is shown."""

    def write(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)

    def __getattr__(self, name: str) -> object:
        return getattr(sys.stderr, name)
