"""One call, what came of it, and whether to make another. Every back end shares these rules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from pydantic import ValidationError

from raysys.config.llms import CallSettings
from raysys.llm.prices import Price
from raysys.llm.prompts import Messages, Prompt, Question, likely_tokens, size
from raysys.llm.schemas import answer_json
from raysys.llm.specs import Llm
from raysys.runtime.retries import pause_before

_RETRY_TEMPERATURE = 0.7
_SHORTENING = 0.6
_LEAST_SHARE = 0.002
_PATIENCE_WITH_LIMITS = 5


class Failure(StrEnum):
    REFUSED = "refused"
    CUT_OFF = "cut off"
    INVALID = "invalid answer"
    TOO_LONG = "too long"
    REJECTED = "rejected"
    LIMITED = "rate limited"
    UNAVAILABLE = "server error"


BAD_ANSWERS = (Failure.REFUSED, Failure.CUT_OFF, Failure.INVALID)
PASSING = (Failure.UNAVAILABLE, Failure.LIMITED)


class Adjustment(StrEnum):
    """A change to requests that a server's reply can call for. None is in a journal's key."""

    THINKING = "thinks before it answers, so its calls get room for that"
    NO_TEMPERATURE = "takes no temperature, so none is sent"
    NEW_LIMIT = "takes its limit only as max_completion_tokens, so that is sent"
    NO_BOUNDS = "refuses the bounds in the answer's schema, so they are checked afterwards"
    NO_SCHEMA = "cannot decode under the answer's schema, so answers are only checked afterwards"


@dataclass(frozen=True)
class Call:
    messages: Messages
    answer_tokens: int
    temperature: float
    cut: bool
    most_input_tokens: int
    adjustments: frozenset[Adjustment] = frozenset()

    @property
    def likely_tokens(self) -> int:
        return likely_tokens(size(self.messages)) + self.answer_tokens


@dataclass(frozen=True)
class Reply:
    text: str
    """The answer, or what went wrong."""
    failure: Failure | None = None
    tokens: tuple[int, int] | None = (0, 0)
    """Billed for input and output. None where the server may have billed and did not say."""
    retry_after: float = 0
    remedies: tuple[Adjustment, ...] = ()
    """What may mend the failure, in the order to try."""
    status: int | None = None
    """The HTTP status of an error."""
    written_tokens: int = 0
    """The input tokens that the server wrote to its prompt cache."""
    stop: str | None = None
    """Why no more calls should be made, although this one may have been billed."""


@dataclass(frozen=True)
class Attempt:
    bad_answers: int = 0
    faults: int = 0
    limits: int = 0
    growth: int = 1
    share: float = 1.0
    adjustments: frozenset[Adjustment] = frozenset()

    def adjusted(self, more: Iterable[Adjustment]) -> "Attempt":
        return replace(self, adjustments=self.adjustments.union(more))

    def after(self, reply: Reply, rules: CallSettings) -> "Attempt | None":
        """The next attempt, or None if this reply is final."""
        if untried := [remedy for remedy in reply.remedies if remedy not in self.adjustments]:
            return self.adjusted(untried[:1])
        if reply.failure in BAD_ANSWERS and self.bad_answers + 1 < rules.attempts:
            growth = min(2 * self.growth, 4) if reply.failure == Failure.CUT_OFF else self.growth
            return replace(self, bad_answers=self.bad_answers + 1, growth=growth)
        if reply.failure == Failure.TOO_LONG and self.share > _LEAST_SHARE:
            return replace(self, share=self.share * _SHORTENING)
        if reply.failure == Failure.UNAVAILABLE and self.faults < rules.retries:
            return replace(self, faults=self.faults + 1)
        if reply.failure == Failure.LIMITED and self.limits < _PATIENCE_WITH_LIMITS * rules.retries:
            return replace(self, limits=self.limits + 1)
        return None

    def pause(self, reply: Reply) -> float:
        """The seconds to wait before this attempt, which follows `reply`."""
        if reply.failure not in PASSING:
            return 0
        return pause_before(self.faults + self.limits, reply.retry_after)


@dataclass(frozen=True)
class RequestSpec:
    """One question put to one model."""

    question: Question
    llm: Llm
    rules: CallSettings
    price: Price
    context: int | None
    thinks: bool = False
    """Whether the model is known to think before any call is made."""
    is_patient: bool = True
    """Whether a call that timed out is made again."""

    @property
    def answer_tokens(self) -> int:
        """The least that a call is given. Journal keys depend on it."""
        return self.question.answer_tokens + self.llm.reasoning

    @property
    def first_attempt(self) -> Attempt:
        return Attempt().adjusted([Adjustment.THINKING] * self.thinks)

    def longest_answer(self, attempt: Attempt, context: int | None) -> int:
        """With its thinking. Room beyond `answer_tokens` must not crowd out the question."""
        room = self.llm.thinking_room if Adjustment.THINKING in attempt.adjustments else 0
        longest = (self.answer_tokens + int(room * attempt.share)) * attempt.growth
        return max(self.answer_tokens, min(longest, context // 2)) if context else longest

    def call(
        self,
        prompt: Prompt,
        attempt: Attempt,
        context: int | None,
        count: Callable[[Messages], int],
    ) -> Call:
        longest = self.longest_answer(attempt, context)
        room = None if context is None else context - longest
        messages, cut = self.question.fitted(prompt, attempt.share, room, count)
        temperature = max(self.llm.temperature, _RETRY_TEMPERATURE if attempt.bad_answers else 0)
        most_input = self.question.most_tokens(messages)
        return Call(messages, longest, temperature, cut, most_input, attempt.adjustments)

    def worst_cost(self, call: Call) -> float:
        return self.price.at_most(call.most_input_tokens, call.answer_tokens)

    def validated(self, reply: Reply) -> Reply:
        if reply.failure:
            return reply
        try:
            text = answer_json(reply.text, self.question.schema)
            answer = self.question.answer.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            cause = " ".join([*map(str, first["loc"]), first["msg"]])
            return replace(reply, text=f"{cause}: {reply.text}", failure=Failure.INVALID)
        return replace(reply, text=answer.model_dump_json())
