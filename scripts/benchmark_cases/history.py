"""Baselines from the git history. They are kept in `build/`, which can be copied to a machine that lacks it."""

import subprocess
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import torch

from wresvlm.utils.files import write_bytes

ROOT = Path(__file__).parents[2]
_RELEASE = "794b93d"


def _git(*arguments: str) -> bytes:
    return subprocess.check_output(["git", "-C", ROOT, *arguments])


def _files(commit: str, *folders: str) -> dict[str, bytes]:
    paths = _git("ls-tree", "-r", "--name-only", commit, *folders).decode().splitlines()
    return {path: _git("show", f"{commit}:{path}") for path in paths}


def _kept(name: str, find: Callable[[], dict[str, bytes]]) -> Path:
    if not (folder := ROOT / "build" / name).is_dir():
        for path, content in find().items():
            write_bytes(folder.with_suffix(".partial") / path, content)
        folder.with_suffix(".partial").rename(folder)
    return folder


def released_tree() -> Path:
    return _kept(_RELEASE, lambda: _files(_RELEASE, "wresvlm", "options"))


def first_version(name: str) -> torch.nn.Module:
    """A network from the commit that added DehazeFormer, before any tuning."""

    def runnable(code: bytes) -> bytes:
        moved = code.replace(b"wresvlm.archs", b"first_archs").replace(b"core.errors", b"utils.errors")
        return moved.replace(b"@NETWORKS.register\n", b"")

    def sources() -> dict[str, bytes]:
        commit = _git("log", "--diff-filter=A", "--format=%H", "--", "wresvlm/archs/dehazeformer.py").split()[-1]
        return {Path(path).name: runnable(code) for path, code in _files(commit.decode(), "wresvlm/archs").items()}

    sys.path.append(str(_kept("first_archs", sources).parent))
    network: torch.nn.Module = getattr(import_module(f"first_archs.{name.lower()}"), name)()
    return network
