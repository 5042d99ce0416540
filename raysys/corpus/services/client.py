"""Sends requests to one public service: at its rate, with retries, and never showing its key."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx2
import tenacity
from tqdm import tqdm

from raysys.config.sources import Service, ServiceSettings
from raysys.errors import Unavailable, UserError

_LONGEST_BACKOFF = 120
_RATE_WITH_KEY, _RATE_WITHOUT = 5, 1
_UNIX_TIME = 10**9
_SPENT, _BUSY = "'s allowance is spent", " is turning requests away"


@dataclass(frozen=True)
class Access:
    name: str
    """The service's name in the `services` settings."""
    title: str
    key_variable: str | None = None
    key_header: str = "Authorization"
    """The header that carries the key. It is empty if the key goes in the query."""
    credits: int = 1
    """How much of the allowance its dearest request takes."""
    free_path: str | None = None
    """For a service that can charge money: a request that is free, and tells what is left."""

    @property
    def key(self) -> str:
        return os.environ.get(self.key_variable or "", "").strip()

    def require_key(self) -> None:
        if not self.key:
            raise UserError(f"{self.title} needs a key for this: set {self.key_variable}.")


class RequestFailed(Unavailable):
    """One request failed each time that it was tried."""


class Throttled(Unavailable):
    """The service will not answer for now: the allowance is spent, or it is shedding load."""


class Incomplete(RequestFailed):
    """Each answer to one request held less than it should."""


class BatchRefused(Exception):
    """The fault may lie with one id of a look-up, or with its size, so its halves may pass."""


class Retry(Exception):
    def __init__(self, reason: str, seconds: float = 0, limit: str | None = None) -> None:
        """`limit` is set if the service is holding the caller back, and follows its title."""
        super().__init__(reason)
        self.seconds, self.limit = seconds, limit


class ShortAnswer(Retry):
    """An answer with status 200 that holds less than it should."""


def say(text: str) -> None:
    """Prints a line above the progress bar."""
    tqdm.write(text, sys.stderr)


@dataclass(frozen=True)
class ErrorResponse:
    """An answer with one of the statuses that the caller expects."""

    status: int
    text: str


class ServiceClient:
    def __init__(self, access: Access, rules: ServiceSettings, may_pay: bool = True) -> None:
        """With `may_pay`, it goes past a free allowance on prepaid money, and says so first."""
        self.access, self.rules, self._may_pay = access, rules, may_pay
        self._watches_money = bool(access.free_path and access.key)
        self._latest: httpx2.Response | None = None
        self.service: Service = getattr(rules, access.name)
        usual_rate = _RATE_WITH_KEY if access.key else _RATE_WITHOUT
        self._next, self._pause = 0.0, 1 / (self.service.requests_per_second or usual_rate)
        key, header = access.key, access.key_header
        if not re.fullmatch(r"[!-~]*", key):
            raise UserError(f"{access.key_variable} holds more than a key: set it again.")
        signed = {header: f"Bearer {key}" if header == "Authorization" else key}
        logging.getLogger("httpx2").setLevel(logging.WARNING)  # it logs addresses, with their keys
        self._query = {"key": key} if key and not header else {}
        self._http = httpx2.Client(
            headers={"User-Agent": "raysys"} | (signed if key and header else {}),
            timeout=rules.timeout_seconds,
            follow_redirects=header == "Authorization",  # the only one not sent on to other hosts
        )

    def close(self) -> None:
        self._http.close()

    def ask(
        self,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        body: Any = None,
        parse: Callable[[bytes], Any] = json.loads,
        expected: Collection[int] = (),
    ) -> Any:
        """Returns the parsed answer, or an `ErrorResponse`. If `parse` fails, it asks again."""
        if self._watches_money and path != self.access.free_path:
            self._check_allowance()

        def once() -> Any:
            time.sleep(max(self._next - time.monotonic(), 0))
            self._next = time.monotonic() + self._pause
            method, url = "GET" if body is None else "POST", self.service.url + path
            answer = self._http.request(
                method, url, params={**(query or {}), **self._query}, json=body
            )
            if self._latest is None or "x-ratelimit-remaining" in answer.headers:
                self._latest = answer
            if answer.status_code != 200:
                return self._refusal(answer, expected)
            try:
                return parse(answer.content)
            except (ValueError, KeyError, TypeError) as error:
                raise Retry(f"an unusable answer: {error}") from None

        return self.retrying(once)

    def _check_allowance(self) -> None:
        """OpenAlex turns to a key's prepaid money without a word once the free credits are gone."""
        if self._latest is None:
            self.ask(str(self.access.free_path), {"select": "id"}, parse=bytes, expected=(404,))
        assert self._latest is not None
        left, money, reset = (
            _number(self._latest, f"x-ratelimit-{name}")
            for name in ("remaining", "prepaid-remaining-usd", "reset")
        )
        if left is None or left >= self.access.credits or not money:
            return
        spent = f"{self.access.title}'s free allowance is spent"
        price = f"your prepaid ${money:,.2f}, at about $1 for 100,000 papers of a query"
        if not self._may_pay:
            raise Throttled(
                f"{spent}: run the same command {_after(reset) if reset else 'tomorrow'} to "
                f"resume, or add --set services.prepaid=true to use {price}."
            )
        say(f"{spent}. Going on with {price}. Ctrl-C stops it, and keeps what was fetched.")
        self._watches_money = False

    def retrying(self, once: Callable[[], Any]) -> Any:
        doubling = tenacity.wait_exponential(self.rules.backoff_seconds, max=_LONGEST_BACKOFF)

        def pause(state: tenacity.RetryCallState) -> float:
            error = state.outcome and state.outcome.exception()
            return max(doubling(state), error.seconds if isinstance(error, Retry) else 0)

        def announce(state: tenacity.RetryCallState) -> None:
            error = state.outcome.exception() if state.outcome else None
            say(
                f"{self.access.title} gave no answer ({self._reason(error)}). Retry "
                f"{state.attempt_number} of {self.rules.retries} is in "
                f"{state.upcoming_sleep:.0f} s"
                f"{self._key_advice if isinstance(error, Retry) and error.limit else ''}."
            )

        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception_type((Retry, httpx2.RequestError)),
                stop=tenacity.stop_after_attempt(self.rules.retries + 1),
                wait=pause,
                before_sleep=announce,
                reraise=True,
            )(once)
        except (Retry, httpx2.RequestError) as error:
            if isinstance(error, Retry) and error.limit:
                raise self._throttled(error.limit, self._reason(error), "later") from None
            raise (Incomplete if isinstance(error, ShortAnswer) else RequestFailed)(
                f"{self.access.title} failed {self.rules.retries + 1} times "
                f"({self._reason(error)}): "
                f"{'' if isinstance(error, Retry) else 'check the network, and '}"
                "run the same command later to resume."
            ) from None

    def _refusal(self, answer: httpx2.Response, expected: Collection[int]) -> ErrorResponse:
        status, title = answer.status_code, self.access.title
        message = re.search(r'"message": ?"((?:[^"\\]|\\.)+)"', answer.text)
        said = self._masked(f"{status} {message[1] if message else answer.text}")
        if (seconds := _pause_asked(answer, self.access)) is not None:
            limit = _BUSY if status == 503 else _SPENT
            if seconds > self.rules.longest_wait_seconds:
                raise self._throttled(limit, said, _after(seconds))
            raise Retry(said, seconds, limit)
        if status in expected:
            return ErrorResponse(status, answer.text)
        if status in (406, 408) or status >= 500:
            raise Retry(said, min(_number(answer, "retry-after") or 0, _LONGEST_BACKOFF))
        is_query = "Invalid query" in answer.text  # which OpenAlex may send with status 403
        if status in (401, 403) and self.access.key_variable and not is_query:
            remedy = "check" if self.access.key else "set"
            raise UserError(
                f"{title} refused access ({said}): {remedy} {self.access.key_variable}."
            )
        if summary := re.search(r"<summary>(.*?)</summary>", answer.text, re.DOTALL):
            said = self._masked(summary[1])  # arXiv's errors are feeds
        raise UserError(
            f"{title} refused the request ({said}): "
            f"check the query and services.{self.access.name}.url."
        )

    def _throttled(self, limit: str, said: str, when: str) -> Throttled:
        return Throttled(
            f"{self.access.title}{limit} ({said}): "
            f"run the same command {when} to resume{self._key_advice}."
        )

    @property
    def _key_advice(self) -> str:
        variable = None if self.access.key else self.access.key_variable
        return f", or set {variable}, since a key gets more" if variable else ""

    def _reason(self, error: BaseException | None) -> str:
        return self._masked(str(error) or type(error).__name__)

    def _masked(self, text: str) -> str:
        key = self.access.key
        words = (text.replace(key, "[key]") if key else text).split()
        return "".join(filter(str.isprintable, " ".join(words)[:300]))


def _after(seconds: float) -> str:
    until = datetime.now(UTC) + timedelta(seconds=min(seconds, 10**7) + 59)
    return f"after {until:%Y-%m-%d %H:%M} UTC"


def _pause_asked(answer: httpx2.Response, access: Access) -> float | None:
    """Returns the wait that a rate limit asks for, else None. GitHub sends those as 403 too."""
    after, left = _number(answer, "retry-after"), _number(answer, "x-ratelimit-remaining")
    if answer.status_code == 503 and (
        after is not None or (access.key_variable and not access.key)
    ):
        return after or 0
    looks_limited = after is not None or left == 0 or "rate limit" in answer.text.lower()
    if answer.status_code not in (420, 429) and not (answer.status_code == 403 and looks_limited):
        return None
    if after is not None:
        return after
    reset = _number(answer, "x-ratelimit-reset")
    if left is not None and left < access.credits and reset is not None:
        return max(reset - time.time(), 0) + 1 if reset > _UNIX_TIME else reset
    if _number(answer, "x-dailyratelimit-remaining") == 0:
        return 24 * 3600
    if _number(answer, "x-hourlyratelimit-remaining") == 0:
        return 3600
    return 60 if access.name == "github" else 0


def _number(answer: httpx2.Response, header: str) -> float | None:
    text = answer.headers.get(header, "")
    return float(text) if re.fullmatch(r"\d{1,12}(\.\d+)?", text) else None
