"""Notices: things that a user should know about a result. Code chooses among them by kind."""

import re
import textwrap
from enum import StrEnum
from typing import Any, Self

from pydantic_core import core_schema

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LEAD = re.compile(r" *(?:(?:\d+\.|[-+*]|Note:|Error:) )?")
_COMMAND = re.compile(r"`[^`\n]{1,60}`")
WIDTH = 80


def printable(text: str) -> str:
    """Spells out control characters, so that a terminal shows them and does not obey them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\t", " "))


def wrapped(text: str, width: int = WIDTH) -> str:
    """Printable lines. Later ones are indented like the first, and no path or `command` breaks."""
    joined = _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), printable(text))
    wrapper, lines = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False), []
    for line in joined.split("\n"):
        wrapper.subsequent_indent = " " * len(_LEAD.findall(line)[0])
        lines.append(wrapper.fill(line))
    return "\n".join(lines).replace("\0", " ")


class Kind(StrEnum):
    SYNTHETIC = "synthetic"
    """The field is the generated demo."""
    COUNTS = "counts"
    """When citations were counted, or by whom."""
    PARTIAL = "partial"
    """The corpus is only a part of what its source has."""
    INPUT = "input"
    """The papers are few, lack something, or had rows dropped."""
    CUT = "cut"
    """Text was cut, or left out for its length."""
    FAILED = "failed"
    """Some calls or look-ups failed."""
    SKIPPED = "skipped"
    """A part of the work was not done, or was done in a plainer way."""
    STALE = "stale"
    """A stored result is older than what it was built from."""
    SETTINGS = "settings"
    """Which settings were kept, set aside or replaced."""
    TRUST = "trust"
    """A reason to trust a figure less."""
    UNRECORDED = "unrecorded"
    """It was stored by a release that kept no kinds."""

    @classmethod
    def _missing_(cls, value: object) -> "Kind":
        return cls.UNRECORDED


class Notice(str):
    """A sentence with a kind. In JSON and in the Python API it is plain text."""

    kind: Kind
    is_announced = False
    """Whether it was printed while the command ran."""

    def __new__(cls, kind: Kind, text: str) -> Self:
        notice = super().__new__(cls, text)
        notice.kind = kind
        return notice

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.kind, str(self)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_wrap_validator_function(
            lambda text, check: (
                text if isinstance(text, cls) else cls(Kind.UNRECORDED, check(text))
            ),
            core_schema.str_schema(),
        )
