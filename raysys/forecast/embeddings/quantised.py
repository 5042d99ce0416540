"""A sentence-transformers model as an int8 ONNX graph, for CPUs.

The graph is exported once for each machine. Running it needs neither torch nor transformers.
"""

import logging
import os
import tempfile
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from huggingface_hub import cached_assets_path, hf_hub_download, try_to_load_from_cache
from tokenizers import Tokenizer

from raysys.config.section import E5, MINILM
from raysys.errors import UserError
from raysys.runtime.models import downloading, load_sentence_transformer, model_identity
from raysys.stats import Indices, Vectors, unit

# ONNX Runtime reports usage to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_CHECK_TEXT = "We propose a method for exploring large graphs, and evaluate it in a user study."


class QuantisedEncoder:
    """Encodes one text at a time on one thread, so that a vector depends on its text alone."""

    def __init__(self, model: str, most_tokens: int | None = None) -> None:
        """`most_tokens` of a text decide its vector, if that is fewer than the model reads."""
        folder = cached_assets_path("raysys", "int8-v3", model_identity(model))
        with FileLock(folder / "export.lock"):
            if not (folder / "model.onnx").exists():
                _export(model, folder)
        self._graph, self._most_tokens = _Graph(folder), most_tokens

    def encode(self, texts: Sequence[str]) -> Vectors:
        return unit(np.stack([self._graph.run(text, self._most_tokens) for text in texts]))

    def tokens(self, text: str) -> tuple[Indices, Vectors]:
        return self._graph.tokens(text)


class _Graph:
    def __init__(self, folder: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            folder / "model.onnx",
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # its kernel is slower than its parts
        )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def run(self, text: str, most_tokens: int | None = None) -> Vectors:
        *read, end = self._tokenizer.encode(text).ids
        ids = np.array([[*read[: most_tokens and most_tokens - 1], end]], dtype=np.int64)
        return np.asarray(self._session.run(["text"], {"ids": ids})[0][0])

    def tokens(self, text: str) -> tuple[Indices, Vectors]:
        read = self._tokenizer.encode(text)
        [[vectors]] = self._session.run(["tokens"], {"ids": np.array([read.ids], dtype=np.int64)})
        return np.array(read.offsets), vectors


def _export(name: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        if name in (MINILM, E5):
            from raysys.forecast.embeddings.bert import write_bert

            with downloading(name, "--embedding-model"):
                write_bert(partial(_hub_file, name), Path(scratch))
        else:
            _trace(name, Path(scratch))
        for file in ("tokenizer.json", "model.onnx"):
            Path(scratch, file).replace(folder / file)


def _hub_file(model: str, name: str) -> str:
    path = try_to_load_from_cache(model, name)
    return path if isinstance(path, str) else hf_hub_download(model, name)


def _trace(name: str, scratch: Path) -> None:
    import torch

    model = load_sentence_transformer(name, "cpu")

    class Pooled(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: torch.Tensor) -> Any:
            features = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
            outputs = self.model(features)
            return outputs["sentence_embedding"], outputs["token_embeddings"]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = unit(model.encode([_CHECK_TEXT]))[0]
        tokenizer = model.tokenizer.backend_tokenizer
        tokenizer.no_padding()
        tokenizer.enable_truncation(model.max_seq_length)
        tokenizer.save(str(scratch / "tokenizer.json"))
        torch.onnx.export(
            Pooled().eval(),
            (torch.tensor([tokenizer.encode("An example of a title").ids]),),
            scratch / "float.onnx",
            input_names=["ids"],
            output_names=["text", "tokens"],
            dynamic_axes={"ids": {1: "length"}, "tokens": {1: "length"}},
            dynamo=False,
        )
        _quantise(scratch / "float.onnx", scratch / "model.onnx")
        if unit(_Graph(scratch).run(_CHECK_TEXT)[None])[0] @ expected < 0.97:
            raise UserError(f"{name} changes too much in int8: use --set embed.runtime=torch.")


def _quantise(source: Path, target: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)  # it advises on the root logger
    try:
        # Seven-bit weights cannot saturate on CPUs without VNNI.
        quantize_dynamic(
            source, target, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
        )
    finally:
        logging.disable(logging.NOTSET)
