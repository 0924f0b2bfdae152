"""A whole WResVLM step: full MSBDN, half of a GPU's batch at 256 pixels, SmolVLM-500M on one tile."""

import json
import statistics
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, l1_loss

from benchmark_cases.paper_scale import at_paper_scale
from benchmark_cases.recipe import Round, guided_options
from benchmark_cases.timing import Bench, Measurements, device, in_turn, synchronize
from benchmark_cases.whole_runs import FAST
from wresvlm.core.option_file import read_options
from wresvlm.data.images import Image, to_images, to_tensor
from wresvlm.guidance.pseudo_labels import sources
from wresvlm.guidance.pseudo_labels.renewal import renew
from wresvlm.losses.guidance import text_loss
from wresvlm.pretrained.vlm import VLM, VLMOptions
from wresvlm.utils.device import Precision, autocast, compute_dtype, convolutions

_PLAIN_STEPS, _IMAGES, _PHOTOS = 2, 2, 4
_MSBDN = "network_g={type: MSBDN}", "train={optim_g: {type: Adam, lr: 2e-4}, pixel_opt: {type: L1Loss}}"


def _options(bench: Bench, name: str, precision: Precision, *overrides: str) -> Any:
    crops = f"{{gt_size: {bench.side}, batch_size_per_gpu: {_IMAGES}}}"
    sizes = [f"datasets:{key}={crops}" for key in ("train", "unlabeled_haze")]
    own = f"name={name}_{precision}", f"precision={precision}", "train={total_iter: 9999, round_lr_scale: 0.1}"
    return guided_options(bench, _PHOTOS, *_MSBDN, *sizes, *own, *overrides)


def _ours(bench: Bench, steps: int, precision: Precision) -> Iterator[dict[str, float]]:
    """Each turn has one renewal, of one view, which is also timed apart."""
    fast, given = at_paper_scale(FAST), read_options(FAST)["train"]
    train = {key: given.get(key) for key in ("optim_g", "pixel_opt", "weights", "encoders_every", "transfer")}
    renewal = fast.options.guidance.renewal.model_dump() | {"share": 1e-9}
    guidance = {"rate_every": steps, "renewal": renewal, "guard": False}  # so that every output is rated
    pairs = f"datasets:train:batch_size_per_gpu={_IMAGES * fast.pairs // fast.views}"
    run = Round(
        _options(bench, "ours", precision, pairs, f"train={json.dumps(train)}", f"guidance={json.dumps(guidance)}")
    )
    renewals: list[float] = []

    def timed(*arguments: Any) -> Any:
        synchronize()
        started, offers = time.perf_counter(), renew(*arguments)
        renewals.append(time.perf_counter() - started)
        return offers

    with run.running(), patch.object(sources, "renew", timed):
        run.take(2 if device().type == "cpu" else steps)
        yield {}
        while True:
            run.take(steps)
            yield {"renewal_seconds": statistics.median(renewals)}


def _plain(bench: Bench, precision: Precision) -> Iterator[None]:
    run = Round(_options(bench, "plain", precision))  # for the same bank, prompts and descriptions
    method, bank, rater = run.method, run.labeller.bank, run.labeller.experts["vlm"]
    student, teacher = method.net_g, method.teacher
    optimizer = torch.optim.Adam(student.parameters(), 2e-5)
    pairs, temperature = method.guidance.describe(1), method.options.guidance.temperature
    clip, features = (
        method.options.guidance.image_text.load(device(), precision),
        method.options.guidance.features.load(device(), precision),
    )
    vlm = VLM(VLMOptions(model=method.options.guidance.experts["vlm"]["model"]), device(), precision)
    vlm.network.set_attn_implementation("sdpa")
    prompt, word_tokens, values = (getattr(rater, name) for name in ("prompt", "word_tokens", "values"))
    assert method.guidance.prompts is not None
    tokens = method.guidance.prompts.tokens.to(device())

    def rate(image: Image) -> float:
        logits = vlm.network(**vlm.inputs([image], prompt)).logits[0, -1].float()
        return float(torch.stack([logits[each].logsumexp(0) for each in word_tokens]).softmax(0).cpu() @ values.float())

    @autocast(device(), compute_dtype(device(), precision))
    def loss_of(lq: Tensor, gt: Tensor, real: Tensor, keys: list[str]) -> Tensor:
        with torch.no_grad():
            chosen = []
            for key, output in zip(keys, to_images(teacher(real)), strict=True):
                label = bank.read(bank.labels[key].digest)
                if rate(output) > rate(label):
                    label, bank.labels[key] = output, bank.labels[key]._replace(digest=bank.store(output))
                chosen.append(label)
            labels = to_tensor(chosen, device())
            prompts = clip.embed_tokens(tokens)
            texts = clip.embed_texts(
                [text for key in keys for text in (pairs[key][0].positive, pairs[key][0].negative)]
            )
            fixed = features(labels), features(real)
        restored = student(real)
        patches = features(restored)
        return (
            l1_loss(student(lq), gt)
            + 0.5 * l1_loss(restored, labels)
            + 0.2 * text_loss(clip.embed_images(restored), prompts, temperature).mean()
            + 0.05 * text_loss(clip.embed_images(restored), texts.unflatten(0, (-1, 2)), temperature).mean()
            + 0.2 * sum(1 - cosine_similarity(patches, each, dim=-1).mean() for each in fixed) / 2
        )

    @convolutions(precision, one_size=True)
    def step(*batch: Any) -> None:
        optimizer.zero_grad()
        loss_of(*batch).backward()
        optimizer.step()
        with torch.no_grad():
            for average, parameter in zip(teacher.parameters(), student.parameters(), strict=True):
                average.mul_(0.99).add_(parameter, alpha=0.01)

    while True:
        for _, batch in islice(run.batches, _PLAIN_STEPS):
            pair, real = batch["train"], batch["real"]
            keys = [method.views[number].key for number in real["view"].tolist()]
            step(pair["lq"], pair["gt"], real["lq"], keys)
        yield


def wresvlm_step(bench: Bench) -> Measurements:
    """Our turn has whole cycles of the encoders. Its renewal counts as often as one would at the paper's scale."""
    fast = at_paper_scale(FAST)
    steps = fast.options.train.encoders_every * (1 if device().type == "cpu" else 4)
    figures = in_turn(partial(_plain, bench), partial(_ours, bench, steps), bench, (_PLAIN_STEPS, steps))
    views_per_step = _IMAGES * fast.renewed_views / (fast.round_steps * fast.views)
    figures["ours_seconds"] += (views_per_step - 1 / steps) * figures["ours_renewal_seconds"]
    return figures | {"speedup": figures["baseline_seconds"] / figures["ours_seconds"]}
