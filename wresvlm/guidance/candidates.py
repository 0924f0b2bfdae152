"""Where a view's first labels can come from: `guidance:candidates`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Annotated, Any

import torch

from wresvlm.archs.weights import load_network
from wresvlm.core.errors import UserError, listing
from wresvlm.core.hardware import Precision
from wresvlm.core.registry import Block, NetworkBlock, Registry
from wresvlm.core.schema import DataPath, UserPath
from wresvlm.data.images import Image, list_images, read_image
from wresvlm.guidance.classical import clahe, dark_channel_prior
from wresvlm.guidance.views import View
from wresvlm.inference.restorer import Restorer

CANDIDATES = Registry("candidate", __name__)
CandidateBlock = Annotated[Block, CANDIDATES.validator]

# From a view and its whole photo to the whole restored photo, or to None if the source has no result for it.
Restore = Callable[[View, Image], Image | None]


class Source(ABC):
    def check(self, views: Sequence[View]) -> None:  # noqa: B027
        """Refuse at start-up what would fail when the bank is seeded."""

    @abstractmethod
    def open(self, device: torch.device, precision: Precision) -> Restore: ...


@CANDIDATES.register
class Input(Source):
    """The untouched photo. Without this entry it labels only the views that have no other candidate."""

    def open(self, device: torch.device, precision: Precision) -> Restore:
        return lambda view, photo: photo


@CANDIDATES.register
class DarkChannelPrior(Source):
    def open(self, device: torch.device, precision: Precision) -> Restore:
        return lambda view, photo: dark_channel_prior(photo)


@CANDIDATES.register
class CLAHE(Source):
    def open(self, device: torch.device, precision: Precision) -> Restore:
        return lambda view, photo: clahe(photo)


@CANDIDATES.register
class Checkpoint(Source):
    """`network` is needed for checkpoints other than ours."""

    def __init__(self, path: UserPath, network: NetworkBlock | None = None) -> None:
        self.path, self.network = path, network

    def check(self, views: Sequence[View]) -> None:
        load_network(self.path, self.network)

    def open(self, device: torch.device, precision: Precision) -> Restore:
        restorer = Restorer(load_network(self.path, self.network).to(device), device, precision)
        return lambda view, photo: restorer(photo)


@CANDIDATES.register
class Folder(Source):
    """Another method's results at the photos' sizes: <path>/<set>/<photo> or <path>/<photo>, with any extension.

    It may cover only some photos, as a dehazer's results do.
    """

    def __init__(self, path: DataPath, suffix: str = "") -> None:
        self.path, self.suffix = path, suffix

    def check(self, views: Sequence[View]) -> None:
        files: dict[str, list[str]] = {}
        for name in list_images(self.path):
            files.setdefault(name.rpartition(".")[0].removesuffix(self.suffix), []).append(name)
        self._results: dict[Any, str] = {}
        owners: dict[str, Any] = {}
        ambiguous = set()
        for view in views:
            names = view.photo, str(PurePosixPath(view.photo).with_suffix(""))
            folders = f"{view.set_name}/", f"{view.path.parents[view.photo.count('/')].name}/", ""
            found = next((files[key] for folder in folders for name in names if (key := folder + name) in files), [])
            if len(found) > 1 or (found and owners.setdefault(found[0], view.path) != view.path):
                ambiguous.add(f"{view.set_name}/{view.photo}: {' or '.join(found)}")
            elif found:
                self._results[view.path] = found[0]
        if ambiguous:
            advice = "cannot be told apart; put each set's results in a subfolder with the set's name"
            raise UserError(f"the results in {self.path} for these photos {advice}:{listing(sorted(ambiguous))}")
        if not self._results:
            raise UserError(f"no image in {self.path} is named like an unlabelled photo, such as {views[0].photo}")

    def _read(self, view: View, photo: Image) -> Image | None:
        if view.path not in self._results:
            return None
        result = read_image(path := self.path / self._results[view.path])
        if result.shape != photo.shape:
            sizes = (f"{image.shape[1]}x{image.shape[0]}" for image in (result, photo))
            raise UserError(f"{path} is {next(sizes)}, but its photo {view.path} is {next(sizes)}")
        return result

    def open(self, device: torch.device, precision: Precision) -> Restore:
        return self._read
