"""A cheap guess at which teacher outputs may beat their view's label, so that the VLM rates only those.

The teacher changes slowly, so a view's next output is close to its last rated one. The screen predicts the change
in score from the change in a few statistics, by ridge regression on the VLM's own ratings. It sends the outputs with
the highest expected gain, and a few at random, from which it estimates what it misses. It never admits a label.
"""

from collections import deque
from statistics import NormalDist
from typing import Annotated, Any, Literal, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from wresvlm.core.schema import Section
from wresvlm.data.images import Image

Reason = Literal["warm-up", "promising", "random"]
_STATISTICS, _THUMBNAIL = 10, 8
_FORGETTING = 0.998
_NORMAL = NormalDist()


class ScreenOptions(Section):
    share: Annotated[float, Field(gt=0, le=1)] = 0.16  # of the outputs, sent as the most promising
    random_share: Annotated[float, Field(gt=0, le=1)] = 0.02  # of the rest
    warmup: PositiveInt = 32  # ratings at the start of each round, when all is sent


def sketch(image: Image) -> NDArray[np.float32]:
    """A few statistics of haze, contrast, colour and fine detail, then a thumbnail."""
    rgb = image.astype(np.float32) / 255
    grey, (red, green, blue) = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.split(rgb)
    darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    fine, coarse = cv2.blur(grey, (3, 3)), cv2.blur(grey, (15, 15))
    statistics = [
        grey.mean(),
        grey.std(),
        cv2.erode(darkest, np.ones((15, 15), np.uint8)).mean(),
        (brightest - darkest).mean(),
        red.mean() - blue.mean(),
        green.mean() - grey.mean(),
        *(0.1 * np.log(np.abs(detail).mean() + 1e-3) for detail in (grey - fine, fine - coarse, np.diff(grey))),
        0.1 * np.log(np.square(grey - fine).mean() + 1e-6),
    ]
    thumbnail = cv2.resize(rgb, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
    return np.concatenate([statistics, thumbnail.ravel()], dtype=np.float32)


class Anchor(NamedTuple):
    """A rated image of a view."""

    sketch: NDArray[np.float32]
    score: float


def _distance(change: NDArray[np.float32]) -> float:
    return float(np.sqrt(np.abs(change[:_STATISTICS]).mean() + np.abs(change[_STATISTICS:]).mean()))


class Screen:
    """For one round, since it learns one rater's scale. Equal on all ranks, as long as all `observe` the same."""

    def __init__(self, options: ScreenOptions) -> None:
        self.options = options
        self.anchors: dict[str, Anchor] = {}
        self._gram = np.zeros((_STATISTICS, _STATISTICS + 1))  # X'X beside X'y
        self._errors = np.zeros(2)  # summed absolute error, summed distance
        self._recent_gains: deque[float] = deque(maxlen=512)
        self._ratings = 0

    def _predict(self, change: NDArray[np.float32]) -> float:
        weights = np.linalg.solve(self._gram[:, :-1] + 1e-2 * np.eye(_STATISTICS), self._gram[:, -1])
        return float(weights @ change[:_STATISTICS])

    def expected_gain(self, candidate: NDArray[np.float32], anchor: Anchor, to_beat: float) -> float:
        """The mean of max(0, score - to_beat), with an error that grows with the distance from the anchor."""
        change = candidate - anchor.sketch
        margin = anchor.score + self._predict(change) - to_beat
        spread = 1.25 * _distance(change) * float(self._errors[0] / (self._errors[1] + 1e-12))
        if spread == 0:
            return max(margin, 0)
        return margin * _NORMAL.cdf(margin / spread) + spread * _NORMAL.pdf(margin / spread)

    def reason_to_rate(self, gain: float, chance: float) -> Reason | None:
        """`chance` is uniform in 0..1."""
        if self._ratings < self.options.warmup:
            return "warm-up"
        if gain > np.quantile(self._recent_gains, 1 - self.options.share):
            return "promising"
        return "random" if chance < self.options.random_share else None

    def observe_gain(self, gain: float) -> None:
        self._recent_gains.append(gain)

    def observe_rating(self, key: str, rated: Anchor, anchor: Anchor) -> None:
        change, rise = rated.sketch - anchor.sketch, rated.score - anchor.score
        self._errors = _FORGETTING * self._errors + [abs(rise - self._predict(change)), _distance(change)]
        statistics = change[:_STATISTICS].astype(np.float64)
        self._gram = _FORGETTING * self._gram + np.outer(statistics, [*statistics, rise])
        self._ratings += 1
        self.anchors[key] = rated

    def state_dict(self) -> dict[str, Any]:
        return {
            "scores": {key: anchor.score for key, anchor in self.anchors.items()},
            "sketches": torch.from_numpy(np.array([anchor.sketch for anchor in self.anchors.values()], np.float32)),
            "gram": self._gram.tolist(),
            "errors": self._errors.tolist(),
            "recent_gains": list(self._recent_gains),
            "ratings": self._ratings,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pairs = zip(state["scores"].items(), state["sketches"].numpy(), strict=True)
        self.anchors = {key: Anchor(each, score) for (key, score), each in pairs}
        self._gram, self._errors, self._ratings = np.array(state["gram"]), np.array(state["errors"]), state["ratings"]
        self._recent_gains.clear()
        self._recent_gains.extend(state["recent_gains"])
