"""Writing files so that a kill or a full disk never leaves half of one, and telling when inputs changed."""

import hashlib
import itertools
import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout
from pydantic_core import to_jsonable_python

from wresvlm.core.errors import UserError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` only once it is complete."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"could not write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))


def read_text(path: Path) -> str:
    """A text file that a user may have saved: UTF-8, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def plain(value: Any) -> Any:
    """Checked options as dicts, lists, numbers and strings."""
    return to_jsonable_python(value, fallback=repr)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(plain(value), indent=2) + "\n")


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def fingerprint(*parts: Any) -> str:
    """A short name that changes whenever one of the options or values in `parts` does."""
    return digest(json.dumps(plain(parts), sort_keys=True).encode())


def check_format(found: object, known: int, path: Path) -> None:
    if found != known:
        raise UserError(f"{path} has format version {found}, but this release reads {known}; upgrade wresvlm")


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet shows as text and never runs as a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else text


def from_spreadsheet_text(cell: str) -> str:
    return cell[1:] if spreadsheet_text(cell[1:]) == cell else cell


def archive_folder(folder: Path) -> Path:
    """Rename a folder as BasicSR does, and return its new path."""
    stamp = f"{folder.name}_archived_{time.strftime('%Y%m%d_%H%M%S')}"
    names = (folder.with_name(stamp + (f"_{number}" if number else "")) for number in itertools.count())
    return folder.rename(next(name for name in names if not name.exists()))


def lock_folder(folder: Path) -> FileLock:
    """Claim an output folder until the lock is released or the process ends, however it ends."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(f"another process is working in {folder}; stop it, or choose another name") from None
    return lock
