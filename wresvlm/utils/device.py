"""The devices of this machine: which there are, how much memory they have, and how they compute."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import psutil
import torch

Precision = Literal["auto", "fp32", "bf16", "fp16"]
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def compute_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """`auto` is bfloat16 where the hardware has instructions for it; emulated, it is slower than float32."""
    if precision != "auto":
        return _DTYPES[precision]
    if device.type == "cuda":
        native = torch.version.hip is not None or torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def large_model_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """For a language model, which takes no gradients: on a GPU without bfloat16, `auto` is float16, half the memory."""
    dtype = compute_dtype(device, precision)
    return torch.float16 if (precision, device.type, dtype) == ("auto", "cuda", torch.float32) else dtype


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Without waiting for the work that is queued on the device."""
    return (tensor.pin_memory() if device.type == "cuda" and tensor.is_cpu else tensor).to(device, non_blocking=True)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an error class of its own."""
    phrases = "out of memory", "can't allocate memory", "not enough memory", "bad_alloc", "ALLOC_FAILED"
    in_words = isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    return in_words or isinstance(error, MemoryError | torch.OutOfMemoryError)


def release_memory() -> None:
    """Call after dropping the last reference to a large model."""
    gc.collect()
    torch.cuda.empty_cache()


def accelerator_count() -> int:
    return torch.accelerator.device_count() if torch.accelerator.is_available() else 0


def device_name(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def total_memory(device: torch.device) -> int:
    """In bytes. Apple's GPU shares the main memory."""
    if device.type not in ("cpu", "mps"):
        return int(torch.get_device_module(device).get_device_properties(device).total_memory)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdecimal() else 2**63)


def in_gigabytes(size: float) -> str:
    return f"{size / 1e9:.{1 if size >= 1e9 else 2}f} GB"


@contextmanager
def convolutions(precision: Precision, *, one_size: bool = False) -> Iterator[None]:
    """cuDNN rounds float32 to TF32 unless it is told not to, and timing its kernels pays only for one image size."""
    cudnn = torch.backends.cudnn
    before = cudnn.allow_tf32, cudnn.benchmark
    cudnn.allow_tf32, cudnn.benchmark = cudnn.allow_tf32 and precision != "fp32", one_size
    try:
        yield
    finally:
        cudnn.allow_tf32, cudnn.benchmark = before
