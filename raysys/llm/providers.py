"""Servers that speak OpenAI's API and have a prefix of their own, as in `ollama:qwen3`."""

from typing import Any

EXAMPLE_MODEL = "openai:gpt-6-luna"
"""The model that messages and the docs name. Tests check that it is not due to be shut down."""

PROVIDERS: dict[str, dict[str, Any]] = {
    "anthropic": {"base_url": "https://api.anthropic.com/v1", "key_variable": "ANTHROPIC_API_KEY"},
    "gemini": {
        "base_url": "https://generativelanguage.googleapis.com/v1beta/openai",
        "key_variable": "GEMINI_API_KEY",
    },
    "openrouter": {
        "base_url": "https://openrouter.ai/api/v1",
        "key_variable": "OPENROUTER_API_KEY",
    },
    "ollama": {
        "base_url": "http://127.0.0.1:11434/v1",
        "key_variable": "OLLAMA_API_KEY",
        "input_price": 0,
        "output_price": 0,
        "reasoning_effort": "none",
        "context_tokens": 4096,  # its smallest default; it cuts longer input without saying so
        "concurrency": 2,  # it answers one call at a time, and a long queue would time out
    },
}
"""Each prefix's settings, which hold unless the user gives others."""

SERVED = ("openai", *PROVIDERS)


def names_a_server(model: str) -> bool:
    return model.startswith(tuple(f"{prefix}:" for prefix in SERVED))


def share_a_server(first: str, second: str) -> bool:
    """Whether the address and key that were given for the first model hold for the second too."""
    prefixes = {first.partition(":")[0], second.partition(":")[0]}
    return len(prefixes) == 1 or prefixes.isdisjoint(PROVIDERS)
