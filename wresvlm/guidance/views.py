"""Views: fixed crops of unlabelled photos. A label, its score and its descriptions all mean a view's pixels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wresvlm.data.crops import crop, random_corner
from wresvlm.data.datasets import ImageSet
from wresvlm.data.images import Image, read_image
from wresvlm.data.sampling import Batching, Mixture, named_rng
from wresvlm.data.survey import Facts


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

    @property
    def key(self) -> str:
        return f"{self.set_name}/{self.photo}#{self.number}"

    @property
    def content(self) -> str:
        """Changes exactly when the pixels do."""
        return f"{self.photo_digest}:{self.top},{self.left},{self.size}"

    def cut(self, whole: Image) -> Image:
        return crop(whole, self.top, self.left, self.size)

    def read(self) -> Image:
        return self.cut(read_image(self.path))


def make_views(
    sets: Iterable[ImageSet], facts: Mapping[Path, Facts], size: int, per_photo: int, seed: int
) -> list[View]:
    """A box depends on the seed and the photo's name alone, so adding photos moves no other view."""
    views = []
    for each in sets:
        for name, path, _ in each.samples:
            photo = facts[path]
            for number in range(per_photo):
                corner = random_corner(*photo.size, size, named_rng(seed, each.name, name, number))
                views.append(
                    View(str(each.name), name, number, each.weather, path, photo.size, photo.digest, *corner, size)
                )
    return views


class ViewStream:
    """Views for training, with their sets mixed by weight. `view` is the position in `views`."""

    def __init__(self, views: Sequence[View], sets: Iterable[ImageSet], batching: Batching, seed: int) -> None:
        self.batching, self._views = batching, views
        weights = {each.name: each.weight for each in sets}
        self._groups = [[number for number, view in enumerate(views) if view.set_name == name] for name in weights]
        self._mixture = Mixture([len(group) for group in self._groups], list(weights.values()), seed, "views")

    def __getitem__(self, position: int) -> dict[str, Any]:
        group, item = self._mixture[position]
        number = self._groups[group][item]
        return {"lq": self._views[number].read(), "view": number}
