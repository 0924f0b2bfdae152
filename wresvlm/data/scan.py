"""Checking every file once before training, so that a damaged one is named then and not hours later."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from wresvlm.data.datasets import ImageSet, Sample
from wresvlm.data.decoding import as_shown, open_picture, upright_size
from wresvlm.data.pairing import ground_truth_border
from wresvlm.utils import distributed, stages
from wresvlm.utils.cache import Cache
from wresvlm.utils.errors import UserError
from wresvlm.utils.files import digest
from wresvlm.utils.workers import start_worker, usable_cores

_PNG_METADATA = b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp"  # these may follow the pixels
# Most of a small file's time is spent in Python, where threads take turns. Processes need seconds to start.
_FILES_WORTH_PROCESSES, _MOST_PROCESSES, _FILES_AT_ONCE = 5000, 16, 16


class ImageInfo(NamedTuple):
    size: tuple[int, int]  # height, width
    digest: str  # of the file


def _inspect(path: Path) -> list[Any]:
    """Opening a PNG compares its checksums, and a JPEG decoded at an eighth of its size has had all its bytes read."""
    with open_picture(path) as picture:
        content = path.read_bytes()
        if picture.format == "PNG" and any(marker in content for marker in _PNG_METADATA):
            picture.load()
        size = upright_size(picture)
        if picture.format in ("JPEG", "MPO"):
            picture.draft("L", (1, 1))
            picture.load()
        elif picture.format != "PNG":
            size = as_shown(picture).shape[:2]
        return [*size, digest(content)]


def _version(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:  # reading it says why
        return str(path)
    return f"{path}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _attempt(read: Callable[[Path], Any], path: Path) -> Any:
    try:
        return read(path)
    except UserError as error:
        if isinstance(error.__cause__, MemoryError):  # no reason to call the file unreadable and leave it out
            raise
        return UserError(str(error))


def _readers(files: int) -> Executor:
    processes = min(usable_cores(), _MOST_PROCESSES)
    if files < _FILES_WORTH_PROCESSES or processes == 1:
        return ThreadPoolExecutor()
    return ProcessPoolExecutor(processes, initializer=start_worker)


def read_each(
    stage: str, read: Callable[[Path], Any], paths: Sequence[Path], cache: Cache
) -> tuple[dict[Path, Any], dict[Path, str]]:
    """What `read` gives for each file, remembered until the file changes; and why it failed for the others.

    A failure is never remembered, since it may be the machine's and not the file's.
    """
    attempt, readers = partial(_attempt, read), partial(_readers, len(paths))

    def successes(pool: Executor, chunk: Sequence[Path]) -> list[Any]:
        try:
            results = list(pool.map(attempt, chunk, chunksize=_FILES_AT_ONCE))
        except BrokenExecutor as error:
            raise UserError(
                f"a process was killed while {stage}, perhaps for lack of memory; a new start continues"
            ) from error
        return [None if isinstance(result, UserError) else result for result in results]

    with stages.stage(stage, per="files"):
        stored = cache.map(stage, "2", paths, identify=_version, load=readers, compute=successes, chunk_size=1024)
    results = dict(zip(paths, stored, strict=True))
    failed = [path for path, result in results.items() if result is None]
    with ThreadPoolExecutor() as pool:
        results.update(
            zip(failed, distributed.map_sharded(lambda mine: list(pool.map(attempt, mine)), failed), strict=True)
        )
    return results, {path: str(results.pop(path)) for path in failed if isinstance(results[path], UserError)}


def files_of(samples: Iterable[Sample]) -> list[Path]:
    return list(dict.fromkeys(path for _, *files in samples for path in files if path))


def scan(samples: Iterable[Sample], cache: Cache) -> tuple[dict[Path, ImageInfo], dict[Path, str]]:
    """The size and digest of each readable file, and why each other file cannot be read."""
    results, failures = read_each("reading images", _inspect, files_of(samples), cache)
    return {path: ImageInfo((height, width), name) for path, (height, width, name) in results.items()}, failures


def unequal_pairs(samples: Iterable[Sample], image_info: dict[Path, ImageInfo]) -> list[str]:
    problems = []
    for _, lq, gt in samples:
        if gt is not None and lq in image_info and gt in image_info:
            try:
                ground_truth_border(image_info[lq].size, image_info[gt].size, lq, gt)
            except UserError as error:
                problems.append(str(error))
    return problems


def scan_sets(sets: Iterable[ImageSet], cache: Cache) -> tuple[dict[Path, ImageInfo], list[str]]:
    """The size and digest of each readable file, and a line for each unreadable file or pair of unequal sizes."""
    samples = [sample for each in sets for sample in each.samples]
    image_info, failures = scan(samples, cache)
    return image_info, [*failures.values(), *unequal_pairs(samples, image_info)]
