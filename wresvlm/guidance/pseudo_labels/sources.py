"""Where a step's pseudo-labels come from: the teacher alone, the paper's rating in each step, or renewals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from torch import Tensor

from wresvlm.data.images import to_images, to_tensor
from wresvlm.guidance.pseudo_labels.bank import Bank, label_id
from wresvlm.guidance.pseudo_labels.labeller import PseudoLabeller
from wresvlm.guidance.pseudo_labels.online_update import Offer, OnlineUpdate, accept
from wresvlm.guidance.pseudo_labels.renewal import BatchTeacher, renew, whose_turn

Network = Callable[[Tensor], Tensor]


class PseudoLabels(NamedTuple):
    images: Tensor
    digests: Sequence[str | None]  # of those that are in the bank


class Moment(NamedTuple):
    iteration: int
    step: int  # steps taken in the round
    ends_round: bool
    recorded: bool


class LabelSource:
    """A plain mean teacher's: with no experts there is no bank."""

    read_ahead: Bank | None = None  # the bank, if the loader is to bring each view's label from it

    def labels(self, keys: Sequence[str], views: dict[str, Tensor], teacher: Network) -> PseudoLabels:
        return PseudoLabels(teacher(views["lq"]).float().clamp(0, 1), [None] * len(keys))

    def end_step(self, now: Moment, taken: Tensor) -> None:
        pass

    def report(self) -> dict[str, float]:
        return {}


class _FromBank(LabelSource, ABC):
    def __init__(self, labeller: PseudoLabeller, number: int) -> None:
        self.labeller, self.bank, self.options, self.number = labeller, labeller.bank, labeller.options, number
        self.rater_name = labeller.online_rater(number)
        self.rater = labeller.experts[self.rater_name]

    @abstractmethod
    def offers(self, now: Moment, taken: Tensor) -> list[Offer]:
        """What the teacher has for the bank after this step."""

    def end_step(self, now: Moment, taken: Tensor) -> None:
        self.labeller.counts.update(accept(self.bank, self.offers(now, taken), self.rater_name, now.iteration))
        if now.ends_round or now.recorded:
            self.bank.mark(now.iteration, f"round {self.number}")

    def report(self) -> dict[str, float]:
        """Counts are for the round so far."""
        counts = {f"teacher_{name}": self.labeller.counts[name] for name in ("outputs", "lost_scene", "rated", "wins")}
        return {"bank_score": self.bank.mean_score(), **counts}


class RatedInStep(_FromBank):
    def __init__(self, labeller: PseudoLabeller, number: int) -> None:
        super().__init__(labeller, number)
        self.update = OnlineUpdate(self.bank, self.rater, self.options.guard)

    def labels(self, keys: Sequence[str], views: dict[str, Tensor], teacher: Network) -> PseudoLabels:
        inputs = views["lq"]
        digests, images = zip(*self.update.labels(keys, to_images(inputs), to_images(teacher(inputs))), strict=True)
        return PseudoLabels(to_tensor(images, inputs.device), digests)

    def offers(self, now: Moment, taken: Tensor) -> list[Offer]:
        return self.update.offers(bool(taken))


class Renewed(_FromBank):
    """A step only takes the labels that came with its batch."""

    def __init__(self, labeller: PseudoLabeller, number: int, teacher: BatchTeacher, views_per_step: int) -> None:
        super().__init__(labeller, number)
        self.teacher, self.views, self.read_ahead = teacher, labeller.views_in_use(), self.bank
        self.count = self.options.renewal.count(len(self.views), self.options.rate_every * views_per_step)

    def labels(self, keys: Sequence[str], views: dict[str, Tensor], teacher: Network) -> PseudoLabels:
        digests = [self.bank.labels[key].digest for key in keys]
        images = views["label"]
        for place, (name, found) in enumerate(zip(digests, views["label_id"].tolist(), strict=True)):
            if found != label_id(name):  # renewed since the loader asked for it
                images[place : place + 1] = to_tensor([self.bank.read(name)], images.device)
        return PseudoLabels(images, digests)

    def offers(self, now: Moment, taken: Tensor) -> list[Offer]:
        turns, rest = divmod(now.step, self.options.rate_every)
        if rest or now.ends_round:  # the experts see every view before the next round
            return []
        views = whose_turn(self.views, self.count, turns - 1, self.labeller.context.seed, self.number)
        with self.rater.loaded() if self.options.unload_rater else nullcontext():
            return renew(self.bank, views, self.teacher, self.options.renewal, self.rater, self.options.guard)


@contextmanager
def label_source(
    labeller: PseudoLabeller | None, number: int, teacher: BatchTeacher, views_per_step: int
) -> Iterator[LabelSource]:
    """For one round, with its rater in memory."""
    if labeller is None:
        yield LabelSource()
        return
    in_step = labeller.options.rate_every == 1
    source = RatedInStep(labeller, number) if in_step else Renewed(labeller, number, teacher, views_per_step)
    with nullcontext() if labeller.options.unload_rater else source.rater.loaded():
        yield source
