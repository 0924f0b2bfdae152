"""The real photos of a training step: views, with their pseudo-labels if those can be read ahead."""

from collections.abc import Iterable, Sequence
from typing import Any

from wresvlm.data.datasets import ImageSet
from wresvlm.data.sampling import Batching, ChangingStream, Mixture
from wresvlm.guidance.pseudo_labels.bank import Bank, label_id
from wresvlm.guidance.views import View
from wresvlm.utils.errors import UserError


class ViewStream(ChangingStream):
    """Views for training, with their sets mixed by weight. `view` is the position in `views`."""

    def __init__(self, views: Sequence[View], sets: Iterable[ImageSet], batching: Batching, seed: int) -> None:
        self.batching, self._views, self._seed = batching, views, seed
        self._weights = {each.name: each.weight for each in sets}
        self.draw_from(views)

    def draw_from(self, views: Iterable[View], bank: Bank | None = None) -> None:
        """Only these, of which each set must have one."""
        self._bank = bank
        keys = {view.key for view in views}
        self._groups = [
            [number for number, view in enumerate(self._views) if view.set_name == name and view.key in keys]
            for name in self._weights
        ]
        sizes = [len(group) for group in self._groups]
        self._mixture = Mixture(sizes, list(self._weights.values()), self._seed, "views")

    def request(self, position: int) -> tuple[int, str | None]:
        group, item = self._mixture[position]
        number = self._groups[group][item]
        return number, self._bank.labels[self._views[number].key].digest if self._bank else None

    def read(self, request: tuple[int, str | None]) -> dict[str, Any]:
        number, digest = request
        item: dict[str, Any] = {"lq": self._views[number].read(), "view": number}
        if self._bank is None or digest is None:
            return item
        try:
            return item | {"label": self._bank.read(digest), "label_id": label_id(digest)}
        except UserError:  # it may have been replaced and deleted since; the step looks for the current one
            return item | {"label": item["lq"], "label_id": -1}
