"""The ways to reach a model, behind one interface."""

from typing import Protocol

from pydantic import SecretStr

from raysys.llm.attempts import Call, Reply, RequestSpec
from raysys.llm.prompts import Messages


class Backend(Protocol):
    context: int | None

    def count(self, messages: Messages) -> int: ...

    async def complete(self, call: Call) -> Reply:
        """Decodes under the question's schema. Raises `UserError` if no call can succeed."""
        ...

    async def close(self) -> None: ...


async def open_backend(
    spec: RequestSpec, key: SecretStr | None, device: str, slots: int = 8
) -> Backend:
    """Only a server has a `key`."""
    if key:
        from raysys.llm.backends.openai import ServedModel

        return ServedModel(spec, key)
    from raysys.llm.backends.loaded import LoadedModel

    return await LoadedModel.open(spec, device, slots)
