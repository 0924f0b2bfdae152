"""WResVLM's losses and their gradients, against Eq. 2 to 6 written out as the paper prints them."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity

from tests.support.recipes import CONTRAST
from wresvlm.data.images import to_images, to_tensor
from wresvlm.engine.loader import first_batch
from wresvlm.engine.option_file import read_train_options
from wresvlm.engine.setup import set_up
from wresvlm.guidance.encoders import DescriptionTargets
from wresvlm.models import wresvlm

W1, W2, W3, W4 = 0.5, 0.2, 0.05, 0.3  # the last is not the paper's, so that no two are equal
BANKS = {
    "bank": (CONTRAST, "guidance:rate_every=1", "guidance:guard=false", "guidance:candidates=~"),
    "mean teacher": ("guidance:experts=~", "guidance:candidates=~"),
}


@contextmanager
def first_round(recipes, tmp_path, kind, temperature=1):
    """The student, the teacher and the stored labels all differ, and neither network commutes with a mirror."""
    own = f"train:weights={{ps: {W1}, wpl: {W2}, sem: {W3}, feat: {W4}}}", f"guidance:temperature={temperature}"
    plain = (
        "precision=fp32",
        "train:transfer=~",
        "train:pixel_opt={type: L1Loss}",
        "datasets:unlabeled_haze:batch_size_per_gpu=6",
    )
    paths = f"path:experiments_root={tmp_path}", f"path:cache_root={recipes / 'cache'}"
    network = "network_g={type: MSBDN, width: 2, levels: 2, blocks: 1, bottleneck_blocks: 1}"
    method = set_up(read_train_options(recipes / "wresvlm.yml", [*own, *plain, *paths, network, *BANKS[kind]])).method
    method.begin(method.phases[1])
    torch.manual_seed(0)
    for net in (method.net_g, method.teacher):
        net.head.bias.data.fill_(0.5)
        for weight in net.parameters():
            weight.data += 0.05 * torch.randn_like(weight)
    if method.guidance.labeller:  # every other stored label cannot be beaten
        bank = method.guidance.labeller.bank
        for number, (key, label) in enumerate(bank.labels.items()):
            bank.labels[key] = label._replace(score=1e3 if number % 2 else 0.0)
    with method.during(method.phases[1]):
        yield method


def as_printed(method, batch, mirrored):
    student, cpu = method.net_g, torch.device("cpu")
    clip, depth = (
        method.options.guidance.image_text.load(cpu, "fp32"),
        method.options.guidance.features.load(cpu, "fp32"),
    )
    lines = (method.run.folder / "descriptions.jsonl").read_text().splitlines()
    descriptions = {line["view"]: line for line in map(json.loads, lines)}

    def chance_of_first(image, texts):
        powers = (cosine_similarity(clip.embed_images(image), texts) / method.options.guidance.temperature).exp()
        return powers[0] / powers.sum()

    terms = []
    for x, number, is_mirrored in zip(batch["real"]["lq"].split(1), batch["real"]["view"], mirrored, strict=True):
        key = method.views[number].key
        y = student(x.flip(-1)).flip(-1) if is_mirrored else student(x)
        label = method.run.net_g_ema(x).clamp(0, 1)
        if method.guidance.labeller:
            [offered], stored = to_images(label), method.guidance.labeller.bank.labels[key]
            label = to_tensor(
                [offered if np.std(offered) > stored.score else method.guidance.labeller.bank.read(stored.digest)]
            )
        texts = clip.embed_texts([descriptions[key]["positive"], descriptions[key]["negative"]])
        feat = sum((1 - cosine_similarity(depth(y), depth(each), dim=-1)).mean() for each in (label, x)) / 2
        wpl, sem = 1 - chance_of_first(y, method.guidance.prompts.embeddings), 1 - chance_of_first(y, texts)
        terms.append(torch.stack([(y - label).abs().mean(), wpl, sem, feat]))
    ps, wpl, sem, feat = torch.stack(terms).mean(0)
    sup = (student(batch["train"]["lq"]) - batch["train"]["gt"]).abs().mean()
    return {"l_sup": sup, "l_ps": W1 * ps, "l_wpl": W2 * wpl, "l_sem": W3 * sem, "l_feat": W4 * feat}


def departures(method):
    """The losses whose value or gradient is not the printed one."""
    batch, seen = first_batch(method), []
    torch.manual_seed(0)
    with method.net_g.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        with torch.no_grad():
            completed = method.complete(batch, method.phases[1], 0)
        ours = method.losses(completed, method.phases[1], 0)
    mirrored = [not torch.equal(*each) for each in zip(seen[-1][-6:], batch["real"]["lq"], strict=True)]
    assert any(mirrored) and not all(mirrored) and method.guidance.prompts.classes[0] == "clear"
    printed = as_printed(method, batch, mirrored)
    assert list(ours) == list(printed)

    def gradient(loss):
        parts = torch.autograd.grad(loss, list(method.net_g.parameters()), retain_graph=True)
        return torch.cat([part.flatten() for part in parts])

    def agrees(name):
        expected = gradient(printed[name])
        near = (gradient(ours[name]) - expected).norm() < 0.01 * expected.norm()
        return near and ours[name].item() == pytest.approx(printed[name].item(), rel=2e-3)

    return {name for name in printed if not agrees(name)}


@pytest.mark.parametrize(("kind", "temperature"), [("bank", 1), ("mean teacher", 0.1)])
def test_the_objective_is_equation_6(recipes, tmp_path, kind, temperature):
    with first_round(recipes, tmp_path, kind, temperature) as method:
        assert departures(method) == set()


def swap_the_descriptions(method, patch):
    draw = DescriptionTargets.draw
    patch.setattr(DescriptionTargets, "draw", lambda *arguments: draw(*arguments).flip(1))
    return {"l_sem"}


def drop_the_mirror_back(method, patch):
    mirror = wresvlm._mirror
    patch.setattr(wresvlm, "_mirror", lambda images, chosen: images if images.requires_grad else mirror(images, chosen))
    return {"l_ps", "l_wpl", "l_sem", "l_feat"}


def take_labels_from_the_student(method, patch):
    patch.setattr(method, "teacher", method.net_g)
    return {"l_ps", "l_feat"}


def drop_the_weights(method, patch):
    patch.setattr(method, "weights", dict.fromkeys(method.weights, 1))
    return {"l_ps", "l_wpl", "l_sem", "l_feat"}


@pytest.mark.parametrize(
    "mistake", [swap_the_descriptions, drop_the_mirror_back, take_labels_from_the_student, drop_the_weights]
)
def test_that_comparison_finds_each_mistake(recipes, tmp_path, monkeypatch, mistake):
    with first_round(recipes, tmp_path, "bank") as method:
        spoilt = mistake(method, monkeypatch)
        assert departures(method) == spoilt
