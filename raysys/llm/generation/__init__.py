"""Generating tokens with vLLM or transformers, for rollouts and for a stage's questions alike."""

from importlib.util import find_spec

from raysys.errors import UserError
from raysys.llm.generation.engine import Engine, EngineSpec


def require_vllm(alternative: str) -> None:
    if not find_spec("vllm"):
        raise UserError(f"vLLM is not installed: install raysys[gpu], or use {alternative}.")


def open_engine(name: str, spec: EngineSpec) -> Engine:
    if name == "vllm":
        from raysys.llm.generation.vllm_engine import VllmEngine

        return VllmEngine(spec)
    from raysys.llm.generation.transformers_engine import TransformersEngine

    return TransformersEngine(spec)
