"""The small recipe with a generative rater, stepped by the engine's own parts."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from stand_ins.building import Size
from stand_ins.models import CLIP, write_stand_ins

from benchmark_cases.history import ROOT
from benchmark_cases.timing import Bench, device
from wresvlm.engine.loader import batches
from wresvlm.engine.option_file import read_train_options
from wresvlm.engine.setup import set_up
from wresvlm.engine.updater import Updater
from wresvlm.models.wresvlm import WResVLMModel

RATER = """{type: GenerativeRater, model: HuggingFaceTB/SmolVLM-500M-Instruct,
  question: 'What is the weather like in this image?', answer_start: The weather is,
  words: {clear: 1, sunny: 1, rainy: 0, foggy: 0, hazy: 0, snowy: 0}}"""


def stand_in_models(folder: Path, size: Size) -> tuple[str, ...]:
    names = "llava-hf/llava-1.5-7b-hf", CLIP, "LiheYoung/depth-anything-small-hf"
    vlm, clip, depth = write_stand_ins(folder, size, names, device()).values()
    guidance = {
        "experts": {"vlm": {"model": vlm}},
        "image_text": {"model": "ViT-B-32", "pretrained": clip},
        "descriptions": {"describer": {"model": vlm}, "rewriter": None},
        "features": {"model": depth},
    }
    return (f"guidance={json.dumps(guidance)}",)


def guided_options(bench: Bench, photos_per_weather: int, *overrides: str) -> Any:
    limits = (f"datasets:unlabeled_{kind}:limit={photos_per_weather}" for kind in ("haze", "rain", "snow"))
    one_round = "train:rounds=1", "train:supervised_share=0", "guidance:prompts={steps: 2, photos_per_class: 4}"
    rater = f"guidance:experts={{fitted: ~, vlm: {RATER}}}", "guidance:candidates=~"
    common = f"data_root={bench.photos}", f"path:experiments_root={bench.scratch}", "logger:use_tb_logger=false"
    given = [*common, *limits, *one_round, *rater, *bench.models, *overrides]
    return read_train_options(ROOT / "options/train/wresvlm_small.yml", given)


class Round:
    def __init__(self, options: Any) -> None:
        method = set_up(options).method
        assert isinstance(method, WResVLMModel) and method.guidance.labeller is not None
        self.method, self.labeller, (self.phase,) = method, method.guidance.labeller, method.phases
        self.updater = Updater(method, options)
        method.begin(self.phase)
        self.batches = enumerate(batches(method, self.phase, 0, 0, 1))

    @contextmanager
    def running(self) -> Iterator[None]:
        torch.manual_seed(0)
        with self.method.during(self.phase):
            yield

    def take(self, steps: int) -> None:
        for step, batch in islice(self.batches, steps):
            self.updater.step([batch], self.phase, step, step + 1)
