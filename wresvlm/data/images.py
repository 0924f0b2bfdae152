"""Image files. In memory an image is upright 8-bit RGB: height x width x 3."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray

from wresvlm.core.console import log
from wresvlm.core.errors import UserError
from wresvlm.core.files import write_bytes

Image = NDArray[np.uint8]

EXTENSIONS = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
MAX_PIXELS = 150_000_000
_UNREAD = (".heic", ".heif", ".avif", ".gif", ".jxl", ".dng", ".cr2", ".nef", ".arw")
_JUNK_FOLDERS = frozenset({"__MACOSX", "@eaDir"})


def list_images(folder: Path) -> list[str]:
    """The images at any depth below `folder`, as sorted relative paths with forward slashes."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder" if folder.exists() else f"the folder {folder} does not exist")
    found, unread = [], []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _JUNK_FOLDERS]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [prefix + name for name in files if name[0] != "." and name[name.rfind(".") :].lower() in EXTENSIONS]
        unread += [name for name in files if name[0] != "." and name.lower().endswith(_UNREAD)]
    if unread:
        log.warning(f"passed over {len(unread)} photos in {folder}, such as {unread[0]}; convert them to JPEG or PNG")
    if not found:
        raise UserError(f"there are no images in {folder}")
    return sorted(found)


def _refuse_if_huge(path: Path) -> None:
    """Reads the header alone, so the refusal is quick."""
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(path) as header:
            if header.width * header.height <= MAX_PIXELS:
                return
    except PIL.Image.DecompressionBombError:
        pass
    raise UserError(f"{path}: past the limit of {MAX_PIXELS // 10**6} megapixels")


def read_image(path: Path) -> Image:
    try:
        _refuse_if_huge(path)
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
    except (OSError, cv2.error) as error:
        if reason := getattr(error, "strerror", None):
            raise UserError(f"{path}: {reason}") from error
        image = None
    if image is None:
        raise UserError(f"{path}: empty, truncated or not an image")
    return np.asarray(image)


def encode_image(image: Image, extension: str = ".png") -> bytes:
    return bytes(cv2.imencode(extension, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1])


def write_image(path: Path, image: Image) -> None:
    write_bytes(path, encode_image(image, path.suffix))


def to_unit(pixels: torch.Tensor) -> torch.Tensor:
    """N x H x W x 3 in 8 bits to N x 3 x H x W in 0..1, which stays channels-last in memory."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def to_tensor(images: Sequence[Image], device: torch.device | str = "cpu") -> torch.Tensor:
    return to_unit(torch.from_numpy(np.stack(images)).to(device))


def to_images(batch: torch.Tensor) -> list[Image]:
    """Clamped and rounded: the very pixels that would be saved."""
    pixels = batch.detach().float().clamp(0, 1).mul_(255).round_().byte()
    return list(pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy())
