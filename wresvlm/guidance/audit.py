"""Checking a rater before trusting it: how often does it put pairs of known order in order?"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import median
from typing import NamedTuple

from wresvlm.core.errors import UserError
from wresvlm.guidance.damage import DAMAGE_VERSION, WEATHERS, damaged, shuffled
from wresvlm.guidance.raters.base import Rater, RaterContext
from wresvlm.guidance.views import View

KINDS = (*WEATHERS, "noise", "blur", "darkness", "colour cast", "blank")


class Tally(NamedTuple):
    in_order: int
    pairs: int

    @property
    def share(self) -> float:
        return self.in_order / self.pairs


@dataclass(frozen=True)
class Audit:
    rater: str
    by_kind: dict[str, Tally]
    seconds_per_image: float

    @property
    def weather(self) -> Tally:
        tallies = [self.by_kind[kind] for kind in WEATHERS]
        return Tally(sum(each.in_order for each in tallies), sum(each.pairs for each in tallies))

    @property
    def weather_share(self) -> float:
        return self.weather.share

    def table(self) -> str:
        rows = {**self.by_kind, "all weather": self.weather}
        lines = [f"  {kind:<12}{row.in_order:>5} of {row.pairs:<5}{row.share:>5.0%}" for kind, row in rows.items()]
        return "\n".join([f"Pairs in order for {self.rater} ({self.seconds_per_image:.2f} s an image):", *lines])

    def require(self, minimum: float = 0.75) -> None:
        if self.weather_share < minimum:
            raise UserError(
                f"the rater {self.rater} puts {self.weather.in_order} of {self.weather.pairs} weather pairs in order "
                f"({self.weather_share:.0%}); {minimum:.0%} are needed, and chance is 50%. Choose another model or "
                f"question, or FittedRater; `wresvlm audit` compares them.\n{self.table()}"
            )


def audit(rater: Rater, views: Sequence[View], context: RaterContext, pairs_per_kind: int = 12) -> Audit:
    """Score views against damaged copies of themselves. Every rank calls it, with `rater` prepared but not loaded."""
    if not rater.rates_any_image:
        raise UserError(f"{rater.name} only knows fixed candidates, so it cannot be audited or rate online")
    if not views or pairs_per_kind < 1:
        raise UserError("an audit needs at least one photo and one pair of each kind")
    chosen = list(enumerate(islice(cycle(reversed(shuffled(views, context.seed))), pairs_per_kind)))

    def rate(rater: Rater, chunk: Sequence[tuple[int, View]]) -> list[tuple[list[bool], float]]:
        ((number, view),) = chunk
        images = [view.read(), *(damaged(view, kind, "audit", context.seed, number) for kind in KINDS)]
        start = time.perf_counter()
        original, *worse = rater.score(images)
        return [([bool(original > score) for score in worse], (time.perf_counter() - start) / len(images))]

    results = context.cache.map(
        "auditing the rater",
        [rater.identity, context.seed, KINDS, DAMAGE_VERSION],
        chosen,
        identify=lambda item: [item[0], item[1].content],
        load=rater.loaded,
        compute=rate,
        chunk_size=1,
    )
    by_kind = {
        kind: Tally(sum(in_order[index] for in_order, _ in results), len(results)) for index, kind in enumerate(KINDS)
    }
    return Audit(rater.name, by_kind, median(seconds for _, seconds in results))
