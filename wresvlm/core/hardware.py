"""What the device is fast at."""

import gc
from typing import Literal

import torch

Precision = Literal["auto", "fp32", "bf16", "fp16"]
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def compute_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """`auto` is bfloat16 where the hardware has instructions for it; emulated, it is slower than float32."""
    if precision != "auto":
        return _DTYPES[precision]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def release_memory() -> None:
    """Call after dropping the last reference to a large model."""
    gc.collect()
    torch.cuda.empty_cache()
