import inspect
import re
from typing import get_args

from openai.types.shared import chat_model

from raysys.config.llms import CallSettings
from raysys.llm.attempts import Attempt
from raysys.llm.backends.wire import request_body
from raysys.llm.prices import terms_of
from raysys.llm.prompts import size
from raysys.llm.providers import EXAMPLE_MODEL
from tests.llm.test_parts import PROMPT, llm, spec
from tests.support import ROOT

NAME = EXAMPLE_MODEL.removeprefix("openai:")


def test_the_installed_sdk_knows_it_and_does_not_list_it_for_shut_down():
    deprecated = inspect.getsource(chat_model).partition("Deprecated values:")[2]
    assert '"gpt-4.1-mini"' in deprecated, "The SDK now lists its shut-downs in another way."
    assert NAME in get_args(chat_model.ChatModel)
    assert f'"{NAME}"' not in deprecated


def test_it_has_a_list_price_and_room_to_think_and_is_sent_no_temperature():
    example = spec(llm(EXAMPLE_MODEL))
    body = request_body(example, example.call(PROMPT, Attempt(), None, size))
    assert (body["max_completion_tokens"], "temperature" in body) == (60 + 4096, False)
    assert terms_of(example.llm, CallSettings())[0].output > 0


def test_the_docs_name_no_other_and_the_source_names_it_once():
    def names(*patterns):
        texts = [path.read_text() for pattern in patterns for path in ROOT.glob(pattern)]
        return re.findall(r"\bgpt-\d(?:[\w.-]*\w)?", " ".join(texts))

    assert names("raysys/**/*.py", "benchmarks/*.py", "jobs/*.py", "*.yaml") == [NAME]
    assert set(names("README.md", "docs/*.md")) == {NAME}
