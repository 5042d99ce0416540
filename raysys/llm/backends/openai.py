"""Any server that speaks OpenAI's chat API."""

import httpx2
import openai
from pydantic import SecretStr

from raysys.llm.attempts import Call, Reply, RequestSpec
from raysys.llm.backends.wire import Server, cautious_tokens, request_body
from raysys.llm.prompts import Messages


def async_client(server: Server) -> openai.AsyncOpenAI:
    """On aiohttp, since the default transport slows down with many connections."""
    limits = httpx2.Limits(max_connections=100_000, max_keepalive_connections=100_000)
    transport = openai.DefaultAioHttpClient(limits=limits)
    return openai.AsyncOpenAI(**server.client_options, http_client=transport)


class ServedModel:
    def __init__(self, spec: RequestSpec, key: SecretStr) -> None:
        self.context = spec.context
        self._spec, self._server = spec, Server(spec.llm, key, spec.is_patient)
        self._client = async_client(self._server)

    def count(self, messages: Messages) -> int:
        return cautious_tokens(messages)

    async def close(self) -> None:
        await self._client.close()

    async def complete(self, call: Call) -> Reply:
        body = request_body(self._spec, call)
        try:
            reply = await self._client.post("/chat/completions", cast_to=object, body=body)
        except (openai.APIError, ValueError) as error:
            return self._server.exception(error)
        return self._server.completion(reply)
