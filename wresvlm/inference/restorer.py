"""A network as a function from photo to photo."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from wresvlm.core.errors import UserError
from wresvlm.core.hardware import Precision, autocast, compute_dtype
from wresvlm.data.images import Image, to_images, to_tensor
from wresvlm.inference.overview import Overview
from wresvlm.inference.tiling import run_tiled

TILE_SIZE = 1024  # DehazeFormer-s takes 2 GB a megapixel in float32, and a large photo about 1 GB besides
# The ends of a heat map's colours, as ln(theta). They are fixed, so maps can be compared and a flat one looks flat.
HEAT_RANGE = (math.log(0.5 / 255), math.log(32 / 255))
_BASICSR_MULTIPLE = 8  # RRDBNet unshuffles by 4, and SwinIR's windows are 8 wide


@contextmanager
def keeping_random_state(device: torch.device) -> Iterator[None]:
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        yield


@contextmanager
def _evaluating(net: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in net.modules()}  # frozen parts may differ from the whole
    net.eval()
    try:
        # Not inference mode: a tensor that the network cached under it could not be trained with afterwards.
        with torch.no_grad():
            yield
    finally:
        for module, training in modes.items():
            module.training = training


class Restorer:
    """`net` is already on `device`, and is left as it was found, so it may be one that is being trained.

    A large image is tiled; a `tile_size` of 0 turns that off. Sides are padded to
    `size_multiple`, for networks that do not take every size.
    """

    def __init__(
        self,
        net: nn.Module,
        device: torch.device,
        precision: Precision = "auto",
        *,
        tile_size: int = TILE_SIZE,
        size_multiple: int | None = None,
    ) -> None:
        if tile_size != 0 and tile_size < 32:
            raise UserError(f"the tile size is {tile_size}; it must be at least 32, or 0 for no tiles")
        self.net, self.device, self.dtype = net, device, compute_dtype(device, precision)
        self.tile_size = tile_size
        borrowed = type(net).__module__.startswith("basicsr.")
        self.size_multiple = size_multiple or (_BASICSR_MULTIPLE if borrowed else 1)

    @property
    def most_whole_pixels(self) -> int:
        """A little more than a tile, since tiling such an image would double the work to save little memory."""
        return self.tile_size**2 * 5 // 4

    def takes_two_of(self, image: Image) -> bool:
        """Whether two such images may be restored at once. Together they need no more memory than one large one."""
        safe = vars(type(self.net)).get("reentrant", False) and not self.net.training
        small = 2 * image.shape[0] * image.shape[1] <= (self.most_whole_pixels or TILE_SIZE**2)
        return safe and small and self.device.type == "cpu" and torch.get_num_threads() > 1

    def __call__(self, image: Image) -> Image:
        return self._run(self.net, image)

    def with_heat_map(self, image: Image) -> tuple[Image, Image]:
        """The result, and its uncertainty: black where the network is sure, through red, to yellow."""
        self.require_uncertainty()
        layers = self._run(self._colours_and_heat, image)
        heat = cv2.cvtColor(cv2.applyColorMap(layers[..., 3], cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
        return np.ascontiguousarray(layers[..., :3]), heat

    def require_uncertainty(self) -> None:
        if not getattr(self.net, "has_uncertainty", False):
            raise UserError(
                f"this {type(self.net).__name__} gives no uncertainty; "
                "heat maps need a SemiUFormer with its uncertainty block"
            )

    def _colours_and_heat(self, batch: Tensor) -> Tensor:
        colours, log_theta = self.net.restore_with_uncertainty(batch)  # type: ignore[operator]
        low, high = HEAT_RANGE
        return torch.cat([colours.float(), (log_theta.float().mean(1, keepdim=True) - low) / (high - low)], 1)

    def _run(self, network: Callable[[Tensor], Tensor], image: Image) -> Image:
        forward = partial(self._forward, network)
        try:
            with _evaluating(self.net), keeping_random_state(self.device):
                if 0 < self.most_whole_pixels < image.shape[0] * image.shape[1]:
                    return self._tiled(forward, image)
                return to_images(forward(image))[0]
        except torch.OutOfMemoryError:
            raise UserError(f"{self.device} ran out of memory; use a smaller tile size") from None

    def _tiled(self, forward: Callable[[Image], Tensor], image: Image) -> Image:
        overview = Overview(forward, image, self.tile_size**2)

        def tile_at(rows: slice, columns: slice) -> Tensor:
            return overview.adjust(forward(image[rows, columns]).cpu(), rows, columns)

        return run_tiled(tile_at, image.shape[0], image.shape[1], self.tile_size)

    def _forward(self, network: Callable[[Tensor], Tensor], image: Image) -> Tensor:
        height, width = image.shape[:2]
        if self.size_multiple > 1:
            below, right = -height % self.size_multiple, -width % self.size_multiple
            image = np.pad(image, ((0, below), (0, right), (0, 0)), "symmetric")
        with autocast(self.device, self.dtype):
            output = network(to_tensor([image], self.device)).float()
        if output.shape[2:] != image.shape[:2]:
            raise UserError("the network changes the size of an image; only networks of scale 1 are offered")
        if not output.sum().isfinite():
            raise UserError("the network's output is not finite; its weights have diverged, or it needs fp32")
        return output[..., :height, :width]
