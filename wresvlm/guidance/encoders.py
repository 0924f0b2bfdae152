"""What the frozen encoders make of fixed things, computed once and then remembered."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wresvlm.guidance.descriptions import Pair
from wresvlm.losses.guidance import feature_target
from wresvlm.pretrained.features import FeatureEncoder
from wresvlm.pretrained.image_text import ImageTextEncoder
from wresvlm.utils.device import send

Texts = tuple[str, str]  # the positive and the negative
_PAIRS_AT_ONCE = 512


class DescriptionTargets:
    """On a GPU all pairs are encoded at once, so that no step waits. A CPU would take minutes for that: it encodes a
    pair at its first use, and alone, so that a resumed run gets the same bits."""

    def __init__(self, encoder: ImageTextEncoder, pairs: dict[str, list[Pair]]) -> None:
        self.encoder, self._pairs = encoder, pairs
        self._embedded: dict[Texts, Tensor] = {}
        self._nothing = torch.zeros_like(encoder.embed_texts(["", ""]), device="cpu")
        if encoder.device.type != "cpu":
            self._embed(list(dict.fromkeys((each.positive, each.negative) for own in pairs.values() for each in own)))

    def _embed(self, wanted: Sequence[Texts]) -> None:
        for start in range(0, len(wanted), _PAIRS_AT_ONCE):
            chunk = wanted[start : start + _PAIRS_AT_ONCE]
            embedded = self.encoder.embed_texts([text for texts in chunk for text in texts]).cpu()
            self._embedded.update(zip(chunk, embedded.split(2), strict=True))

    def _draw(self, pairs: list[Pair]) -> Tensor:
        pair = pairs[int(torch.randint(len(pairs), ()))]
        if (texts := (pair.positive, pair.negative)) not in self._embedded:
            self._embed([texts])
        return self._embedded[texts]

    def draw(self, keys: Sequence[str]) -> Tensor:
        """N x 2 x D, the positive first; zeros for a view without a valid pair."""
        drawn = [self._draw(self._pairs[key]) if self._pairs[key] else self._nothing for key in keys]
        return send(torch.stack(drawn), self.encoder.device)


class FeatureTargets:
    """Eq. 4's target for a view holds until its label changes. That is worth remembering on a CPU. A GPU computes it
    anew, and so never waits to hand it over."""

    def __init__(self, encoder: FeatureEncoder, megabytes: int) -> None:
        self.encoder, self._room = encoder, megabytes * 2**20
        self._kept: dict[str, tuple[str, Tensor]] = {}

    def compute(self, labels: Tensor, inputs: Tensor) -> Tensor:
        with torch.no_grad():
            return feature_target(*self.encoder(torch.cat([labels, inputs])).chunk(2))

    def remembered(self, keys: Sequence[str], digests: Sequence[str | None], labels: Tensor, inputs: Tensor) -> Tensor:
        """One view at a time, since bits may depend on the rest of a batch. A label with no digest is not kept."""
        targets = []
        for key, digest, label, image in zip(keys, digests, labels.split(1), inputs.split(1), strict=True):
            kept = self._kept.get(key)
            targets.append(target := kept[1] if kept and kept[0] == digest else self.compute(label, image).half())
            # Views come round in turn, so evicting one for another would gain nothing.
            if digest and (kept or (len(self._kept) + 1) * target.nbytes <= self._room):
                self._kept[key] = digest, target
        return torch.cat(targets).float()
