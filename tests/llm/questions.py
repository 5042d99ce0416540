from pydantic import Field

from raysys.llm.prompts import Answer, Prompt, Question
from tests.llm.server import user_text


class Label(Answer):
    label: str = Field(json_schema_extra={"maxLength": 40})
    grade: int = Field(ge=1, le=5)


def _prompt(row):
    return Prompt("Label the text.", [("text", row["text"])])


QUESTION = Question("label", _prompt, Label, answer_tokens=60)


def text_of(body):
    return user_text(body).split("\n")[1]
