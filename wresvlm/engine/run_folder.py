"""experiments/<name>: whatever an earlier run left there is continued or set aside, never overwritten."""

import importlib.metadata
import platform
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml

from wresvlm.core import ranks
from wresvlm.core.console import log
from wresvlm.core.files import PARTIAL_SUFFIX, archive_folder, lock_folder, write_json, write_text
from wresvlm.engine.checkpoints import iteration_of, list_states

_LIBRARIES = "wresvlm", "torch", "torchvision", "accelerate", "transformers", "open_clip_torch", "numpy"


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keeps a second job out of the folder. Every rank enters it."""
    with ExitStack() as stack:

        def claim() -> None:
            stack.callback(lock_folder(folder).release)

        ranks.on_main(claim)
        yield


def has_run(folder: Path) -> bool:
    return (folder / "models").exists() or (folder / "metrics.jsonl").exists()


def _archive(folder: Path) -> Path:
    archived = archive_folder(folder)
    log.warning(f"moved the earlier run to {archived}; --auto_resume would have continued it")
    return archived


def start_afresh(folder: Path, edited_files: Iterable[str]) -> None:
    archived = _archive(folder) if has_run(folder) else None
    folder.mkdir(exist_ok=True)
    for name in edited_files:
        if archived and (archived / name).exists():
            shutil.copy(archived / name, folder / name)


def continue_from(folder: Path, state: Path, iteration: int) -> None:
    """Any state but this run's newest starts a branch: a copy of its run up to that point."""
    source = state.resolve().parents[1]
    if [path.resolve() for path in list_states(folder)[-1:]] != [state.resolve()]:
        if has_run(folder):
            own, archived = source == folder.resolve(), _archive(folder)
            source = archived if own else source

        def later(_: str, names: list[str]) -> list[str]:
            return [name for name in names if (iteration_of(Path(name)) or 0) > iteration or name == "net_g_latest.pth"]

        if state.parent.name == "training_states":
            shutil.copytree(source, folder, ignore=later, dirs_exist_ok=True)
    for leftover in folder.rglob(f".*{PARTIAL_SUFFIX}"):
        leftover.unlink()


def record_setting(folder: Path, options: dict[str, Any], device: object) -> None:
    write_text(folder / "options.yml", yaml.safe_dump(options, sort_keys=False, allow_unicode=True))
    installed = {each.name.replace("-", "_"): each.version for each in importlib.metadata.distributions()}
    versions = {"python": platform.python_version()} | {name: installed.get(name) for name in _LIBRARIES}
    setting = {"command": shlex.join(sys.argv), "versions": versions, "ranks": ranks.count(), "device": str(device)}
    write_json(folder / "run.json", setting)
