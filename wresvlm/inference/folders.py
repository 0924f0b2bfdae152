"""Restoring a folder of photos, or one, without overwriting anything but this command's own earlier results."""

import struct
import zlib
from pathlib import Path

from wresvlm.core.console import log, progress
from wresvlm.core.errors import UserError, listing
from wresvlm.core.files import file_digest, write_bytes
from wresvlm.data.images import EXTENSIONS, Image, encode_image, list_images, read_image
from wresvlm.inference.naming import heat_map_name, output_names
from wresvlm.inference.pipeline import pipeline
from wresvlm.inference.restorer import Restorer

_PNG_HEADER = 33  # the signature and the IHDR chunk, which must come first


def _origin_chunk(photo: Path) -> bytes:
    """A PNG text chunk by which a later run knows the result of this very photo."""
    chunk = b"tEXt" + b"Comment\0wresvlm result of " + file_digest(photo).encode()
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def _is_result_of(photo: Path, target: Path) -> bool:
    chunk = _origin_chunk(photo)
    with target.open("rb") as file:
        return file.read(_PNG_HEADER + len(chunk)).endswith(chunk)


def _targets(photos: Path, out: Path, heat_maps: bool) -> dict[Path, Path]:
    if photos.is_file():
        if out.suffix.lower() in EXTENSIONS - {".png"} and not out.is_dir():
            raise UserError(f"-o {out}: results are PNG files; name a .png file or a folder")
        return {photos: out if out.suffix.lower() == ".png" else out / f"{photos.stem}.png"}
    if not photos.exists():
        raise UserError(f"{photos} does not exist")
    source, destination = photos.resolve(), out.resolve()
    if source == destination:
        raise UserError(f"{out} is the folder of the photos, which would be overwritten; choose another with -o")
    names = list_images(photos)
    if destination.is_relative_to(source):  # earlier results are not photos to restore
        names = [name for name in names if not (source / name).is_relative_to(destination)]
    return {photos / name: out / output for name, output in output_names(names, heat_maps=heat_maps).items()}


def plan(photos: Path, out: Path, heat_maps: bool = False, overwrite: bool = False) -> dict[Path, list[Path]]:
    """Each photo's files: its result, then its heat map if those are wanted."""
    files = {
        photo: [target, target.with_name(heat_map_name(target.name))] if heat_maps else [target]
        for photo, target in _targets(photos, out, heat_maps).items()
    }
    existing = [(photo, target) for photo, targets in files.items() for target in targets if target.exists()]
    originals = {photo.resolve() for photo in files}
    if clashes := [target for _, target in existing if target.resolve() in originals]:
        raise UserError(f"results would overwrite the photos themselves; choose another -o:{listing(clashes)}")
    if not overwrite and (others := [target for photo, target in existing if not _is_result_of(photo, target)]):
        raise UserError(
            "these files exist, and are not earlier results of the same photos; "
            f"choose another -o, or add --overwrite:{listing(others)}"
        )
    return files


def restore_files(restorer: Restorer, files: dict[Path, list[Path]]) -> None:
    """Photos that cannot be read do not stop the rest; they are raised together at the end."""

    def restore(photo: Path, image: Image) -> tuple[Image, ...]:
        try:
            return restorer.with_heat_map(image) if len(files[photo]) > 1 else (restorer(image),)
        except UserError as error:
            raise UserError(f"{photo}: {error}") from error

    def save(photo: Path, images: tuple[Image, ...]) -> None:
        for target, image in zip(files[photo], images, strict=True):
            png = encode_image(image)
            write_bytes(target, png[:_PNG_HEADER] + _origin_chunk(photo) + png[_PNG_HEADER:])

    outcomes = pipeline(files, read_image, restore, save, lambda image: image.size // 3, restorer.takes_two_of)
    failures = [outcome for outcome in progress(outcomes, "restoring", len(files)) if outcome is not None]
    log.info(f"restored {len(files) - len(failures)} of {len(files)} photos")
    if failures:
        raise UserError(f"{len(failures)} could not be restored:{listing(failures, len(failures))}")
