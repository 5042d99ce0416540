"""The one policy for trying a request again: doubling pauses, or longer if a server asks."""

import random
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import tenacity

Result = TypeVar("Result")

_LONGEST_STEP = 60


class Transient(Exception):
    """A failure that may pass. `seconds` is the pause that the server asked for."""

    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = seconds


def pause_before(retry: int, asked: float, first_pause: float = 1) -> float:
    """Retries count from 1. A pause varies at random, so that callers spread out."""
    doubled = min(first_pause * 2.0 ** (retry - 1), _LONGEST_STEP)
    return max(asked, doubled * random.uniform(0.75, 1.25))


def with_retries(
    attempt: Callable[[], Result],
    retries: int,
    first_pause: float = 1,
    announce: Callable[[Transient, int, float], None] | None = None,
) -> Result:
    """Calls `attempt` again after each `Transient`. `announce` gets it, the retry and the pause."""

    def pause(state: Any) -> float:
        return pause_before(state.attempt_number, state.outcome.exception().seconds, first_pause)

    def before_sleep(state: Any) -> None:
        if announce:
            announce(state.outcome.exception(), state.attempt_number, state.upcoming_sleep)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Transient),
        stop=tenacity.stop_after_attempt(retries + 1),
        wait=pause,
        before_sleep=before_sleep,
        reraise=True,
    )(attempt)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds that a response asks its caller to wait, if it says."""
    if milliseconds := header_number(headers, "retry-after-ms"):
        return milliseconds / 1000
    return header_number(headers, "retry-after")


def header_number(headers: Mapping[str, str], name: str) -> float | None:
    text = headers.get(name, "")
    return float(text) if re.fullmatch(r"\d{1,12}(\.\d+)?", text) else None
