"""pyiqa's image quality metrics, on 8-bit images."""

import contextlib
import io
import logging
from collections.abc import Sequence
from typing import Any

import torch

from wresvlm.core.errors import UserError, did_you_mean, import_extra
from wresvlm.data.images import Image, to_tensor


class IqaMetric:
    """Building one checks the name and loads no weights. `options` go to `pyiqa.create_metric`."""

    def __init__(self, name: str, **options: Any) -> None:
        known = import_extra("pyiqa.default_model_configs", "iqa").DEFAULT_CONFIGS
        if name not in known:
            raise UserError(f"pyiqa has no metric '{name}'; {did_you_mean(name, known)}")
        if "fid" in name or name == "inception_score":
            raise UserError(f"pyiqa's '{name}' scores whole folders; choose a metric that scores single images")
        self.name = name
        self.lower_better: bool = known[name].get("lower_better", False)
        self.needs_reference: bool = known[name].get("metric_mode") == "FR"
        self._options = options
        self._network: Any = None

    def load(self, device: torch.device) -> None:
        """Downloads the weights if they are missing."""
        pyiqa = import_extra("pyiqa", "iqa")
        pyiqa.utils.get_root_logger().setLevel(logging.WARNING)
        try:
            with contextlib.redirect_stdout(io.StringIO()), torch.random.fork_rng(devices=[]):
                self._network = pyiqa.create_metric(self.name, device=device, **self._options)
        except Exception as error:  # each metric fetches its files in its own way
            raise UserError(
                f"pyiqa cannot load '{self.name}' ({type(error).__name__}: {error}). Its weights are downloaded on "
                "first use: check the connection, set HF_ENDPOINT to a mirror, or copy ~/.cache/torch/hub from a "
                "machine that has them"
            ) from error
        self._device = device

    def unload(self) -> None:
        self._network = None

    def score(self, images: Sequence[Image], references: Sequence[Image] | None = None) -> list[float]:
        """pyiqa's own values, after `load`. One image at a time: sizes may differ, and Q-Align takes no batches."""
        if self.needs_reference and references is None:
            raise UserError(f"pyiqa's '{self.name}' needs a ground truth; choose a no-reference metric")
        pairs = zip(images, references, strict=True) if references is not None else zip(images, strict=True)
        return [self._score_one(pair) for pair in pairs]

    def _score_one(self, images: Sequence[Image]) -> float:
        inputs = [to_tensor([image], self._device).contiguous() for image in images]
        try:
            with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
                return float(self._network(*inputs))
        except (AssertionError, RuntimeError, ValueError) as error:
            height, width, _ = images[0].shape
            raise UserError(
                f"pyiqa's '{self.name}' cannot score an image of {width} x {height} pixels ({error}). "
                "Some metrics have a least size: 224 for LIQE, 96 for NIQE"
            ) from error
