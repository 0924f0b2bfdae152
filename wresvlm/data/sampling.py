"""Training data as endless streams. A draw is a function of the seed and its position, so a resume has no
loader state to restore, and workers or ranks cannot change what is drawn."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from wresvlm.core.registry import Block
from wresvlm.data.datasets import ImageSet
from wresvlm.utils.errors import UserError


def named_rng(*name: object) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr(name).encode()).digest()[:16]))


@dataclass(frozen=True)
class Batching:
    gt_size: int = 256
    batch_size_per_gpu: int = 8
    num_worker_per_gpu: int | Literal["auto"] = 0
    use_hflip: bool = True
    use_rot: bool = False  # rain falls down and sky is up

    @classmethod
    def stated_in(cls, blocks: dict[str, Block], default: "Batching | None" = None) -> "Batching":
        """What the sets of one role state between them."""
        settings = {}
        for field in fields(cls):
            stated = {key: value for key, each in blocks.items() if (value := each.get(field.name)) is not None}
            if len(set(stated.values())) > 1:
                keys = " and ".join(f"datasets:{key}:{field.name} = {value}" for key, value in stated.items())
                raise UserError(f"sets that share batches must agree, but {keys}; state it on one of them")
            settings[field.name] = next(iter(stated.values()), getattr(default or cls, field.name))
        return cls(**settings)


@lru_cache(maxsize=64)
def _shuffled(size: int, *name: object) -> NDArray[np.int64]:
    return named_rng(*name).permutation(size)


class Mixture:
    """Visits groups in proportion to their weights, and each group's items in shuffled epochs."""

    _CYCLE = 1000

    def __init__(self, sizes: Sequence[int], weights: Sequence[float], *name: object) -> None:
        self._sizes, self._name = sizes, name
        self._turns = [max(1, round(self._CYCLE * weight / sum(weights))) for weight in weights]
        spread = [
            ((turn + 0.5) / turns, group, turn) for group, turns in enumerate(self._turns) for turn in range(turns)
        ]
        self._cycle = [(group, turn) for _, group, turn in sorted(spread)]

    def __getitem__(self, position: int) -> tuple[int, int]:
        """The group, and the item in it."""
        cycles, slot = divmod(position, len(self._cycle))
        group, turn = self._cycle[slot]
        epoch, place = divmod(cycles * self._turns[group] + turn, self._sizes[group])
        return group, int(_shuffled(self._sizes[group], *self._name, group, epoch)[place])


class Stream(Protocol):
    batching: Batching

    def __getitem__(self, position: int) -> dict[str, Any]:
        """Images, which reach the method as float tensors, and numbers."""


class ChangingStream(ABC):
    """A stream whose items change during a phase. A position becomes a request in the training process, which knows
    of the change, and a worker reads it some steps before it is used."""

    batching: Batching

    @abstractmethod
    def request(self, position: int) -> Any: ...

    @abstractmethod
    def read(self, request: Any) -> dict[str, Any]: ...

    def __getitem__(self, position: int) -> dict[str, Any]:
        return self.read(self.request(position))


class CropStream:
    """Random crops from several sets, mixed by weight."""

    def __init__(self, role: str, sets: dict[str, ImageSet], seed: int, default: Batching | None = None) -> None:
        self.batching = Batching.stated_in({key: vars(each) for key, each in sets.items()}, default)
        self._sets, self._name = list(sets.values()), (seed, role)
        sizes, weights = [len(each.samples) for each in self._sets], [each.weight for each in self._sets]
        self._mixture = Mixture(sizes, weights, *self._name)

    def __getitem__(self, position: int) -> dict[str, Any]:
        group, item = self._mixture[position]
        source, rng = self._sets[group], named_rng(*self._name, position)
        images = source.draw(source.samples[item], self.batching.gt_size, rng)
        mirror, flip, transpose = rng.random(3) < 0.5
        for key, image in images.items():
            if self.batching.use_hflip and mirror:
                image = image[:, ::-1]
            if self.batching.use_rot and flip:
                image = image[::-1]
            if self.batching.use_rot and transpose:
                image = image.transpose(1, 0, 2)
            images[key] = image.copy()
        return images
