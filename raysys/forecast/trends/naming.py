"""Topics' names, from a language model."""

from collections import Counter
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
from pydantic import Field

from raysys.forecast.trends.topics import Topics
from raysys.llm.client import LlmClient
from raysys.llm.journal.answers import Answers
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import Llm

TITLES, _LONGEST_NAME = 8, 80
_INSTRUCTIONS = """\
You name research topics for a map of a field. You are given a phrase that a topic's papers use, \
and the titles of some of them. Name the topic in two to six words, as researchers in that field \
would. Keep the phrase if it is already a good name. Name what the papers share, and no single \
paper or tool."""


class TopicName(Answer):
    # The bound is for decoding alone: without it a small model may never stop.
    name: str = Field(json_schema_extra={"maxLength": _LONGEST_NAME})


def ask_names(
    client: LlmClient, llm: Llm, topics: Topics, titles: pa.Array, retracted: npt.NDArray[np.bool_]
) -> tuple[list[str], Answers]:
    """A prompt has a topic's oldest titles, so newer papers neither change its name nor pay again.

    A topic keeps its phrase if it gets no name, and adds its phrase to a name that two topics get.
    """
    shown = [titles.take(own[~retracted[own]][:TITLES]).to_pylist() for own in topics.seeds]
    rows = {"number": range(len(shown)), "phrase": topics.names, "titles": list(map(_lines, shown))}
    question = Question("naming", _prompt, TopicName, answer_tokens=60)
    answers = client.ask(llm, question, pa.table(rows), ["number"])
    given = answers.table().sort_by("number")["name"].to_pylist()
    names = [
        " ".join((name or "").split())[:_LONGEST_NAME] or phrase
        for name, phrase in zip(given, topics.names, strict=True)
    ]
    uses = Counter(map(str.casefold, names))
    return [
        name if uses[name.casefold()] == 1 or name == phrase else f"{name} ({phrase})"
        for name, phrase in zip(names, topics.names, strict=True)
    ], answers


def _lines(titles: list[str]) -> str:
    return "\n".join(filter(None, titles))


def _prompt(topic: dict[str, Any]) -> Prompt:
    return Prompt(_INSTRUCTIONS, [("phrase", topic["phrase"]), ("titles", topic["titles"])])
