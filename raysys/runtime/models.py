"""What every stage that loads a pretrained model needs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysys.errors import UserError
from raysys.workspace.manifest import content_key

if TYPE_CHECKING:
    import torch

_HUB_SECONDS = 8


def model_identity(name: str) -> str:
    """A short key for a hub name, or for a model folder as it is now."""
    files = sorted(file for file in Path(name).rglob("*") if file.is_file())
    return content_key(repr([name, [(f.stat().st_size, f.stat().st_mtime_ns) for f in files]]))


def model_location(name: str) -> str:
    """A folder as its full path, since workers and later commands start elsewhere."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def prepare_device(device: str) -> None:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise UserError(
            "Ray found a GPU that torch cannot use: install a build of torch that suits its "
            'driver, or set CUDA_VISIBLE_DEVICES="" to use the CPU.'
        )
    # cuDNN's attention builds a plan for each new shape, and ours change at every step.
    torch.backends.cuda.enable_cudnn_sdp(False)


def precision(device: str) -> "torch.dtype":
    """The type of frozen weights. Adapters are always trained in fp32."""
    import torch

    if device == "cpu":  # bf16 is faster on a CPU that has instructions for it, and else far slower
        is_fast = str(int(torch.cpu.get_capabilities().get("avx512_bf16", False)))
        return (
            torch.bfloat16 if os.environ.get("RAYSYS_CPU_BF16", is_fast) == "1" else torch.float32
        )
    half = device == "cuda" and torch.cuda.is_bf16_supported(False)
    return torch.bfloat16 if half else torch.float32


def attention_for_training(device: str, dtype: "torch.dtype") -> dict[str, Any]:
    """An argument for loading a model. On a CPU, fused attention is slow to train in 16 bits."""
    return {"attn_implementation": "eager"} if device == "cpu" and dtype.itemsize == 2 else {}


def load_causal_lm(name: str, device: str, flag: str, **options: Any) -> Any:
    import transformers

    prepare_device(device)
    with loading(name, flag):
        kind, options = transformers.AutoModelForCausalLM, {"dtype": precision(device)} | options
        model: Any = kind.from_pretrained(name, **options)
    return (model if "device_map" in options else model.to(device)).eval()


def load_sentence_transformer(name: str, device: str) -> Any:
    from sentence_transformers import SentenceTransformer

    prepare_device(device)
    with loading(name, "--embedding-model"):
        dtype = "float32" if device == "cpu" else precision(device)  # as the cached vectors are
        return SentenceTransformer(name, device=device, model_kwargs={"dtype": dtype})


@contextmanager
def loading(name: str, flag: str) -> Iterator[None]:
    """`downloading`, for a model that transformers loads."""
    import transformers

    transformers.logging.disable_progress_bar()
    with downloading(name, flag):
        yield


@contextmanager
def downloading(name: str, flag: str) -> Iterator[None]:
    """Turns a model that cannot be found or read into a message that names `flag`."""
    require_reachable(name, flag)
    try:
        yield
    except (OSError, ValueError) as error:
        raise _not_loaded(name, flag, error) from error


def require_model(name: str, flag: str) -> None:
    import transformers

    with loading(name, flag):
        transformers.AutoConfig.from_pretrained(name)


def is_downloaded(name: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return Path(name).is_dir() or isinstance(try_to_load_from_cache(name, "config.json"), str)


def require_reachable(name: str, flag: str) -> None:
    """Asks the hub once for a model that is not here, since loaders would retry for minutes."""
    import httpx2
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    try:
        if not is_downloaded(name):
            get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=_HUB_SECONDS)
    except (errors.EntryNotFoundError, errors.RepositoryNotFoundError) as error:
        if "/" in name and isinstance(error, errors.RepositoryNotFoundError):
            raise _not_loaded(name, flag, error) from error  # a short name is the loader's to find
    except (OSError, ValueError, httpx2.HTTPError) as error:
        raise _not_loaded(name, flag, error) from error


def _not_loaded(name: str, flag: str, error: Exception) -> UserError:
    cause = (str(error).strip() or repr(error)).splitlines()[0]
    return UserError(
        f"The model {name} could not be loaded ({cause}): "
        f"check {flag}, and that it is downloaded or huggingface.co is reachable."
    )
