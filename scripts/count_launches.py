"""Train on the simulated device, and write what each step asked of it. It also runs with release 0.2.0.

python scripts/count_launches.py COUNTS.json -opt FILE ...
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import simulated_device
from transformers import PreTrainedModel

from wresvlm.cli import main
from wresvlm.engine.updater import Updater
from wresvlm.guidance.raters import Rater


class Free(Rater):
    """It stays off the device."""

    name = identity = "free"

    def __init__(self, context: Any, /) -> None: ...

    def load(self) -> None: ...

    def unload(self) -> None: ...

    def score(self, images: Sequence[Any]) -> list[float]:
        return [float(image.std()) for image in images]


def count(out: Path, arguments: list[str]) -> None:
    steps, step = [], Updater.step

    def counted(*given: Any, **named: Any) -> Any:
        outcome = step(*given, **named)
        steps.append(dict(simulated_device.counts))
        simulated_device.counts.clear()
        return outcome

    # Release 0.2.0 lets transformers look for kernels for the device, which it does not know.
    load = PreTrainedModel.from_pretrained.__func__
    PreTrainedModel.from_pretrained = classmethod(
        lambda *given, **named: load(*given, **named | {"use_kernels": False})
    )
    Updater.step = counted  # type: ignore[method-assign]
    main(["train", *arguments])
    out.write_text(json.dumps(steps))


if __name__ == "__main__":
    count(Path(sys.argv[1]), sys.argv[2:])
