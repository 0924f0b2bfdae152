"""A rater fitted to the user's own photos: one direction among the image-text model's embeddings."""

from collections.abc import Sequence
from functools import partial

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from wresvlm.core import ranks
from wresvlm.core.errors import UserError
from wresvlm.core.files import fingerprint
from wresvlm.core.registry import RATERS
from wresvlm.data.images import Image
from wresvlm.guidance.damage import DAMAGES, WEATHERS, damaged, shuffled
from wresvlm.guidance.embeddings import Picture, embed, encoder_identity, picture_of
from wresvlm.guidance.raters.base import Rater, RaterContext
from wresvlm.guidance.views import View
from wresvlm.pretrained.image_text import SMALL_MODEL, ImageTextOptions

_FAULTS = [kind for kind in DAMAGES if kind not in WEATHERS]
_RIDGE = 1e-3


def fit_direction(differences: Tensor) -> Tensor:
    """Ridge logistic regression with no offset: the direction along which better minus worse is positive."""
    differences = differences.double()
    direction = differences.new_zeros(differences.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([direction], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = functional.softplus(-differences @ direction).mean() + _RIDGE * direction.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return direction.detach()


@RATERS.register
class FittedRater(Rater):
    def __init__(
        self,
        context: RaterContext,
        /,
        model: str = SMALL_MODEL,
        pretrained: str | None = None,
        photos: PositiveInt = 80,
    ) -> None:
        self._context = context
        self._options = ImageTextOptions(model=model, pretrained=pretrained)
        self._views = [
            view
            for group in (context.real_views, context.clear_views)
            for view in shuffled(group, context.seed)[: -(-photos // 2)]
        ]
        if not self._views:
            raise UserError("FittedRater is fitted on training photos; use an option file that names some")
        self.name = f"fitted:{self._options.short_name}"
        photos_used = fingerprint([view.content for view in self._views])
        self.identity = ["FittedRater", encoder_identity(self._options, context), photos_used, context.seed]

    def prepare(self) -> None:
        pairs = [
            (picture_of(view), self._damaged(view, kind))
            for number, view in enumerate(self._views)
            for kind in (WEATHERS[number % 3], _FAULTS[number % len(_FAULTS)])
        ]
        better, worse = (embed(self._options, side, self._context) for side in zip(*pairs, strict=True))
        fit = partial(
            self._context.cache.value, "fitted rater", self.identity, lambda: fit_direction(better - worse).tolist()
        )
        self._direction = torch.tensor(ranks.on_main(fit), dtype=torch.float64)

    def _damaged(self, view: View, kind: str) -> Picture:
        seed = self._context.seed
        return [view.content, kind, seed], partial(damaged, view, kind, "fit", seed)

    def load(self) -> None:
        self._encoder = self._options.load(self._context.device, self._context.precision)

    def unload(self) -> None:
        del self._encoder

    def score(self, images: Sequence[Image]) -> list[float]:
        return (self._encoder.embed_photos(images).cpu().double() @ self._direction).tolist() if images else []
