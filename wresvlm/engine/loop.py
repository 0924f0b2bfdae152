"""The training loop."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, NoReturn

import torch

from wresvlm.core import ranks
from wresvlm.core.console import log, progress
from wresvlm.core.errors import UserError
from wresvlm.core.files import plain
from wresvlm.data.sampling import named_rng
from wresvlm.engine import checkpoints, run_folder
from wresvlm.engine.batches import batches
from wresvlm.engine.edits import check_edits, describe_setting
from wresvlm.engine.records import Records, held_log
from wresvlm.engine.setup import build_method, folder_of
from wresvlm.engine.updater import Outcome, Updater
from wresvlm.evaluation.options import ValOptions
from wresvlm.evaluation.validation import Validator
from wresvlm.models.base import Method, Phase
from wresvlm.models.options import TrainOptions


@dataclass
class Progress:
    iteration: int = 0  # steps taken, across phases
    phase: int = 0
    step: int = 0  # steps taken in the phase
    skipped_in_a_row: dict[str, int] = field(default_factory=dict)  # for each kind of step, since kinds may alternate
    validation_due: bool = False
    best_merit: float | None = None
    best_iteration: int = 0
    since_record: dict[str, tuple[float, int]] = field(default_factory=dict)  # each figure's sum and count


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM wait for the end of the step, so that it can be saved. A second Ctrl-C does not."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and received and ranks.count() == 1:  # a launcher passes Ctrl-C on once more
            raise KeyboardInterrupt
        received.append(number)

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, note))
        yield received


class Trainer:
    def __init__(self, options: TrainOptions, method: Method) -> None:
        self.options, self.method, self.folder = options, method, method.run.folder
        self.updater = Updater(method, options)
        self.setting = describe_setting(options, method)
        self.progress = Progress()
        self.records: Records | None = None
        self.val = ValOptions.model_validate(options.val or {})
        run, self.validator = method.run, None
        if run.sets["val"]:
            self.validator = Validator(run.sets["val"], self.val, run.device, options.precision, run.cache)

    def train(self) -> None:
        self._validate(self.method.phases[self.progress.phase], saved=True)
        for number in range(self.progress.phase, len(self.method.phases)):
            phase = self.method.phases[number]
            if number > self.progress.phase:
                self.progress.phase, self.progress.step = number, 0
            if self.progress.step == phase.steps:
                continue
            if self.progress.step == 0:
                self._seed(phase.name)
                self.method.begin(phase)
                self.updater.restart_optimizers()
            with self.method.during(phase):
                self._take_steps(phase)

    def _seed(self, *moment: object) -> None:
        torch.manual_seed(int(named_rng(self.options.manual_seed, *moment).integers(2**63)))

    def _take_steps(self, phase: Phase) -> None:
        now, logger, accumulation = self.progress, self.options.logger, self.options.train.accumulation
        started, first = time.monotonic(), now.step
        source = batches(self.method, phase, first, now.iteration - first, accumulation)
        with closing(source), _stop_requests() as signals:
            for step in progress(range(first, phase.steps), phase.name, total=phase.steps, done=first):
                parts = [next(source) for _ in range(accumulation)]
                self._seed(now.iteration, ranks.index())
                outcome = self.updater.step(parts, phase, step, now.iteration + 1, wish_to_stop=bool(signals))
                now.iteration, now.step = now.iteration + 1, step + 1
                self._count(outcome)

                last = now.step == phase.steps
                if last or now.iteration % logger.print_freq == 0:
                    left = (time.monotonic() - started) / (now.step - first) * (phase.steps - now.step)
                    self._record(phase, self.updater.rate("g", phase, step), timedelta(seconds=round(left)))
                now.validation_due = self.validator is not None and (last or now.iteration % self.val.val_freq == 0)
                # Before validating, so that a failure there costs no steps.
                if saved := last or outcome.stop or now.iteration % logger.save_checkpoint_freq == 0:
                    self._save([phase.name] if last and len(self.method.phases) > 1 else [])
                if outcome.stop:
                    self._stop()
                self._validate(phase, saved)
        if phase != self.method.phases[-1] and any(ranks.gather(bool(signals))):
            self._stop()

    def _stop(self) -> NoReturn:
        log.warning(f"saved step {self.progress.iteration}; continue with --auto_resume")
        raise KeyboardInterrupt

    def _count(self, outcome: Outcome) -> None:
        now, kind = self.progress, " ".join(outcome.figures)
        streak = now.skipped_in_a_row[kind] = now.skipped_in_a_row.get(kind, 0) + 1 if outcome.not_finite else 0
        if outcome.not_finite:
            cause = f"{', '.join(outcome.not_finite)} is not finite"
            if streak >= self.options.train.max_skipped_steps:
                raise UserError(f"stopped after {streak} skipped steps in a row: {cause}")
            log.warning(f"skipped step {now.iteration}: {cause}")
            return
        for name, value in outcome.figures.items():
            total, count = now.since_record.get(name, (0.0, 0))
            now.since_record[name] = total + value, count + 1

    def _record(self, phase: Phase, lr: float, time_left: timedelta) -> None:
        means = {name: total / count for name, (total, count) in self.progress.since_record.items()}
        figures = {"lr": lr} | means | self.method.report()
        self.progress.since_record = {}
        if self.records:
            self.records.write("metrics", self.progress.iteration, phase.name, figures, f"  ({time_left} left)")

    def _validate(self, phase: Phase, saved: bool) -> None:
        """If it is due. A state that was `saved` at this step is brought up to date."""
        now, ema = self.progress, self.method.run.net_g_ema
        if not now.validation_due or self.validator is None:
            return
        images = self.folder / "visualization" / str(now.iteration) if self.val.save_img else None
        scores = self.validator.run(self.method.net_g if ema is None else ema, images)
        if self.records:
            figures = {f"{name}/{metric}": value for name, each in scores.items() for metric, value in each.items()}
            self.records.write("validation", now.iteration, phase.name, figures)
        now.validation_due, merit = False, self.validator.merit(scores)
        if merit is not None and (now.best_merit is None or merit > now.best_merit):
            now.best_merit, now.best_iteration = merit, now.iteration
            self._save(["best"])
        elif saved:
            self._save([])

    def _save(self, aliases: list[str]) -> None:
        state = {
            "progress": asdict(self.progress),
            "setting": self.setting,
            "updater": self.updater.state_dict(),
            "method": self.method.state_dict(),
        }

        def write() -> None:
            checkpoints.write_checkpoint(self.folder, state, self.options.network_g, [*aliases, "latest"])
            kept = checkpoints.prune(self.folder, self.options.logger.keep_checkpoints)
            self.method.saved(checkpoints.read_state(path, lazily=True)["method"] for path in kept)

        ranks.on_main(write)

    def resume(self, state: dict[str, Any]) -> None:
        edited = check_edits(state, self.setting, self.method)
        self.progress = Progress(**state["progress"])
        if any(key.startswith(("val:metrics", "val:best", "images:val")) for key in edited):
            self.progress.best_merit = None  # it was measured in another way
        self.method.load_state_dict(state["method"])
        self.updater.load_state_dict(state["updater"])
        log.info(f"resuming after step {self.progress.iteration}")


def _state_to_resume(options: TrainOptions, auto_resume: bool) -> Path | None:
    """`path:resume_state` counts once: a run that has started from it goes on from its own states."""
    named, own = options.path.resume_state, checkpoints.list_states(folder_of(options))
    if not (auto_resume and own):
        return named
    obeyed = named and checkpoints.read_state(own[-1], lazily=True)["setting"]["values"].get("path:resume_state")
    return own[-1] if named is None or obeyed == str(named) else named


def train(options: TrainOptions, auto_resume: bool = False) -> None:
    ranks.start(options.num_gpu)
    folder = folder_of(options)
    with held_log() as held, run_folder.holding(folder), ExitStack() as stack:
        state = ranks.on_main(lambda: _state_to_resume(options, auto_resume))
        method = build_method(options, resuming=state is not None)
        trainer = Trainer(options, method)
        if state:
            trainer.resume(checkpoints.read_state(state))
        method.check()

        def open_folder() -> bool:
            now, has_best = trainer.progress, False
            if state:
                has_best = run_folder.continue_from(folder, state, method.edited_files + method.state_files)
            else:
                run_folder.start_afresh(folder, method.edited_files)
            run_folder.record_setting(folder, plain(options), method.run.device)
            records = Records(folder, now.iteration, now.validation_due, options.logger.use_tb_logger, held)
            trainer.records = stack.enter_context(records)
            return has_best

        if not ranks.on_main(open_folder):
            trainer.progress.best_merit = None
        trainer.train()
        log.info(f"finished; the weights are in {folder / 'models' / 'net_g_latest.pth'}")
