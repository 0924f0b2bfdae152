"""experiments/<name>: whatever an earlier run left there is continued or set aside, never overwritten."""

import importlib.metadata
import platform
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from wresvlm.core import ranks
from wresvlm.core.console import log
from wresvlm.core.files import PARTIAL_SUFFIX, archive_folder, lock_folder, write_json, write_text
from wresvlm.engine.checkpoints import list_states, read_state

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


def _branch(folder: Path, source: Path, state: dict[str, Any], method_files: Iterable[str]) -> None:
    """Copy what the run in `source` had made by the time of `state`, and nothing that it made later."""
    now, states = state["progress"], list_states(source)
    phases = state["setting"]["phases"]
    finished = phases[: now["phase"] + (now["step"] == phases[now["phase"]][1])]
    earlier = [path.stem for path in states if int(path.stem) <= now["iteration"]]
    weights = [*earlier, *(name for name, _ in finished)]
    if states and read_state(states[-1], lazily=True)["progress"]["best_iteration"] == now["best_iteration"]:
        weights.append("best")
    names = [*method_files, "metrics.jsonl", "validation.jsonl", *(f"models/net_g_{name}.pth" for name in weights)]
    for name in names + [f"training_states/{number}.state" for number in earlier]:
        if (source / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            copy = partial(shutil.copytree, dirs_exist_ok=True) if (source / name).is_dir() else shutil.copy
            copy(source / name, folder / name)


def continue_from(folder: Path, state: Path, method_files: Iterable[str]) -> bool:
    """Any state but this run's newest starts a branch. Returns whether the best weights so far are at hand."""
    if [path.resolve() for path in list_states(folder)[-1:]] != [state.resolve()]:
        source, content = state.resolve().parents[1], read_state(state, lazily=True)
        if has_run(folder):
            own, archived = source == folder.resolve(), _archive(folder)
            source = archived if own else source
        _branch(folder, source, content, method_files)
    for leftover in folder.rglob(f".*{PARTIAL_SUFFIX}"):
        leftover.unlink()
    return (folder / "models" / "net_g_best.pth").exists()


def record_setting(folder: Path, options: dict[str, Any], device: object) -> None:
    write_text(folder / "options.yml", yaml.safe_dump(options, sort_keys=False, allow_unicode=True))
    installed = {each.name.replace("-", "_"): each.version for each in importlib.metadata.distributions()}
    versions = {"python": platform.python_version()} | {name: installed.get(name) for name in _LIBRARIES}
    setting = {"command": shlex.join(sys.argv), "versions": versions, "ranks": ranks.count(), "device": str(device)}
    write_json(folder / "run.json", setting)
