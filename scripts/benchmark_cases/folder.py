"""200 photos of mixed sizes, from files to files and PSNR and SSIM, against BasicSR's test loop on the same network."""

import contextlib
import io
import itertools
import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from benchmark_cases.timing import Bench, Measurements, device, in_turn
from wresvlm.archs.base import to_device
from wresvlm.archs.starter import STARTER_WEIGHTS
from wresvlm.archs.weights import load_network
from wresvlm.cli import main
from wresvlm.core.basicsr_bridge import basicsr_entries
from wresvlm.data.images import list_images, read_image, write_image
from wresvlm.data.sampling import named_rng
from wresvlm.data.weather import Synthesiser
from wresvlm.utils.device import Precision, autocast, compute_dtype, convolutions
from wresvlm.utils.errors import UserError
from wresvlm.utils.files import write_json

_METRICS = {name: {"type": f"calculate_{name}", "crop_border": 0} for name in ("psnr", "ssim")}


def _write_pairs(clear: Path, root: Path) -> None:
    names = list_images(clear)
    for number in range(200):
        rng = named_rng("test_folder", number)
        size = int(rng.integers(300, 800)), int(rng.integers(200, 560))
        photo = cv2.resize(read_image(clear / names[number % len(names)]), size)
        write_image(root / f"gt/{number}.jpg", photo)
        write_image(root / f"lq/{number}.jpg", Synthesiser().add("haze", photo, rng))


def _set(root: Path) -> dict[str, Any]:
    folders = {"dataroot_lq": str(root / "lq"), "dataroot_gt": str(root / "gt")}
    return {"name": "mixed", "type": "PairedImageDataset", "io_backend": {"type": "disk"}} | folders


def _basicsr(root: Path, precision: Precision) -> Iterator[dict[str, float]]:
    if not basicsr_entries("ARCH_REGISTRY"):
        raise UserError("test_folder needs the basicsr extra")
    from basicsr.data import build_dataloader, build_dataset
    from basicsr.models import build_model
    from basicsr.utils import get_root_logger
    from basicsr.utils.registry import ARCH_REGISTRY

    @ARCH_REGISTRY.register()
    def Starter() -> Any:
        return to_device(load_network(STARTER_WEIGHTS), device())

    get_root_logger().setLevel(logging.ERROR)
    yield {}
    for turn in itertools.count():
        block = _set(root) | {"phase": "test", "scale": 1}
        options = {"name": "basicsr", "model_type": "SRModel", "is_train": False, "dist": False}
        options |= {"num_gpu": int(device().type == "cuda"), "network_g": {"type": "Starter"}}
        options |= {
            "path": {"visualization": str(root / f"basicsr_{turn}")},
            "val": {"suffix": None, "metrics": _METRICS},
        }
        model = build_model(options)
        with convolutions(precision), autocast(device(), compute_dtype(device(), precision)):
            model.validation(build_dataloader(build_dataset(block), block), "test", None, save_img=True)
        yield model.metric_results


def _ours(root: Path, precision: Precision) -> Iterator[dict[str, float]]:
    import wresvlm.evaluation.testing  # noqa: F401 (neither side's imports are timed)

    yield {}
    for turn in itertools.count():
        results = root / f"ours_{precision}_{turn}"
        paths = {"cache_root": results / "cache", "pretrain_network_g": STARTER_WEIGHTS, "results_root": results}
        options = {"name": "ours", "datasets": {"test": _set(root)}, "path": paths, "val": {"metrics": _METRICS}}
        write_json(results / "test.yml", options | {"precision": precision})
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            main(["test", "-opt", str(results / "test.yml")])
        yield json.loads((results / "ours/metrics.json").read_text())["datasets"]["mixed"]["restored"]


def test_folder(bench: Bench) -> Measurements:
    _write_pairs(bench.photos / "clear/train", root := bench.scratch / "folder")
    figures = in_turn(partial(_basicsr, root), partial(_ours, root), replace(bench, repeats=max(1, bench.repeats // 2)))
    return figures | {"psnr_difference": abs(figures["ours_psnr"] - figures["baseline_psnr"])}
