"""A mean-pooled BERT as a fused int8 ONNX graph, written straight from its weights.

It needs no torch, takes a second to write, and runs nearly twice as fast as a traced graph.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper, save
from safetensors.numpy import load_file
from tokenizers import Tokenizer

_FUSED = "com.microsoft"
_LEVELS = 64  # seven-bit weights cannot saturate on CPUs without VNNI


def write_bert(file: Callable[[str], str], out: Path) -> None:
    """Writes `model.onnx` and `tokenizer.json`. `file` gives the path of each file of the model."""
    config, reading = (
        json.loads(Path(file(name)).read_text())
        for name in ("config.json", "sentence_bert_config.json")
    )
    tokenizer = Tokenizer.from_file(file("tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(reading["max_seq_length"])
    tokenizer.save(str(out / "tokenizer.json"))

    bert = _Bert(load_file(file("model.safetensors")), config)
    tokens = bert.embedded("ids")
    for layer in range(config["num_hidden_layers"]):
        tokens = bert.layer(tokens, f"encoder.layer.{layer}")
    outputs = [
        helper.make_node("ReduceMean", [tokens], ["text"], axes=[1], keepdims=0),
        helper.make_node("Identity", [tokens], ["tokens"]),
    ]
    graph = helper.make_graph(
        [*bert.nodes, *outputs],
        "bert",
        [helper.make_tensor_value_info("ids", TensorProto.INT64, [1, "length"])],
        [helper.make_tensor_value_info(o.output[0], TensorProto.FLOAT, None) for o in outputs],
        bert.constants,
    )
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
    save(helper.make_model(graph, opset_imports=versions, ir_version=9), out / "model.onnx")


class _Bert:
    """Each method adds nodes to the graph, and returns the name of its result."""

    def __init__(self, weights: dict[str, np.ndarray], config: dict[str, Any]) -> None:
        self._weights, self._config = weights, config
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def embedded(self, ids: str) -> str:
        words, places, kinds = (
            self._weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        length = self._node("Shape", ids, start=1)
        first = self._node("Slice", places + kinds[0], np.zeros(1, np.int64), length)
        return self._norm(self._node("Gather", words, ids), first, "embeddings")

    def layer(self, x: str, name: str) -> str:
        seen = [
            self._dense(x, f"{name}.attention.self.{role}") for role in ("query", "key", "value")
        ]
        heads = self._config["num_attention_heads"]
        attended = self._node("MultiHeadAttention", *seen, domain=_FUSED, num_heads=heads)
        attended = self._dense(attended, f"{name}.attention.output.dense")
        x = self._norm(attended, x, f"{name}.attention.output")
        wide = self._node("Gelu", self._dense(x, f"{name}.intermediate.dense"), domain=_FUSED)
        return self._norm(self._dense(wide, f"{name}.output.dense"), x, f"{name}.output")

    def _dense(self, x: str, name: str) -> str:
        weight, bias = self._weights[f"{name}.weight"].T, self._weights[f"{name}.bias"]
        scale = np.abs(weight).max(axis=0) / np.float32(_LEVELS)
        levels = np.round(weight / scale).astype(np.int8)
        return self._node("DynamicQuantizeMatMul", x, levels, scale, "", bias, domain=_FUSED)

    def _norm(self, x: str, residual: str, name: str) -> str:
        scale, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        total, epsilon = self._node("Add", x, residual), self._config["layer_norm_eps"]
        return self._node("LayerNormalization", total, scale, bias, epsilon=epsilon)

    def _node(self, kind: str, *inputs: str | np.ndarray, **options: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"node{len(self.nodes)}"], **options))
        return str(self.nodes[-1].output[0])

    def _constant(self, value: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)
