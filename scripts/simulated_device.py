"""A second device, `sim`, that computes on the CPU but keeps a GPU's rules, to find device faults without a GPU.

    python scripts/simulated_device.py train -opt FILE ...     # any wresvlm command

It refuses operations on tensors of two devices and `.numpy()`, follows CUDA's autocast lists, and has a limited memory.
It cannot show NCCL, CUDA's kernels, or code that asks for "cuda" by name. Importing it changes torch for the process.
"""

import os
import re
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch.optim import optimizer
from torch.utils import _foreach_utils
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

from wresvlm.cli import main

NAME, COUNT = "sim", 2
MEMORY = int(float(os.environ.get("SIMULATED_GB", 20)) * 1e9)  # of each device
counts: Counter[str] = Counter()  # of operations and transfers
aten = torch.ops.aten
_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)  # type: ignore[attr-defined]
_TAKE_HOST_INDICES = aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default
_PRODUCTS = [getattr(aten, name).default for name in ("convolution", "convolution_backward", "addmm", "mm", "bmm")]


class _Backend(_DummyBackendModule):
    """`torch.sim`, with what the project asks of `torch.cuda`."""

    Event = torch.cpu.Event

    def __init__(self) -> None:
        self.allocated: Counter[int] = Counter()
        self.peak: Counter[int] = Counter()
        self._storages: set[int] = set()

    def allocate(self, storage: torch.UntypedStorage, index: int) -> None:
        if (key := id(storage)) in self._storages:
            return
        if self.allocated[index] + (size := storage.nbytes()) > MEMORY:
            raise torch.OutOfMemoryError(f"{NAME}:{index} is out of memory")
        self._storages.add(key)
        self.allocated[index] += size
        self.peak[index] = max(self.peak[index], self.allocated[index])
        weakref.finalize(storage, self._free, key, index, size)

    def _free(self, key: int, index: int, size: int) -> None:
        self._storages.remove(key)
        self.allocated[index] -= size

    def max_memory_allocated(self, device: torch.device) -> int:
        return self.peak[device.index or 0]

    def reset_peak_memory_stats(self, device: torch.device) -> None:
        self.peak[device.index or 0] = self.allocated[device.index or 0]

    def get_device_properties(self, device: torch.device) -> SimpleNamespace:
        return SimpleNamespace(total_memory=MEMORY)

    def device_count(self) -> int:
        return COUNT

    def get_amp_supported_dtype(self) -> list[torch.dtype]:
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device: object = None) -> torch.Tensor:
        return torch.zeros(1, dtype=torch.uint8)

    def _nothing(self, *_: object, **__: object) -> None:
        """It draws from the CPU's generator, and is never asynchronous."""

    set_rng_state = set_device = empty_cache = synchronize = _nothing


_backend = _Backend()
_setup_privateuseone_for_python_backend(NAME, _backend)


class SimTensor(torch.Tensor):
    host: torch.Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls: Any, host: torch.Tensor, device: torch.device) -> Any:
        _backend.allocate(host.untyped_storage(), device.index)
        layout: dict[str, Any] = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        with torch.inference_mode(host.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(cls, host.shape, dtype=host.dtype, device=device, **layout)
        tensor.host = host
        return tensor

    def __init__(self, *_: object) -> None:
        pass

    def __repr__(self) -> str:  # type: ignore[override]
        return f"{self.host} on {self.device}"

    def __format__(self, spec: str) -> str:
        return format(self.host, spec)

    def tolist(self) -> Any:
        counts["reads"] += 1
        return self.host.tolist()

    def data_ptr(self) -> int:
        return self.host.data_ptr()

    def numpy(self, *, force: bool = False) -> Any:
        if not force:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy; use Tensor.cpu() first")
        return self.host.detach().numpy()

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        twin = self.detach().clone()
        return torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.host.detach().__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), composite):  # inference mode leaves these whole
            return op._op_dk(composite, *args, **(kwargs or {}))
        return _on_host(op, args, kwargs or {})


def _refuse_what_cuda_would(op: Any, args: Any, tensors: list[torch.Tensor]) -> None:
    indices = [id(each) for each in args[1]] if op in _TAKE_HOST_INDICES and isinstance(args[0], SimTensor) else []
    # A single number may come from the CPU, but cannot be written to there.
    written = args[0] if op._schema.is_mutable else None
    devices = {
        each.device for each in tensors if (each.ndim or not each.is_cpu or each is written) and id(each) not in indices
    }
    if len(devices) > 1:
        raise RuntimeError(f"{op}: expected all tensors to be on the same device, but found {devices}")
    if "_fused_adam" in op.name():
        for group in zip(*args[:4], strict=True):
            strides = {
                tuple(step for step, size in zip(each.stride(), each.shape, strict=True) if size > 1) for each in group
            }
            if len(strides) > 1:
                raise RuntimeError("fused Adam needs one layout for a parameter, its gradient and its averages")


def _count(op: Any, args: Any, kwargs: dict[str, Any]) -> None:
    counts["operations"] += 1
    if op is aten._local_scalar_dense.default:
        counts["reads"] += 1
    elif op in (aten.copy_.default, aten._to_copy.default):
        source, target = (args[1].device, args[0].device) if len(args) > 1 else (args[0].device, kwargs.get("device"))
        waits = not (kwargs.get("non_blocking") or any(args[2:]))
        if target and source.type != target.type and source.type == NAME:
            counts["reads" if waits else "deferred_reads"] += 1
        elif target and source.type != target.type:
            counts["blocking_writes"] += waits


def _in_float32(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Many CPUs take ten times as long in half precision. Inputs of mixed types are left to be refused."""
    dtype, *others = {each.dtype for each in args if isinstance(each, torch.Tensor)}
    if others or dtype not in (torch.bfloat16, torch.float16):
        return op(*args, **kwargs)
    result = op(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
    return tree_map_only(torch.Tensor, lambda each: each.to(dtype), result)


def _on_host(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    _count(op, args, kwargs)
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    wrappers = {id(each.host): each for each in tensors if isinstance(each, SimTensor)}
    if op is not aten.copy_.default:
        _refuse_what_cuda_would(op, args, tensors)
    device = torch.device(kwargs.get("device") or next(iter(wrappers.values())).device)
    if kwargs.get("device"):
        kwargs = kwargs | {"device": "cpu"} | ({"non_blocking": False} if op is aten._to_copy.default else {})
    with torch.autocast("cpu", enabled=False):
        host_args, host_kwargs = tree_map(lambda each: getattr(each, "host", each), (args, kwargs))
        result = _in_float32(op, host_args, host_kwargs) if op in _PRODUCTS else op(*host_args, **host_kwargs)
    if op is aten.copy_.default:
        return args[0]
    if device.type != NAME:
        return result

    def wrapped(host: Any) -> Any:
        if not isinstance(host, torch.Tensor):
            return host
        if not op._schema.is_mutable or (changed := wrappers.get(id(host))) is None:
            return SimTensor(host, torch.device(NAME, device.index or 0))
        if (changed.shape, changed.stride()) != (host.shape, host.stride()):  # as after resize_ or squeeze_
            with torch._C._DisableTorchDispatch(), torch.no_grad():
                changed.data = SimTensor(host, changed.device)
        return changed

    return tree_map(wrapped, result)


def _kernel(op: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: _on_host(op, args, kwargs)


def _casting(op: Any, rule: str) -> Callable[..., Any]:
    def is_cast(value: Any) -> bool:
        return isinstance(value, SimTensor) and value.is_floating_point() and value.dtype != torch.float64

    def kernel(*args: Any, **kwargs: Any) -> Any:
        widest = any(is_cast(each) and each.dtype == torch.float32 for each in tree_leaves((args, kwargs)))
        low = rule == "LOWER_PRECISION_FP" or (rule == "PROMOTE" and not widest)
        dtype = torch.get_autocast_dtype(NAME) if low else torch.float32
        with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
            args, kwargs = tree_map(lambda each: each.to(dtype) if is_cast(each) else each, (args, kwargs))
            return op(*args, **kwargs)

    return kernel


def _register_kernels() -> list[torch.library.Library]:
    ops, fallback = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    factories = "empty.memory_format empty_strided.default arange.default arange.start arange.start_step"
    for name, overload in (each.split(".") for each in f"{factories} linspace.default eye.default".split()):
        ops.impl(op := getattr(getattr(aten, name), overload), _kernel(op), "PrivateUse1")
    ops.impl(
        "_copy_from", lambda source, to, *more: _on_host(aten.copy_.default, (to, source, *more), {}), "PrivateUse1"
    )

    fallback.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()  # CUDA's own lists
    for rule in ("LOWER_PRECISION_FP", "FP32", "FP32_SET_OPT_DTYPE", "PROMOTE"):
        listed = header.partition(f"#define AT_FORALL_{rule}(_)")[2].partition("\n\n")[0]
        for name, overload in re.findall(r"_\((\w+)(?:, (\w+))?\)", listed):
            ops.impl(
                op := getattr(getattr(aten, name), overload or "default"), _casting(op, rule), "AutocastPrivateUse1"
            )
    return [ops, fallback]


_libraries = _register_kernels()  # their kernels last only as long as they do
torch.autograd.set_multithreading_enabled(False)
for _module in (_foreach_utils, optimizer):
    _module._foreach_supported_types.append(SimTensor)
os.environ.setdefault("ACCELERATE_TORCH_DEVICE", f"{NAME}:0")

if __name__ == "__main__":
    main(sys.argv[1:])
