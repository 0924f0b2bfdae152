"""Calling a network that anyone may have written, and saying in words why it cannot serve."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from wresvlm.utils.device import is_out_of_memory
from wresvlm.utils.errors import UserError, describe_error

_PADDING = (
    "If its sides must be multiples of some number, such as its window, give that number as val:size_multiple "
    "(--size-multiple for `restore`), and train with a gt_size that is a multiple of it"
)


def run_checked(net: nn.Module, batch: Tensor) -> Tensor:
    """`net(batch)`, if that is RGB of the same size, or else a UserError. Lack of memory is raised as it comes."""
    with explaining_failures(net, batch):
        output = net(batch)
    name, shape = type(net).__name__, tuple(batch.shape)
    if not isinstance(output, Tensor):
        key = next(iter(output), 0) if isinstance(output, dict) else 0
        raise UserError(
            f"{name} returns a {type(output).__name__}, not one image tensor. Name as network_g's type a subclass "
            f"whose forward picks the result, as in `return super().forward(x)[{key!r}]`; the same weights fit it"
        )
    if output.shape[:-2] != shape[:-2] or not output.is_floating_point():
        raise UserError(
            f"{name} returns {list(output.shape)} in {output.dtype} for an input of {list(shape)}, but must return "
            "one floating-point RGB image for each. Set its output channels to 3, or name a subclass whose forward "
            "picks the result"
        )
    if output.shape != shape:
        enlarges = output.shape[2] >= 2 * shape[2] and output.shape[2] * shape[3] == output.shape[3] * shape[2]
        cure = "Set its scale or upscale option to 1" if enlarges else _PADDING
        raise UserError(
            f"{name} changes an image's size from {_size(batch)} to {_size(output)}, and only networks of scale 1 "
            f"are offered. {cure}"
        )
    return output


@contextmanager
def explaining_failures(net: nn.Module, batch: Tensor) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or is_out_of_memory(error):
            raise
        cure = "Images are stored channels-last here" if "Use .reshape" in str(error) else _PADDING
        raise UserError(
            f"{type(net).__name__} fails on an RGB image of {_size(batch)} pixels: {describe_error(error)}. {cure}"
        ) from error


def _size(images: Tensor) -> str:
    return f"{images.shape[3]}x{images.shape[2]}"


def in_one_pass(net: nn.Module, batches: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each batch's outputs, in float32. Those with one image size go through the network together."""
    by_size: dict[Any, list[str]] = {}
    for name, images in batches.items():
        by_size.setdefault(images.shape[2:], []).append(name)
    outputs: dict[str, Tensor] = {}
    for names in by_size.values():
        together = net(torch.cat([batches[name] for name in names])).float()
        outputs.update(zip(names, together.split([len(batches[name]) for name in names]), strict=True))
    return outputs
