"""Reading every file once before training, so that a damaged one is named then and not hours later."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from wresvlm.core.cache import Cache
from wresvlm.core.errors import UserError
from wresvlm.core.files import file_digest
from wresvlm.data.datasets import ImageSet
from wresvlm.data.images import Image, read_image
from wresvlm.data.pairing import ground_truth_border


class Facts(NamedTuple):
    size: tuple[int, int]  # height, width
    digest: str  # of the file
    outline: int  # 256 bits of the picture that survive resizing and re-saving; 0 for a featureless one


def outline(image: Image) -> int:
    grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (64, 64), interpolation=cv2.INTER_AREA)
    if grey.std() < 2:
        return 0
    coarse = cv2.dct(grey.astype(np.float32))[1:17, 1:17]
    return int.from_bytes(np.packbits(coarse > 0).tobytes())


def _inspect(path: Path) -> list[Any] | str:
    try:
        image = read_image(path)
    except UserError as error:
        return str(error)
    return [*image.shape[:2], file_digest(path), outline(image)]


def _version(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:  # a broken link, which _inspect reports
        return str(path)
    return f"{path}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _inspect_all(pool: ThreadPoolExecutor, paths: Sequence[Path]) -> list[Any]:
    return list(pool.map(_inspect, paths))


def survey(sets: Iterable[ImageSet], cache: Cache) -> tuple[dict[Path, Facts], list[str]]:
    """The facts of each readable file, and a line for each unreadable file or pair of unequal sizes."""
    facts: dict[Path, Facts] = {}
    problems = []
    for each in sets:
        paths = list(dict.fromkeys(path for _, *files in each.samples for path in files if path))
        results = cache.map(
            "reading images",
            None,
            paths,
            identify=_version,
            load=ThreadPoolExecutor,
            compute=_inspect_all,
            chunk_size=256,
        )
        for path, result in zip(paths, results, strict=True):
            if isinstance(result, str):
                problems.append(result)
            else:
                facts[path] = Facts((result[0], result[1]), result[2], result[3])
        for _, lq, gt in each.samples:
            if gt is not None and lq in facts and gt in facts:
                try:
                    ground_truth_border(facts[lq].size, facts[gt].size, lq, gt)
                except UserError as error:
                    problems.append(str(error))
    return facts, list(dict.fromkeys(problems))
