"""Sends requests to one public service: at its rate, with retries, and never showing its key."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import httpx2
from tqdm import tqdm

from raysys.config.sources import Service, ServiceSettings
from raysys.errors import Unavailable, UserError
from raysys.runtime.retries import Result, Transient, header_number, retry_after, with_retries

_RATE_WITH_KEY, _RATE_WITHOUT = 5, 1
_UNIX_TIME = 10**9


def say(text: str) -> None:
    """Prints a line above the progress bar."""
    tqdm.write(text, sys.stderr)


@dataclass(frozen=True)
class Access:
    name: str
    """The service's name in the `services` settings."""
    title: str
    key_variable: str = ""
    key_header: str = "Authorization"
    """The header that carries the key. It is empty if the key goes in the query."""
    credits: int = 1
    """How much of the allowance its dearest request takes."""
    free_path: str | None = None
    """For a service that can charge money: a request that is free, and tells what is left."""

    @property
    def key(self) -> str:
        key = os.environ.get(self.key_variable, "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise UserError(f"{self.key_variable} holds more than a key: set it again.")
        return key

    def require_key(self) -> None:
        if not self.key:
            raise UserError(f"{self.title} needs a key for this: set {self.key_variable}.")


class RequestFailed(Unavailable):
    """One request failed each time that it was tried."""


class Throttled(Unavailable):
    """The service will not answer for now: the allowance is spent, or it is shedding load."""


class Incomplete(RequestFailed):
    """Each answer to one request held less than it should."""


class ShortAnswer(Transient):
    """An answer with status 200 that holds less than it should."""


class _Spent(Transient):
    state = "'s allowance is spent"


class _Busy(Transient):
    state = " is turning requests away"


class ErrorResponse(NamedTuple):
    """An answer with one of the statuses that the caller expects."""

    status: int
    text: str


@dataclass
class ServiceClient:
    access: Access
    rules: ServiceSettings
    key: str = field(repr=False)
    may_pay: bool = True
    """Whether it may go past a free allowance on prepaid money. It says so first."""
    say: Callable[[str], None] = say

    def __post_init__(self) -> None:
        self._service: Service = getattr(self.rules, self.access.name)
        self._next_request = 0.0
        self._allowance: Mapping[str, str] | None = None
        self._is_paying = False
        logging.getLogger("httpx2").setLevel(logging.WARNING)  # it logs addresses, with their keys
        header = self.access.key_header
        is_bearer = header == "Authorization"  # the only header that no other host is sent
        self._http = httpx2.Client(
            headers={"User-Agent": "raysys"},
            timeout=self.rules.timeout_seconds,
            follow_redirects=is_bearer,
        )
        if self.key and header:
            self._http.headers[header] = f"Bearer {self.key}" if is_bearer else self.key
        elif self.key:
            self._http.params = {"key": self.key}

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
        if self.key and self.access.free_path not in (None, path) and not self._is_paying:
            self._check_allowance()

        def attempt() -> Any:
            answer = self._send(path, query, body)
            if answer.status_code != 200:
                return self._refusal(answer, expected)
            try:
                return parse(answer.content)
            except (ValueError, KeyError, TypeError) as error:
                raise Transient(f"an unusable answer: {error}") from None

        return self.retrying(attempt)

    def retrying(self, request: Callable[[], Result]) -> Result:
        """Makes a request until it succeeds or the retries are used up, and shows each wait."""

        def attempt() -> Result:
            try:
                return request()
            except httpx2.RequestError as error:
                cause = str(error) or type(error).__name__
                raise Transient(f"{cause}; check the network") from None

        retries = self.rules.retries
        try:
            return with_retries(attempt, retries, self.rules.backoff_seconds, self._announce_retry)
        except (_Spent, _Busy) as limit:
            raise self._throttled(limit, "later") from None
        except Transient as error:
            failure = Incomplete if isinstance(error, ShortAnswer) else RequestFailed
            raise failure(
                f"{self.access.title} failed {retries + 1} times ({self._masked(str(error))}): "
                "run the same command later to resume."
            ) from None

    def _announce_retry(self, error: Transient, retry: int, seconds: float) -> None:
        advice = self._key_advice if isinstance(error, _Spent | _Busy) else ""
        self.say(
            f"{self.access.title} gave no answer ({self._masked(str(error))}). "
            f"Retry {retry} of {self.rules.retries} is in {seconds:.0f} s{advice}."
        )

    def _send(self, path: str, query: Mapping[str, Any] | None, body: Any) -> httpx2.Response:
        rate = self._service.requests_per_second or (_RATE_WITH_KEY if self.key else _RATE_WITHOUT)
        time.sleep(max(self._next_request - time.monotonic(), 0))
        self._next_request = time.monotonic() + 1 / rate
        method = "GET" if body is None else "POST"
        answer = self._http.request(method, self._service.url + path, params=query, json=body)
        if self._allowance is None or "x-ratelimit-remaining" in answer.headers:
            self._allowance = answer.headers
        return answer

    def _check_allowance(self) -> None:
        """OpenAlex turns to a key's prepaid money without a word once the free credits are gone."""
        if self._allowance is None:
            self.ask(str(self.access.free_path), {"select": "id"}, parse=bytes, expected=(404,))
        assert self._allowance is not None
        credits = header_number(self._allowance, "x-ratelimit-remaining")
        money = header_number(self._allowance, "x-ratelimit-prepaid-remaining-usd")
        if credits is None or credits >= self.access.credits or not money:
            return
        spent = f"{self.access.title}'s free allowance is spent"
        price = f"your prepaid ${money:,.2f}, at about $1 for 100,000 papers of a query"
        if not self.may_pay:
            reset = header_number(self._allowance, "x-ratelimit-reset")
            raise Throttled(
                f"{spent}: run the same command {_after(reset) if reset else 'tomorrow'} to "
                f"resume, or add --set services.prepaid=true to use {price}."
            )
        self.say(f"{spent}. Going on with {price}. Ctrl-C stops it, and keeps what was fetched.")
        self._is_paying = True

    def _refusal(self, answer: httpx2.Response, expected: Collection[int]) -> ErrorResponse:
        """Returns an answer that the caller expects, and raises any other as its kind of error."""
        status, access = answer.status_code, self.access
        reason = self._masked(_error_message(answer))
        if (seconds := self._pause_asked(answer)) is not None:
            limit = _Busy(reason, seconds) if status == 503 else _Spent(reason, seconds)
            if seconds > self.rules.longest_wait_seconds:
                raise self._throttled(limit, _after(seconds))
            raise limit
        if status in expected:
            return ErrorResponse(status, answer.text)
        if status in (406, 408) or status >= 500:
            asked = retry_after(answer.headers) or 0
            raise Transient(reason, min(asked, self.rules.longest_wait_seconds))
        is_about_query = "Invalid query" in answer.text  # which OpenAlex may send with status 403
        if status in (401, 403) and access.key_variable and not is_about_query:
            remedy = f"{'check' if self.key else 'set'} {access.key_variable}"
            raise UserError(f"{access.title} refused access ({reason}): {remedy}.")
        raise UserError(
            f"{access.title} refused the request ({reason}): "
            f"check the query and services.{access.name}.url."
        )

    def _pause_asked(self, answer: httpx2.Response) -> float | None:
        """Returns the wait that a rate limit asks for, or None if the answer is no rate limit."""
        headers, asked = answer.headers, retry_after(answer.headers)
        credits = header_number(headers, "x-ratelimit-remaining")
        if answer.status_code == 403:  # GitHub's limits come as 403 too
            is_limit = asked is not None or credits == 0 or "rate limit" in answer.text.lower()
        elif answer.status_code == 503:  # under load, callers with no key are turned away first
            is_limit = asked is not None or bool(self._key_advice)
        else:
            is_limit = answer.status_code in (420, 429)
        if not is_limit:
            return None
        if asked is not None:
            return asked
        reset = header_number(headers, "x-ratelimit-reset")
        if credits is not None and credits < self.access.credits and reset is not None:
            return max(reset - time.time(), 0) + 1 if reset > _UNIX_TIME else reset
        if header_number(headers, "x-dailyratelimit-remaining") == 0:
            return 24 * 3600
        if header_number(headers, "x-hourlyratelimit-remaining") == 0:
            return 3600
        return 60 if self.access.name == "github" else 0

    def _throttled(self, limit: _Spent | _Busy, when: str) -> Throttled:
        return Throttled(
            f"{self.access.title}{limit.state} ({limit}): "
            f"run the same command {when} to resume{self._key_advice}."
        )

    @property
    def _key_advice(self) -> str:
        if self.key or not self.access.key_variable:
            return ""
        return f", or set {self.access.key_variable}, since a key gets more"

    def _masked(self, text: str) -> str:
        words = (text.replace(self.key, "[key]") if self.key else text).split()
        return "".join(filter(str.isprintable, " ".join(words)[:300]))


def _error_message(answer: httpx2.Response) -> str:
    if summary := re.search(r"<summary>(.*?)</summary>", answer.text, re.DOTALL):
        return summary[1]  # arXiv's errors are feeds
    message = re.search(r'"message": ?"((?:[^"\\]|\\.)+)"', answer.text)
    return f"{answer.status_code} {message[1] if message else answer.text}"


def _after(seconds: float) -> str:
    until = datetime.now(UTC) + timedelta(seconds=min(seconds, 10**7) + 59)
    return f"after {until:%Y-%m-%d %H:%M} UTC"
