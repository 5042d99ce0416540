"""How much a provider's batch queue takes. It refuses a job that passes its limit on tokens."""

import math
import re
import sys

from raysys.llm.prompts import likely_tokens

_LIMIT = re.compile(r"Limit: (\d[\d,]*) enqueued tokens")
_PATIENCE = 30


class BatchQueue:
    """Other runs' jobs fill the queue too, and then end. So files shrink, and grow back."""

    def __init__(self, most_requests: int, size: int) -> None:
        """`size` is the bytes of all the prompts that are to be sent."""
        self.requests_a_file = self._most_requests = most_requests
        self.most_tokens = math.inf
        self._tokens = likely_tokens(size)
        self._validating: set[str] = set()
        self._running: set[str] = set()
        self._has_refused = self._waits_for_a_job = False
        self._refusals_of_one_request = 0

    @property
    def stays_full(self) -> bool:
        return self._refusals_of_one_request >= _PATIENCE

    def may_have_room(self) -> bool:
        """After the first refusal, files are offered one at a time."""
        return not (self._waits_for_a_job or (self._has_refused and self._validating))

    def submitted(self, label: str) -> None:
        self._validating.add(label)

    def accepted(self, label: str) -> None:
        if label in self._validating:
            self._validating.remove(label)
            self._running.add(label)
            self.requests_a_file = min(2 * self.requests_a_file, self._most_requests)
            self._refusals_of_one_request = 0

    def ended(self, label: str) -> None:
        self._validating.discard(label)
        self._running.discard(label)
        self._waits_for_a_job = False

    def refused(self, requests: int, message: str) -> None:
        """Of a job that has ended, with this many requests."""
        self._has_refused = True
        self._waits_for_a_job = bool(self._running or self._validating)
        if (limit := _LIMIT.search(message)) and self.most_tokens == math.inf:
            self._learn_limit(int(limit[1].replace(",", "")))
        elif not self._waits_for_a_job:
            self.requests_a_file = -(-requests // 2)
            self._refusals_of_one_request += requests == 1

    def _learn_limit(self, tokens: int) -> None:
        self.most_tokens = tokens
        if 0 < tokens < self._tokens:
            print(
                f"The batch queue takes {tokens:,} tokens at a time, so these calls need at least "
                f"{-(-self._tokens // tokens):,} rounds of up to a day each. If that is too slow, "
                "stop the command and run it without --batch.",
                file=sys.stderr,
            )
