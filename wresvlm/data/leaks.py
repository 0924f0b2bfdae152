"""Test scenes in the training data, found by scene id and by content."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import torch

from wresvlm.data.datasets import ImageSet, Sample
from wresvlm.data.pairing import stem
from wresvlm.data.survey import Facts

# Only these benchmarks number their scenes across training and test sets. Elsewhere two `1.png` are two scenes.
_TRAINING_ID = re.compile(r"(\d{4})_(?:0\.\d+|1)_0\.(?:[01]\d*|2)|(im_\d{4})_s\d+_a\d+")  # OTS, Outdoor-Rain
_TEST_ID = re.compile(rf"{_TRAINING_ID.pattern}|(\d{{4}})")  # HSTS gives the bare id

# Of 256 bits. Unrelated photos differ in about 128, and a resized or re-saved copy in under 20.
_MAX_DIFFERING_BITS = 48


def _scene_id(sample: Sample, pattern: re.Pattern[str]) -> str | None:
    match = pattern.fullmatch(stem(sample.name))
    return match.group(match.lastindex or 0) if match else None


def _signs(outlines: list[int]) -> torch.Tensor:
    packed = np.frombuffer(b"".join(outline.to_bytes(32) for outline in outlines), np.uint8)
    return torch.from_numpy(np.unpackbits(packed).reshape(-1, 256)).float() * 2 - 1


class TestScenes:
    __test__ = False

    def __init__(self, sets: Iterable[ImageSet], facts: Mapping[Path, Facts]) -> None:
        samples = [sample for each in sets for sample in each.samples]
        known = {facts[path] for _, *paths in samples for path in paths if path and path in facts}
        self._facts = facts
        self._ids = {_scene_id(sample, _TEST_ID) for sample in samples} - {None}
        self._digests = {each.digest for each in known}
        self._signs = _signs([each.outline for each in known if each.outline])

    def _lookalikes(self, outlines: list[int]) -> set[int]:
        found = set()
        for start in range(0, len(outlines) if len(self._signs) else 0, 2048):
            part = outlines[start : start + 2048]
            differing = (256 - (_signs(part) @ self._signs.T).amax(1)) / 2
            found |= {each for each, bits in zip(part, differing.tolist(), strict=True) if bits <= _MAX_DIFFERING_BITS}
        return found

    def among(self, training: ImageSet) -> list[Sample]:
        """The training samples that show one of the test scenes."""
        scenes = [(sample, self._facts.get(sample.gt or sample.lq)) for sample in training.samples]
        lookalikes = self._lookalikes(list({scene.outline for _, scene in scenes if scene and scene.outline}))
        return [
            sample
            for sample, scene in scenes
            if _scene_id(sample, _TRAINING_ID) in self._ids
            or (scene and (scene.digest in self._digests or scene.outline in lookalikes))
        ]
