"""Finding and loading Hugging Face models, by name or from a folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from wresvlm.core.errors import UserError
from wresvlm.core.files import file_digest, fingerprint
from wresvlm.core.hardware import Precision, compute_dtype

_LARGEST_HASHED = 2**30  # reading a 7B model's shards would hold up every start


def file_identity(path: Path) -> str:
    status = path.stat()
    return file_digest(path) if status.st_size <= _LARGEST_HASHED else f"{status.st_size}:{status.st_mtime_ns}"


def locate(model: str) -> str:
    """`model` as transformers takes it: a name as it is, a folder with `~` expanded."""
    return str(Path(model).expanduser()) if model.startswith("~") else model


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _fetch(model: str, name: str) -> Path:
    """One small file of a model."""
    from huggingface_hub import hf_hub_download

    folder = Path(locate(model))
    if folder.is_dir():
        if not (folder / name).is_file():
            raise UserError(f"{folder} holds no {name}; name the folder that the model was saved to")
        return folder / name
    if folder.is_absolute() or model.startswith(".") or folder.exists():
        raise UserError(f"there is no model folder at {folder}")
    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # the hub's and its HTTP client's errors have no base in common
        raise UserError(
            f"the model '{model}' is not a folder, is not in the Hugging Face cache and cannot be downloaded "
            f"({first_line(error)}). Check the name and the connection, run `hf auth login` if the model is gated, "
            "set HF_ENDPOINT to a mirror, or name a folder that holds a copy"
        ) from error


def require(model: str, config: str = "config.json") -> str:
    """Check that `model` can be had, without loading its weights. The result changes whenever its files do."""
    folder = _fetch(model, config).parent
    if not Path(locate(model)).is_dir():
        return f"{model}@{folder.name}"  # the cache names a snapshot by its commit
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    return fingerprint({path.name: file_identity(path) for path in files})


def _setting(model: str, file: str, key: str) -> Any:
    path = _fetch(model, file)
    try:
        return json.loads(path.read_bytes())[key]
    except (ValueError, KeyError) as error:
        raise UserError(f"{path} is not a transformers configuration that gives '{key}'") from error


def pixel_statistics(model: str) -> tuple[list[float], list[float]]:
    """The mean and standard deviation by which the model's images are normalised."""
    mean, std = (_setting(model, "preprocessor_config.json", key) for key in ("image_mean", "image_std"))
    return mean, std


def model_type(model: str) -> str:
    """transformers' name for the architecture, found without the seconds that importing it takes."""
    return str(_setting(model, "config.json", "model_type"))


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Around `from_pretrained`: no bars or notices, no trace in torch's random state, and failures as UserError."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        # A run that loads a model must draw the same numbers as one that finds its results in the cache.
        with torch.random.fork_rng(devices=[]):
            yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"cannot load the model '{model}': {first_line(error)} "
            "Check that it is of the right kind and that its download is complete"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_frozen(loader: Any, model: str, device: torch.device, precision: Precision = "auto", **options: Any) -> Any:
    """`loader.from_pretrained(model)`, frozen, with its weights on `device` in the dtype that it computes in."""
    with loading(model):
        network, report = loader.from_pretrained(
            locate(model),
            dtype=compute_dtype(device, precision),
            device_map=device,
            output_loading_info=True,
            **{"trust_remote_code": False, **options},
        )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with random numbers
        raise UserError(f"'{model}' lacks {len(missing)} weights of a {type(network).__name__}, such as {missing[0]}")
    return network.eval().requires_grad_(False)
