"""How well the uncertainty map ranks the true error: python scripts/measure_uncertainty.py PHOTOS WEIGHTS..."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

from wresvlm.archs.weights import load_network
from wresvlm.core.registry import DATASETS
from wresvlm.data.datasets import ImageSet
from wresvlm.data.images import to_tensor

_EVERY = 7  # of the pixels: neighbours say much the same, and ranking is slow


def unseen_pairs(photos: Path) -> dict[str, ImageSet]:
    hsts, haze = photos / "paired" / "HSTS", {"haze": 1, "rain": 0, "snow": 0, "clear": 0}
    blocks = {
        "HSTS": {"type": "PairedImageDataset", "dataroot_lq": hsts / "synthetic", "dataroot_gt": hsts / "original"},
        "clear/test": {"type": "SyntheticWeatherDataset", "dataroot_gt": photos / "clear/test", "synthesiser": haze},
    }
    return {name: DATASETS.build(block) for name, block in blocks.items()}


@torch.no_grad()
def map_and_error(net: Any, pair: Any) -> np.ndarray:
    """Two rows, both averaged over colours: ln(theta) and the absolute error."""
    hazy, clear = to_tensor(pair).split(1)
    restored, log_theta = net.restore_with_uncertainty(hazy)
    return torch.cat([log_theta, (restored.clamp(0, 1) - clear).abs()]).mean(1).flatten(1)[:, ::_EVERY].numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="the reference photos")
    parser.add_argument("weights", type=Path, nargs="+", help="SemiUFormer checkpoints")
    arguments = parser.parse_args()
    for path in arguments.weights:
        net = load_network(path)
        for name, pairs in unseen_pairs(arguments.photos).items():
            images = [map_and_error(net, pairs.read(sample)) for sample in pairs.samples]
            within = np.mean([spearmanr(*image).statistic for image in images])
            pooled = spearmanr(*np.hstack(images)).statistic
            print(f"{path.name}, {name} ({len(images)}): {within:.2f} within an image, {pooled:.2f} pooled")


if __name__ == "__main__":
    main()
