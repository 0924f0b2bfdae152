"""What a run writes as it goes: train.log, metrics.jsonl, validation.jsonl and TensorBoard."""

import json
import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from logging.handlers import MemoryHandler
from pathlib import Path
from typing import Any

from wresvlm.core.console import log
from wresvlm.core.files import write_text


@contextmanager
def held_log() -> Iterator[MemoryHandler]:
    """Keeps the start-up's log lines until the run has a folder to write them to."""
    handler = MemoryHandler(capacity=1)
    log.addHandler(handler)
    try:
        yield handler
    finally:
        log.removeHandler(handler)
        handler.close()


def _drop_records_after(path: Path, iteration: int) -> None:
    """A resumed run writes them again. A line that a kill cut short has no newline."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    write_text(path, "".join(f"{line}\n" for line in lines if json.loads(line)["iter"] <= iteration))


class Records(ExitStack):
    """For the main rank."""

    def __init__(
        self, folder: Path, iteration: int, validation_due: bool, tensorboard: bool, held: MemoryHandler
    ) -> None:
        super().__init__()
        self._folder = folder
        _drop_records_after(folder / "metrics.jsonl", iteration)
        _drop_records_after(folder / "validation.jsonl", iteration - validation_due)
        log_file = logging.FileHandler(folder / "train.log", encoding="utf-8", errors="backslashreplace")
        log_file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        self.callback(log_file.close)
        held.setTarget(log_file)
        self._board = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = self.enter_context(SummaryWriter(str(folder / "tensorboard"), purge_step=iteration + 1))

    def write(self, kind: str, iteration: int, phase: str, figures: dict[str, float], remark: str = "") -> None:
        record: dict[str, Any] = {name: value if math.isfinite(value) else None for name, value in figures.items()}
        with (self._folder / f"{kind}.jsonl").open("a") as file:
            file.write(json.dumps({"iter": iteration, "phase": phase} | record) + "\n")
        for name, value in figures.items():
            if self._board:
                self._board.add_scalar(f"{kind}/{name}", value, iteration)
        shown = "  ".join(f"{name} {value:.4g}" for name, value in figures.items())
        log.info(f"[{phase} {iteration}] {shown}{remark}")
