"""A second name for each topic, from a language model."""

from collections.abc import Mapping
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


def titles_to_show(topic: Topic, titles: pa.Array, retracted: Mask) -> str:
    """A topic's oldest titles, so that newer papers neither change its name nor pay."""
    rows = topic.seeds[~retracted[topic.seeds]][:TITLES]
    return "\n".join(filter(None, titles.take(rows).to_pylist()))


def ask_names(
    client: LlmClient, llm: Llm, titles: Mapping[str, str]
) -> tuple[dict[str, str | None], Answers]:
    """The titles to show, and the names that are returned, are by the topics' phrases."""
    rows = pa.table({"phrase": list(titles), "titles": list(titles.values())})
    question = Question("naming", _prompt, TopicName, answer_tokens=60)
    answers, names = client.ask(llm, question, rows, ["phrase"]), {}
    for row in answers.table().to_pylist():
        names[row["phrase"]] = " ".join((row["name"] or "").split())[:_LONGEST_NAME] or None
    return names, answers


def _prompt(topic: dict[str, Any]) -> Prompt:
    return Prompt(_INSTRUCTIONS, [("phrase", topic["phrase"]), ("titles", topic["titles"])])
