"""Any metric of pyiqa: NIMA, MUSIQ, CLIP-IQA, LIQE, Q-Align, LPIPS and the rest."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import torch

from wresvlm.core.errors import UserError
from wresvlm.core.hardware import release_memory
from wresvlm.core.registry import METRICS
from wresvlm.metrics.base import Case, Metric, MetricContext
from wresvlm.pretrained.iqa import IqaMetric

_LEAST_SIDE_OF_ANY = 224  # LIQE's; no metric needs more


class PyiqaMetric(Metric):
    has_model = True

    def __init__(self, device: torch.device, name: str, options: dict[str, Any]) -> None:
        self._device, self._metric = device, IqaMetric(name, **options)
        self.better = "lower" if self._metric.lower_better else "higher"
        self.needs = "gt" if self._metric.needs_reference else None
        self.protocol = f"{name} of pyiqa {version('pyiqa')}" + (f", with {options}" if options else "")
        with self.loaded():  # pyiqa cannot say whether it can get the weights except by loading them
            pass

    @contextmanager
    def loaded(self) -> Iterator[None]:
        self._metric.load(self._device)
        try:
            yield
        finally:
            self._metric.unload()
            release_memory()

    def measure(self, case: Case) -> float | None:
        try:
            [score] = self._metric.score([case.image], [case.gt] if self.needs and case.gt is not None else None)
        except UserError:
            if min(case.image.shape[:2]) < _LEAST_SIDE_OF_ANY:
                return None
            raise
        return None if math.isnan(score) else score


@METRICS.register
def calculate_pyiqa(context: MetricContext, /, metric: str, options: dict[str, Any] | None = None) -> Metric:
    """`options` go to `pyiqa.create_metric`."""
    return PyiqaMetric(context.device, metric, options or {})
