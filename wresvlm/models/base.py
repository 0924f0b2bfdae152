"""What the training loop asks of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from wresvlm.data.datasets import ImageSet
from wresvlm.data.sampling import Stream
from wresvlm.data.scan import ImageInfo
from wresvlm.models.options import TrainOptions
from wresvlm.pretrained.footprint import Together
from wresvlm.utils.cache import Cache
from wresvlm.utils.errors import Problems

# Stream, then field. Images are N x 3 x H x W in 0..1 on the device; numbers stay on the CPU.
Batch = dict[str, dict[str, Tensor]]


@dataclass(frozen=True)
class Phase:
    """A round or stage. Each starts with new optimisers and runs the schedule from its start."""

    name: str  # its last weights are kept as net_g_<name>.pth
    steps: int
    lr_scale: float = 1.0


@dataclass(frozen=True)
class Run:
    """What the engine has set up by the time that it builds the method."""

    device: torch.device
    folder: Path
    cache: Cache
    sets: dict[str, dict[str, ImageSet]]  # role, then key; test scenes are already left out
    image_info: dict[Path, ImageInfo]
    net_g: nn.Module
    net_g_ema: nn.Module | None  # the engine updates it after each step
    resuming: bool = False


def is_under(key: str, paths: Iterable[str]) -> bool:
    return any(f"{key}:".startswith(f"{path}:") for path in paths)


class Method(ABC):
    """Building one is quick, writes nothing, and refuses whatever cannot work. Every rank makes every call.

    For an exact resume, a method keeps what changes in `state_dict`, and takes its randomness from the batch or
    from torch's generator, which the engine seeds anew for each step.
    """

    Options: ClassVar[type[TrainOptions]] = TrainOptions
    # Key paths whose edit cannot be obeyed in mid-run. The engine adds its own.
    fixed_options: ClassVar[tuple[str, ...]] = ()
    # Files in the run's folder that users edit. A new run under the same name starts with a copy of them.
    edited_files: ClassVar[tuple[str, ...]] = ()
    # Files or folders there that its state refers to. A branch gets a copy of both kinds.
    state_files: ClassVar[tuple[str, ...]] = ()
    memory_advice: ClassVar[str] = (
        "Lower batch_size_per_gpu and raise train:accumulation to match, leave train:cuda_graphs off"
    )

    def __init_subclass__(cls, **named: Any) -> None:
        """The promise of `first_alike` is not inherited from another method, since any override might break it."""
        super().__init_subclass__(**named)
        owner = next(each for each in cls.__mro__ if "first_alike" in vars(each))
        if owner is not cls and issubclass(owner, Method):
            cls.first_alike = Method.first_alike  # type: ignore[method-assign]

    def __init__(self, options: TrainOptions, run: Run) -> None:
        self.run = run
        self.net_g = run.net_g
        # Trained with the optimiser `train:optim_<key>`. The engine moves, synchronises and saves them.
        self.networks: dict[str, nn.Module] = {"g": run.net_g}
        self.streams: dict[str, Stream] = {}
        self.phases = [Phase("training", options.train.total_iter)]

    @classmethod
    def footprints(cls, options: Any, run: Run, problems: Problems) -> list[Together]:
        """The pretrained models of the whole run, grouped as they are held. What cannot be had goes to `problems`.

        It is called before the method is built, and if the data has faults `run` has no sets.
        """
        return []

    def check(self) -> None:  # noqa: B027
        """Slow checks, before the first step of a run and of each resume. The run's folder is not yet open."""

    def try_out(self, batch: Batch, restore: Callable[[Tensor], Tensor]) -> None:
        """Before any step, do what takes the most memory. `restore` is the network, and its gradients are dropped."""
        for fields in batch.values():
            if "lq" in fields:
                restore(fields["lq"]).mean().backward()

    def prepare(self) -> None:  # noqa: B027
        """Slow work that needs no trained network, done before any step so that a failure costs none."""

    def begin(self, phase: Phase) -> None:  # noqa: B027
        """Change the state for a new phase. It is repeated only from the same state, if the run was killed."""

    @contextmanager
    def during(self, phase: Phase) -> Iterator[None]:
        """Hold what the phase's steps need. Entered after `begin`, and again on a resume."""
        yield

    def batch_numbers(self, phase: Phase, step: int) -> dict[str, int]:
        """For a step of the phase (from 0): the streams that it needs, and which batch of each."""
        return dict.fromkeys(self.streams, step)

    def complete(self, batch: Batch, phase: Phase, step: int) -> Batch:
        """Add to the batch what only Python can find: files, ratings, cached values. No gradient is kept."""
        return batch

    def first_alike(self, phase: Phase, step: int) -> int | None:
        """The first step of the phase with the same `losses`, which is then called with that step's number.

        It promises that `losses` only computes on the device, with fixed shapes: it reads no value back, and changes
        nothing in Python. So it can be compiled whole, or recorded once as a CUDA graph. None promises nothing.
        """
        return None

    @abstractmethod
    def losses(self, batch: Batch, phase: Phase, step: int) -> dict[str, Tensor]:
        """Named scalars, under autocast. Those named `l_...` are weighted losses, and their sum is minimised for
        all the networks at once; the others are only logged. The same names and the same parameters must take part
        on every rank. A step without any changes no weight."""

    def end_step(self, iteration: int, taken: Tensor) -> None:  # noqa: B027
        """After the update. If `taken` is false some rank's loss was not finite, and the step must leave no trace.

        It is a tensor, so that only a method that asks has to wait for the device.
        """

    def report(self) -> dict[str, float]:
        """Scalars for the next log record."""
        return {}

    def least_disk(self) -> int:
        """The bytes that it will write besides checkpoints."""
        return 0

    def amounts(self, images: dict[str, int]) -> dict[str, float]:
        """For a rehearsal: how much of each `per` of its stages there would be, with so many images in each set."""
        return {}

    def compared_on_resume(self) -> dict[str, Any]:
        """Values beyond the options that a resume compares. `fixed_options` may name them."""
        return {}

    def obeys_edit(self, key: str, before: Any, state: dict[str, Any]) -> bool:
        """Whether a run can go on from `state` after this option, or value of `compared_on_resume`, has changed."""
        return not is_under(key, self.fixed_options)

    def state_dict(self) -> dict[str, Any]:
        """Equal on all ranks; tensors and plain values only."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """The inverse of `state_dict`."""

    def delete_unused_files(self, kept_states: Iterable[dict[str, Any]]) -> None:  # noqa: B027
        """On the main rank after a checkpoint: delete the files that none of these state dicts needs."""
