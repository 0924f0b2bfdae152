"""Each method's shipped small recipe, cut down to tiny models and a few made-up photos."""

import json

import torch

from tests.support.helpers import ROOT, hazy, scene, write_options
from tests.support.tiny_encoders import tiny_dinov2, tiny_siglip
from tests.support.tiny_language import tiny_language_model, tiny_vlm
from wresvlm.data.images import write_image
from wresvlm.guidance.pseudo_labels.bank import Bank, Label
from wresvlm.guidance.raters import Rater

METHODS = "supervised", "wresvlm", "semi_uformer"
TINY_NETWORK = {"type": "CompactNet", "width": 4, "veil_width": 4}
TINY_UFORMER = {"type": "SemiUFormer", "widths": [8, 8, 12], "depths": [1, 1, 1, 1, 1], "attending": [0, 0, 1]}


def write_photos(root):
    for number in range(5):
        write_image(root / f"clear/train/{number}.png", scene(number))
    for offset, weather in enumerate(["haze", "rain", "snow"], 1):
        for number in range(2):
            write_image(root / f"real/train/{weather}/{number}.png", hazy(scene(10 * offset + number), 0.7))
    for number in range(3):
        write_image(root / f"val/{number}.png", scene(100 + number))


def tiny_guidance(root):
    siglip, vlm = tiny_siglip(root / "siglip"), tiny_vlm(root / "vlm")
    return {
        "experts": {
            "fitted": {"type": "FittedRater", "model": siglip},
            "vlm": {"type": "GenerativeRater", "model": vlm},
        },
        "audit": {"pairs_per_kind": 1, "minimum": 0},  # random models rate at chance
        "rate_every": 2,
        "renewal": {"share": 0.5, "strengths": [1, 1.5], "twice": False},
        "image_text": {"model": siglip, "pretrained": None},
        "prompts": {"steps": 2, "length": 4},
        "descriptions": {
            "describer": {"model": vlm},
            "rewriter": {"model": tiny_language_model(root / "language")},
            "max_tokens": 6,
        },
        "features": {"model": tiny_dinov2(root / "dinov2")},
    }


def write_recipes(root):
    """root/<method>.yml"""
    write_photos(root)
    crops = {"gt_size": 32, "batch_size_per_gpu": 2}
    own = {
        "supervised": {"network_g": TINY_NETWORK, "train": {"total_iter": 12}},
        "wresvlm": {
            "network_g": TINY_NETWORK,
            "datasets": {"unlabeled_haze": crops},
            "train": {
                "total_iter": 6,
                "supervised_share": 0.5,
                "round_lr_scale": 1,
                "warmup_iter": -1,
                "encoders_every": 2,
            },
            "guidance": tiny_guidance(root),
        },
        "semi_uformer": {
            "network_g": TINY_UFORMER,
            "datasets": {"unlabeled": crops},
            "train": {"total_iter": 8, "student_share": 0.75, "loss_weights": {"total_variation": 1e-5}},
        },
    }
    for method, options in own.items():
        val = {"type": "SyntheticWeatherDataset", "dataroot_gt": "val"}
        common = {
            "base": str(ROOT / f"options/train/{method}_small.yml"),
            "name": method,
            "data_root": str(root),
            "num_gpu": 0,
            "val": {"val_freq": 5},
            "logger": {"print_freq": 3, "save_checkpoint_freq": 2, "keep_checkpoints": 2, "use_tb_logger": False},
        }
        sets = {"train": crops | {"num_worker_per_gpu": 0}, "val": val} | options.get("datasets", {})
        sets |= {} if method == "semi_uformer" else {"train_haze": None}
        write_options(root / f"{method}.yml", common | options | {"datasets": sets})


def records(folder, kind="metrics"):
    return [json.loads(line) for line in (folder / f"{kind}.jsonl").read_text().splitlines()]


def states(folder):
    paths = sorted((folder / "training_states").glob("*.state"), key=lambda path: int(path.stem))
    return [torch.load(path, weights_only=True) for path in paths]


def exactly(value):
    """In a form that compares equal only bit for bit."""
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.flatten().tolist()
    if isinstance(value, dict):
        return {key: exactly(each) for key, each in value.items()}
    return [exactly(each) for each in value] if isinstance(value, list | tuple) else value


def outcome(folder):
    """All that a run ends with: weights, teacher, optimisers, bank, prompts, descriptions and logged figures."""
    state = states(folder)[-1]
    del state["setting"]  # it holds the run's own paths
    weights = {path.name: torch.load(path, weights_only=True) for path in (folder / "models").glob("net_g_[a-z]*.pth")}
    labels = state["method"].get("labels")
    names = [label[0] for label in labels["bank"]["labels"].values()] if labels else []
    files = [folder / "bank/labels" / name[:2] / f"{name}.png" for name in names] + sorted(folder.glob("*.jsonl"))
    return exactly({"state": state, "weights": weights, "files": {path.name: path.read_bytes() for path in files}})


CONTRAST = "guidance:experts={fitted: ~, vlm: ~, contrast: {type: tests.support.recipes.Contrast}}"


class Contrast(Rater):
    """A rater that is right about haze."""

    name = identity = "contrast"

    def __init__(self, context=None, /):
        self.rated = 0

    def load(self):
        pass

    unload = load

    def score(self, images):
        self.rated += len(images)
        return [float(image.std()) for image in images]


def bank_of(state):
    return {key: Label(*label) for key, label in state["method"]["labels"]["bank"]["labels"].items()}


def hazy_bank(folder, keys):
    """The n-th view's label is the n-th scene in thick haze, scored by `Contrast`."""
    bank = Bank(folder, keys := list(keys))
    for number, key in enumerate(keys):
        start = hazy(scene(number), 0.3)
        bank.assign(key, Label(bank.store(start), float(start.std()), "contrast", "input", 0))
    return bank


def as_teacher(restore):
    restore.batch = lambda images: [restore(image) for image in images]
    return restore
