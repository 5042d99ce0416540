"""A second name for each topic, from a language model."""

from typing import Any

import pyarrow as pa
from pydantic import Field

from raysys.forecast.data.field import Mask
from raysys.forecast.topics.finding import Topic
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
    client: LlmClient, llm: Llm, topics: list[Topic], titles: pa.Array, retracted: Mask
) -> tuple[list[str | None], Answers]:
    """A prompt has a topic's oldest titles, so newer papers neither change its name nor pay."""
    shown = [topic.seeds[~retracted[topic.seeds]][:TITLES] for topic in topics]
    rows = {
        "number": range(len(topics)),
        "phrase": [topic.phrase for topic in topics],
        "titles": ["\n".join(filter(None, titles.take(seeds).to_pylist())) for seeds in shown],
    }
    question = Question("naming", _prompt, TopicName, answer_tokens=60)
    answers = client.ask(llm, question, pa.table(rows), ["number"])
    names = answers.table().sort_by("number")["name"].to_pylist()
    return [" ".join((name or "").split())[:_LONGEST_NAME] or None for name in names], answers


def _prompt(topic: dict[str, Any]) -> Prompt:
    return Prompt(_INSTRUCTIONS, [("phrase", topic["phrase"]), ("titles", topic["titles"])])
