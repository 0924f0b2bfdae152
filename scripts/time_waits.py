"""What a user waits for before and after training, measured on a sample and projected to the benchmarks' counts."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2

from wresvlm.cli import main as wresvlm
from wresvlm.data.images import list_images, read_image, write_image
from wresvlm.utils.files import write_json

_TEST_PHOTOS, _TEST_SAMPLE, _TEST_SIZE = 4322, 40, (1024, 768)
_FILES, _FILE_SAMPLE, _INPUTS_PER_SCENE = 800_000, 20_000, 19
_METRICS = "psnr", "ssim", "niqe", "fade", "sseq"


def _seconds(*arguments: object) -> float:
    started = time.perf_counter()
    wresvlm([str(each) for each in arguments])
    return time.perf_counter() - started


def _writer(photos: Path) -> Callable[[Path, int, tuple[int, int]], Path]:
    names = list_images(photos)

    def write(path: Path, number: int, size: tuple[int, int]) -> Path:
        write_image(path, cv2.resize(read_image(photos / names[number % len(names)]), size))
        return path

    return write


def metrics(photos: Path, root: Path, sseq: Path | None) -> Iterator[tuple[str, float]]:
    """`compare` on one folder of results and on its inputs, which are as many again."""
    write = _writer(photos / "clear/train")
    for number in range(_TEST_SAMPLE):
        for offset, folder in enumerate(("lq", "gt", "results")):
            write(root / f"{folder}/{number}.png", number + offset, _TEST_SIZE)
    pairs = {"type": "PairedImageDataset", "dataroot_lq": root / "lq", "dataroot_gt": root / "gt"}
    for name in _METRICS:
        block = {"type": f"calculate_{name}"} | ({"model": sseq} if name == "sseq" else {})
        options = {"name": name, "datasets": {"test": pairs}, "val": {"metrics": {name: block}}}
        write_json(file := root / "test.yml", options | {"path": {"cache_root": root / "cache"}})
        seconds = _seconds("compare", f"ours={root / 'results'}", "-opt", file, "-o", root / name)
        yield f"{name} on {_TEST_PHOTOS:,} photos and their inputs", seconds * _TEST_PHOTOS / _TEST_SAMPLE


def scans(photos: Path, root: Path) -> Iterator[tuple[str, float]]:
    """PNG files of 256 pixels, as most of the paper's are. They are hard links, so the disk's own time is left out."""
    write = _writer(photos / "clear/train")
    files = [write(root / f"pool/{number}.png", number, (256, 256)) for number in range(100)]
    for scene in range(_FILE_SAMPLE // (_INPUTS_PER_SCENE + 1)):
        for name in f"gt/{scene}", *(f"lq/{scene}_{number}" for number in range(_INPUTS_PER_SCENE)):
            (path := root / f"{name}.png").parent.mkdir(exist_ok=True)
            path.hardlink_to(files[(scene + name.startswith("gt")) % len(files)])
    sets = {
        "train": {"type": "PairedImageDataset", "dataroot_lq": root / "lq", "dataroot_gt": root / "gt"},
        "exclude": {"type": "SingleImageDataset", "dataroot_lq": photos / "real/test"},
    }
    options = {"name": "scan", "model_type": "SupervisedModel", "datasets": sets, "network_g": {"type": "CompactNet"}}
    options |= {"train": {"total_iter": 1, "optim_g": {"type": "Adam", "lr": 1}}, "path": {"experiments_root": root}}
    write_json(root / "train.yml", options)
    for turn in ("first", "second"):
        yield (
            f"the {turn} scan of {_FILES:,} files",
            _seconds("check", "-opt", root / "train.yml") * _FILES / _FILE_SAMPLE,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="laid out as the reference photos are")
    parser.add_argument("--sseq", type=Path, metavar="FILE", help="SSEQ's model.mat; by default it is downloaded")
    arguments = parser.parse_args()
    photos, sseq = arguments.photos.absolute(), arguments.sseq and arguments.sseq.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        waits = [*metrics(photos, Path(scratch, "metrics"), sseq), *scans(photos, Path(scratch, "scans"))]
    for name, seconds in waits:
        print(f"{name:50}{seconds / 60:6.1f} minutes")


if __name__ == "__main__":
    main()
