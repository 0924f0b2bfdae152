"""Data sets and metrics, checked against each other before any work."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import torch

from wresvlm.core.basicsr_bridge import BorrowedMetric
from wresvlm.core.cache import Cache
from wresvlm.core.errors import UserError, listing
from wresvlm.core.registry import METRICS, Block
from wresvlm.data.datasets import ImageSet, Sample, build_sets
from wresvlm.data.layout import find_folder
from wresvlm.evaluation.options import TestOptions
from wresvlm.metrics.base import Metric, MetricContext
from wresvlm.metrics.borrowed import adopt


def build_metrics(blocks: dict[str, Block], context: MetricContext) -> dict[str, Metric]:
    """All that cannot be had are reported at once."""
    metrics, problems = {}, []
    for label, block in blocks.items():
        try:
            built = METRICS.build({key: value for key, value in block.items() if key != "better"}, context)
        except UserError as error:
            problems.append(f"val:metrics:{label}: {error}")
            continue
        metrics[label] = adopt(built) if isinstance(built, BorrowedMetric) else built
        metrics[label].better = block.get("better", metrics[label].better)
    if problems:
        raise UserError("\n".join(problems))
    return metrics


def annotation_file(images: ImageSet, sample: Sample) -> Path | None:
    folder = getattr(images, "annotations", None)
    return None if folder is None else (find_folder(folder) / sample.name).with_suffix(".xml")


class Benchmark:
    def __init__(self, sets: Iterable[ImageSet], metrics: dict[str, Block], context: MetricContext) -> None:
        sets = list(sets)
        if repeated := [name for name, uses in Counter(str(each.name).casefold() for each in sets).items() if uses > 1]:
            raise UserError(f"datasets: two sets are named '{repeated[0]}'; give each a name of its own")
        self.sets = {str(each.name): each for each in sets}
        self.metrics = build_metrics(metrics, context)
        for name, images in self.sets.items():
            if any(metric.needs == "annotations" for metric in self.metrics_for(images).values()):
                files = [annotation_file(images, sample) for sample in images.samples]
                if missing := [file for file in files if file and not file.is_file()]:
                    raise UserError(f"{name}: {len(missing)} images have no annotation file:{listing(missing)}")

    def metrics_for(self, images: ImageSet) -> dict[str, Metric]:
        has = {None: True, "gt": images.paired, "annotations": getattr(images, "annotations", None) is not None}
        return {label: metric for label, metric in self.metrics.items() if has[metric.needs]}

    def sets_for(self, label: str) -> dict[str, ImageSet]:
        return {name: images for name, images in self.sets.items() if label in self.metrics_for(images)}


def open_benchmark(options: TestOptions, device: torch.device) -> Benchmark:
    context = MetricContext(device, Cache(options.cache_root), options.precision)
    return Benchmark(build_sets(options.datasets).values(), options.val.metrics, context)
