"""Section 3.3: before each round, the experts choose every view's label among the stored one and new entries."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from wresvlm.data.images import Image, read_image
from wresvlm.guidance.context import GuidanceContext
from wresvlm.guidance.pseudo_labels.bank import Bank, Label
from wresvlm.guidance.pseudo_labels.scene_check import keeps_scene
from wresvlm.guidance.raters import Rater
from wresvlm.guidance.raters.ensemble import combine
from wresvlm.guidance.views import View
from wresvlm.inference.pipeline import pipeline
from wresvlm.utils import distributed
from wresvlm.utils.console import log, progress
from wresvlm.utils.errors import UserError
from wresvlm.utils.stages import stage


class Entry(NamedTuple):
    """A candidate whose image is in the bank's folder."""

    view: View
    origin: str
    digest: str
    keeps_scene: bool = True
    guarded: bool = True  # then it must keep the scene to be rated
    current: Label | None = None  # set if it is the view's label now


class Cuts(NamedTuple):
    """Some views' pixels, and the photo of the last."""

    views: Sequence[View]
    images: list[Image]
    photo: Image


def _by_photo(views: Sequence[View]) -> list[Sequence[View]]:
    return [list(group) for _, group in groupby(views, lambda view: view.path)]


def _read(views: Sequence[View]) -> Cuts:
    images = []
    for group in _by_photo(views):
        photo = read_image(group[0].path)
        images += [view.cut(photo).copy() for view in group]
    return Cuts(views, images, photo)


def enter(
    bank: Bank,
    views: Sequence[View],
    origin: str,
    make: Callable[[Cuts], Sequence[Image] | None],
    guarded: bool = True,
    batch_size: int | None = None,
) -> list[Entry]:
    """Store what `make` gives for the views of one photo at a time, or of a batch. The ranks share them."""
    jobs = [views[at : at + batch_size] for at in range(0, len(views), batch_size)] if batch_size else _by_photo(views)

    def store(_: object, both: tuple[list[Image], Sequence[Image] | None]) -> list[tuple[str, bool]]:
        originals, images = both
        return [(bank.store(image), keeps_scene(originals[at], image)) for at, image in enumerate(images or ())]

    def work(mine: Sequence[Sequence[View]]) -> list[list[tuple[str, bool]]]:
        done = []
        outcomes = pipeline(mine, _read, lambda _, cuts: (cuts.images, make(cuts)), store, lambda _: 0)
        for outcome in progress(outcomes, label, len(mine)):
            if isinstance(outcome, UserError):
                raise outcome
            done.append(outcome)
        return done

    with stage(label := f"candidates: {origin}", per="views"):
        made = distributed.map_sharded(work, jobs)
    entries = [
        Entry(view, origin, *result, guarded)
        for job, results in zip(jobs, made, strict=True)
        for view, result in zip(job, results, strict=False)
    ]
    if guarded and (lost := sum(not entry.keeps_scene for entry in entries)):
        log.info(f"{origin}: {lost} of {len(entries)} candidates lost the scene and are not admitted")
    return entries


def _scores(
    name: str, expert: Rater, knows_bank: bool, entries: Sequence[Entry], bank: Bank, context: GuidanceContext
) -> list[float]:
    def rate(rater: Rater, chunk: Sequence[Entry]) -> list[float | None]:
        images = [bank.read(entry.digest) for entry in chunk]
        scores = rater.score_candidates(images, [entry.view for entry in chunk], [entry.origin for entry in chunk])
        return [score if np.isfinite(score) else None for score in scores]

    known = {entry: entry.current.score for entry in entries if entry.current and knows_bank}
    unknown = [entry for entry in entries if entry not in known]
    rated = context.cache.map(
        f"rating by {name}",
        expert.identity,
        unknown,
        identify=lambda entry: (entry.view.key, entry.origin, entry.digest),
        load=expert.loaded,
        compute=rate,
        chunk_size=8,
    )
    scores = known | dict(zip(unknown, rated, strict=True))
    return [np.nan if scores[entry] is None else scores[entry] for entry in entries]


def select_labels(
    bank: Bank,
    views: Sequence[View],
    entries: Sequence[Entry],
    experts: dict[str, Rater],
    online: str,
    scored_by: Container[str],
    iteration: int,
    context: GuidanceContext,
) -> None:
    """Give each view the best of its label and its entries, stored with the score of the coming round's rater.

    One expert is in memory at a time. Those in `scored_by` gave the stored scores. On a tie the label stays.
    """
    current = [
        Entry(view, label.origin, label.digest, current=label) for view in views if (label := bank.labels.get(view.key))
    ]
    field = current + [entry for entry in entries if entry.keeps_scene or not entry.guarded]
    served = {entry.view.key for entry in field if entry.keeps_scene}
    if bare := [view for view in views if view.key not in served]:
        field += enter(bank, bare, "input", lambda cuts: cuts.images)

    contested = len(field) > len(views)
    voters = {
        name: expert
        for name, expert in experts.items()
        if name == online or (contested and (expert.rates_any_image or not current))
    }
    with stage("the panel's ratings", per="views"):
        table = {
            name: _scores(name, expert, name in scored_by, field, bank, context) for name, expert in voters.items()
        }
    if not np.isfinite(table[online]).all():
        raise UserError(f"guidance:experts:{online} gave a score that is not finite; try precision: fp32")
    verdicts = combine(list(table.values()))

    best: dict[str, int] = {}
    for position, entry in enumerate(field):
        if verdicts[position] > verdicts[best.setdefault(entry.view.key, position)]:
            best[entry.view.key] = position
    for key, position in best.items():
        entry = field[position]
        since = entry.current.iteration if entry.current else iteration
        bank.assign(key, Label(entry.digest, table[online][position], online, entry.origin, since))
    origins = Counter(label.origin for label in bank.labels.values()).most_common()
    log.info(f"the panel ({', '.join(voters)}) chose labels from: {', '.join(f'{o} {n}' for o, n in origins)}")
