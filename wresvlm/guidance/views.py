"""Views: fixed crops of unlabelled photos. A label, its score and its descriptions all mean a view's pixels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from wresvlm.core.registry import Block
from wresvlm.core.schema import refuse
from wresvlm.data.crops import crop, random_corner
from wresvlm.data.datasets import ImageSet
from wresvlm.data.images import Image, read_image
from wresvlm.data.sampling import named_rng
from wresvlm.data.scan import ImageInfo


@dataclass(frozen=True, slots=True)
class View:
    set_name: str
    photo: str  # relative to the set's folder
    number: int
    weather: str | None
    path: Path
    photo_size: tuple[int, int]
    photo_digest: str
    top: int
    left: int
    size: int
    reduction: int = 1  # its box is this many times `size`, and is scaled down

    @property
    def key(self) -> str:
        return f"{self.set_name}/{self.photo}#{self.number}"

    @property
    def content(self) -> str:
        """Changes exactly when the pixels do."""
        return f"{self.photo_digest}:{self.top},{self.left},{self.size}" + (
            f"/{self.reduction}" if self.reduction > 1 else ""
        )

    def cut(self, whole: Image) -> Image:
        box = crop(whole, self.top, self.left, self.size * self.reduction)
        return box if self.reduction == 1 else cv2.resize(box, (self.size, self.size), interpolation=cv2.INTER_AREA)

    def read(self) -> Image:
        return self.cut(read_image(self.path))


def refuse_moving_crops(key: str, block: Block) -> None:
    """From a validator of the whole option file, for a set of which views are made."""
    if block.get("use_rot"):
        refuse((("datasets", key, "use_rot"), "views are mirrored but never rotated"))
    if block["type"] == "SyntheticWeatherDataset":
        refuse((("datasets", key, "type"), "views are fixed crops of files; use SingleImageDataset"))
    if block.get("zoom_out"):
        refuse((("datasets", key, "zoom_out"), "views are crops at the photo's own scale"))


def _covering_corners(height: int, width: int, size: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    """The fewest boxes that cover the photo. Shuffled, since its first view stands for it and should not be all sky."""
    starts = (np.linspace(0, max(side - size, 0), -(-side // size)).round().astype(int) for side in (height, width))
    corners = list(product(*(each.tolist() for each in starts)))
    return [corners[position] for position in rng.permutation(len(corners))]


def make_views(
    sets: Iterable[ImageSet],
    image_info: Mapping[Path, ImageInfo],
    size: int,
    per_photo: int | Literal["all"],
    seed: int,
    short_side: float | None = None,
    with_left_out: bool = False,
) -> list[View]:
    """A box depends on the seed and the photo's name alone, so adding photos moves no other view.

    A photo that is several times `short_side` is seen at about that scale.
    """
    views = []
    for each in sets:
        left_out = [entry.sample for entry in each.left_out if with_left_out and entry.sample.lq in image_info]
        for name, path, _ in sorted(each.samples + left_out) if left_out else each.samples:
            photo = image_info[path]
            reduction = max(1, min(round(min(photo.size) / short_side), min(photo.size) // size)) if short_side else 1
            box, draw = size * reduction, (seed, each.name, name)
            if per_photo == "all":
                corners = _covering_corners(*photo.size, box, named_rng(*draw))
            else:
                corners = [random_corner(*photo.size, box, named_rng(*draw, number)) for number in range(per_photo)]
            views += [
                View(
                    str(each.name), name, number, each.weather, path, photo.size, photo.digest, *corner, size, reduction
                )
                for number, corner in enumerate(corners)
            ]
    return views


def one_view_per_photo(views: Sequence[View], seed: int) -> list[View]:
    """One view of each photo, in a seeded order. Fitting takes them from the front and the audit from the back."""
    firsts = {view.photo_digest: view for view in reversed(views)}
    return sorted(firsts.values(), key=lambda view: named_rng(seed, view.photo_digest).random())
