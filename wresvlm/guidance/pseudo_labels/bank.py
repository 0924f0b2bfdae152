"""The pseudo-label bank: for each view, the best restoration so far.

A label is a PNG named after its pixels and never changed. Which label a view has is part of the training state,
equal on all ranks. So a checkpoint's bank stays whole whatever is written later, and ranks on a network file
system need no locks: each reads only files that another has finished writing and told it about.
"""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from wresvlm.data.images import Image, encode_image, read_image
from wresvlm.utils import distributed
from wresvlm.utils.console import progress
from wresvlm.utils.errors import UserError
from wresvlm.utils.files import check_format, digest, write_bytes

BANK_VERSION = 1
_WATCHED_VIEWS = 12
_LABELS_PER_WATCHED_VIEW = 6
_CURVE_POINTS = 2000


class Label(NamedTuple):
    digest: str
    score: float
    rater: str
    origin: str  # the candidate's name, or "teacher"
    iteration: int


def label_id(name: str) -> int:
    """A digest as a number, which a batch can carry."""
    return int(name[:15], 16)


class Bank:
    def __init__(self, folder: Path, keys: Sequence[str]) -> None:
        self.folder = folder
        self.labels: dict[str, Label] = {}
        # Successive labels of a few views, and the mean score over time, for the bank's page.
        self.history: dict[str, list[Label]] = {key: [] for key in keys[:: -(-len(keys) // _WATCHED_VIEWS)]}
        self.curve: list[tuple[int, str, float]] = []

    def path(self, name: str) -> Path:
        return self.folder / "labels" / name[:2] / f"{name}.png"

    def store(self, image: Image) -> str:
        """Always writes: on a network file system, a file that seems to exist may have been pruned."""
        name = digest(image.tobytes())
        write_bytes(self.path(name), encode_image(image))
        return name

    def read(self, name: str) -> Image:
        try:
            return read_image(self.path(name))
        except UserError as error:
            raise UserError(f"the pseudo-label {error}; resume with --auto_resume, which makes it again") from error

    def damaged(self, names: Iterable[str]) -> set[str]:
        """Those whose file is gone, or no longer holds the pixels that it is named after. Every rank calls it."""

        def is_whole(name: str) -> bool:
            try:
                return digest(self.read(name).tobytes()) == name
            except UserError:
                return False

        names = sorted(names)
        whole = distributed.map_sharded(
            lambda mine: [is_whole(name) for name in progress(mine, "checking the bank")], names
        )
        return {name for name, is_kept in zip(names, whole, strict=True) if not is_kept}

    def keep_only(self, keys: Container[str], lost: Container[str]) -> None:
        self.labels = {key: label for key, label in self.labels.items() if key in keys and label.digest not in lost}
        self.history = {key: [each for each in past if each.digest not in lost] for key, past in self.history.items()}

    def assign(self, key: str, label: Label) -> None:
        """The panel's choice between rounds, which one rater's score does not bind."""
        self.labels[key] = label
        past = self.history.get(key)
        if past is not None and not (past and past[-1].digest == label.digest):
            past.append(label)
            if len(past) > _LABELS_PER_WATCHED_VIEW:
                del past[1]

    def offer(self, key: str, label: Label) -> bool:
        """Within a round a view's score only rises."""
        better = key not in self.labels or label.score > self.labels[key].score
        if better:
            self.assign(key, label)
        return better

    def mean_score(self) -> float:
        return fmean(label.score for label in self.labels.values())

    def mark(self, iteration: int, round_name: str) -> None:
        """Add a point to the curve."""
        if len(self.curve) >= _CURVE_POINTS:
            self.curve = self.curve[::2]
        self.curve.append((iteration, round_name, self.mean_score()))

    def state_dict(self) -> dict[str, Any]:
        return {
            "format_version": BANK_VERSION,
            "labels": {key: tuple(label) for key, label in self.labels.items()},
            "history": {key: [tuple(label) for label in past] for key, past in self.history.items()},
            "curve": list(self.curve),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        check_format(state["format_version"], BANK_VERSION, self.folder)
        self.labels = {key: Label(*label) for key, label in state["labels"].items()}
        self.history = {key: [Label(*label) for label in past] for key, past in state["history"].items()}
        self.curve = list(state["curve"])

    @staticmethod
    def files_of(state: dict[str, Any]) -> set[str]:
        watched = (label for past in state["history"].values() for label in past)
        return {label[0] for label in (*state["labels"].values(), *watched)}

    def prune(self, needed: Iterable[str]) -> None:
        """No other rank may be storing labels meanwhile."""
        keep = set(needed)
        for path in (self.folder / "labels").glob("*/*.png"):
            if path.stem not in keep:
                path.unlink()
