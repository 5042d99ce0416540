"""What every stage that loads a pretrained model needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from raysys.errors import UserError
from raysys.workspace.manifest import content_key


def model_identity(name: str) -> str:
    """A short key for a hub name, or for a model folder as it is now."""
    files = sorted(file for file in Path(name).rglob("*") if file.is_file())
    return content_key(repr([name, [(f.stat().st_size, f.stat().st_mtime_ns) for f in files]]))


def model_location(name: str) -> str:
    """A folder as its full path, since workers and later commands start elsewhere."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def require_device(device: str) -> None:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise UserError(
            "Ray found a GPU that torch cannot use: install a build of torch that suits its "
            'driver, or set CUDA_VISIBLE_DEVICES="" to use the CPU.'
        )


@contextmanager
def loading(name: str, flag: str) -> Iterator[None]:
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        raise UserError(
            f"The model {name} could not be loaded ({str(error).strip().splitlines()[0]}): "
            f"check {flag}, and that it is downloaded or huggingface.co is reachable."
        ) from error


def require_model(name: str, flag: str) -> None:
    import transformers

    with loading(name, flag):
        transformers.AutoConfig.from_pretrained(name)
