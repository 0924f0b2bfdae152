"""The images of a test, and each method's versions of them. Files are known by their content, not their names."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from wresvlm.core import ranks
from wresvlm.core.errors import UserError
from wresvlm.core.files import digest, file_digest, fingerprint
from wresvlm.data.datasets import ImageSet, Sample
from wresvlm.data.datasets.folders import PairedImageDataset, SingleImageDataset
from wresvlm.data.images import Image, read_image
from wresvlm.evaluation.benchmark import Benchmark, annotation_file
from wresvlm.evaluation.ledger import Ledger
from wresvlm.metrics.base import Case

INPUT = "input"


def content_of(path: Path | None) -> str | None:
    """None for a file that cannot be opened; whatever reads it next says why."""
    try:
        return file_digest(path) if path else None
    except OSError:
        return None


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    images: ImageSet
    sample: Sample
    source: str  # changes whenever the input does
    truth: str  # likewise, the ground truth or the annotations

    def read(self) -> Case:
        """The untouched input as the image to judge."""
        lq, gt = self.images.read(self.sample)
        return Case(lq, lq, gt, annotation_file(self.images, self.sample))


def list_items(benchmark: Benchmark) -> list[Item]:
    def stamp(images: ImageSet, sample: Sample) -> tuple[str, str]:
        # Any other kind of set, a synthetic one for instance, makes its inputs from its options too.
        stored = type(images) in (PairedImageDataset, SingleImageDataset)
        recipe = None if stored else digest(repr((images, sample.name)).encode())
        truth = content_of(sample.gt), content_of(annotation_file(images, sample))
        return fingerprint(content_of(sample.lq), recipe), fingerprint(truth)

    def stamp_all(mine: Sequence[tuple[ImageSet, Sample]]) -> list[tuple[str, str]]:
        with ThreadPoolExecutor(4) as pool:
            batches = (mine[start : start + 256] for start in range(0, len(mine), 256))
            return [each for batch in batches for each in pool.map(lambda pair: stamp(*pair), batch)]

    pairs = [(images, sample) for images in benchmark.sets.values() for sample in images.samples]
    return [Item(*pair, *stamps) for pair, stamps in zip(pairs, ranks.shared_map(stamp_all, pairs), strict=True)]


class Row:
    """One method in a table. `files` maps set and sample to an image below that set's folder; the input has none."""

    def __init__(self, name: str, ledger: Ledger, files: dict[str, tuple[Path, dict[str, str]]] | None = None) -> None:
        self.name, self.ledger, self._files = name, ledger, files

    def path(self, item: Item) -> Path | None:
        if self._files is None:
            return None
        folder, names = self._files[str(item.images.name)]
        return folder / names[item.sample.name]

    def read(self, item: Item, lq: Image) -> Image:
        if (path := self.path(item)) is None:
            return lq
        image = read_image(path)
        if image.shape != lq.shape:
            sizes = [f"{each.shape[1]}x{each.shape[0]}" for each in (image, lq)]
            raise UserError(f"{path} is {sizes[0]}, but its input is {sizes[1]}; results are never resized")
        return image


def input_row(cache_root: Path) -> Row:
    """Its scores are kept in the cache, since every network's test has the same."""
    return Row(INPUT, Ledger(cache_root / "scores" / INPUT))
