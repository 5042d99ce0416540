import pytest

from tests.ideate.tiny import tiny_chat_model, tiny_model


@pytest.fixture(scope="session")
def qwen(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("qwen"), "qwen3")


@pytest.fixture(scope="session")
def chat(tmp_path_factory):
    return tiny_chat_model(tmp_path_factory.mktemp("chat"))


@pytest.fixture(scope="session", params=["qwen3", "bert"])
def tiny(request, tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp(request.param), request.param)
