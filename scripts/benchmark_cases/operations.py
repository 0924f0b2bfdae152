"""The operations in a step at the paper's scale, counted on the meta device: LLaVA-1.5-7B and two GPUs' batches.

Every expert's rating is charged as LLaVA-1.5's. The panel's ratings and the renewals are shared over the rounds' steps.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmark_cases.paper_scale import at_paper_scale
from benchmark_cases.timing import Bench, Measurements
from benchmark_cases.whole_runs import FAST, PAPER
from wresvlm.archs.weights import build_network
from wresvlm.optim.optimizers import OPTIMIZERS

_IMAGE_TOKENS, _TEXT_TOKENS = 576, 45  # the text is the authors' question in LLaVA's template, roughly


def _count(work: Callable[[], Any], backward: bool = False) -> float:
    with FlopCounterMode(display=False) as counter, torch.set_grad_enabled(backward):
        result = work()
        if backward:
            result.sum().backward()
    return counter.get_total_flops() / 1e12


def tera_operations() -> dict[str, float]:
    """For one image, text or update."""
    import open_clip
    import transformers

    with torch.device("meta"):
        msbdn = build_network({"type": "MSBDN"})
        llava = transformers.LlavaForConditionalGeneration(transformers.LlavaConfig())  # the defaults are the 7B model
        clip = open_clip.CLIP(**open_clip.get_model_config("ViT-B-32")).requires_grad_(False)
        config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=252)
        depth = transformers.Dinov2Model(config).requires_grad_(False)

        def image(side: int) -> torch.Tensor:
            return torch.empty(1, 3, side, side, requires_grad=True)

        length = _IMAGE_TOKENS + _TEXT_TOKENS
        hidden, mask = torch.empty(1, length, 4096), torch.empty(1, 1, length, length)
        optimizer = OPTIMIZERS.build(at_paper_scale(FAST).options.train.optim_g, list(msbdn.parameters()))
        return {
            "teacher": _count(lambda: msbdn(image(256))),
            "student": _count(lambda: msbdn(image(256).detach()), backward=True),
            "update": _count(optimizer.step),
            "rater_body": _count(lambda: llava.model.get_image_features(pixel_values=image(336)))
            + _count(lambda: llava.model.language_model(inputs_embeds=hidden, attention_mask=mask, use_cache=False)),
            "full_logits": _count(lambda: llava.lm_head(hidden)),
            "clip_image": _count(lambda: clip.encode_image(image(224)), backward=True),
            "clip_text": _count(lambda: clip.encode_text(torch.zeros(1, 77, dtype=torch.long))),
            "features": _count(lambda: depth(image(252)).last_hidden_state, backward=True),
            "fixed_features": _count(lambda: depth(image(252))),
        }


def paper_scale_operations(bench: Bench) -> Measurements:
    part, paper, fast = tera_operations(), at_paper_scale(PAPER), at_paper_scale(FAST)
    plain_rating, features = part["rater_body"] + part["full_logits"], part["features"] + 2 * part["fixed_features"]
    plain_view = part["student"] + 2 * (plain_rating + part["clip_image"]) + part["teacher"] + features
    plain = paper.pairs * part["student"] + paper.views * plain_view + (4 + 2 * paper.views) * part["clip_text"]
    plain += (paper.panel_ratings * plain_rating + paper.panel_teacher_passes * part["teacher"]) / paper.round_steps

    train, renewal = fast.options.train, fast.options.guidance.renewal
    images = fast.views + fast.pairs * (1 + (train.transfer.share if train.transfer else 0))
    ours = (
        part["update"] + images * part["student"] + fast.views * (part["clip_image"] + features) / train.encoders_every
    )
    further = renewal.twice + renewal.sharpened
    ratings = fast.panel_ratings + fast.renewed_views * (len(renewal.strengths) + further)
    teacher_passes = fast.panel_teacher_passes + fast.renewed_views * (1 + further)
    ours += (ratings * part["rater_body"] + teacher_passes * part["teacher"]) / fast.round_steps

    whole_plain = plain * paper.round_steps + paper.pairs * part["student"] * paper.warm_up_steps
    whole_ours = ours * fast.round_steps + (fast.pairs * part["student"] + part["update"]) * fast.warm_up_steps
    figures = {"speedup": plain / ours, "baseline_tera_operations": plain, "ours_tera_operations": ours}
    skipped = fast.views * (part["clip_image"] + features) * (1 - 1 / train.encoders_every)
    figures["speedup_with_encoders_in_every_step"] = plain / (ours + skipped)
    return figures | {"whole_run_speedup": whole_plain / whole_ours, "ours_ratings": ratings, "parts": part}
