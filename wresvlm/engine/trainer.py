"""The training loop."""

import copy
import math
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field, fields
from datetime import timedelta
from pathlib import Path
from typing import Any, NoReturn, Self

import torch
from torch import nn

from wresvlm.archs.weights import load_weights
from wresvlm.data.sampling import named_rng
from wresvlm.engine import checkpoints, run_folder
from wresvlm.engine.data_sets import LEFT_OUT_FILE, write_left_out
from wresvlm.engine.loader import batches, first_batch
from wresvlm.engine.logger import RunLogger, held_log
from wresvlm.engine.option_file import method_class
from wresvlm.engine.outcome import Outcome, PendingOutcome
from wresvlm.engine.resume import check_edits, describe_run
from wresvlm.engine.setup import Setup, folder_of, set_up
from wresvlm.engine.updater import Updater
from wresvlm.evaluation.options import ValOptions
from wresvlm.models.base import Phase
from wresvlm.models.options import TrainOptions
from wresvlm.pretrained.machine import download
from wresvlm.utils import distributed
from wresvlm.utils.console import log, progress
from wresvlm.utils.device import compute_dtype, device_name, is_out_of_memory
from wresvlm.utils.errors import UserError
from wresvlm.utils.files import plain, write_bytes
from wresvlm.utils.stages import stage

_STORED_AS = {"best_score": "best_merit"}  # in version 1 of the training state


@dataclass
class Progress:
    iteration: int = 0  # steps taken, across phases
    phase: int = 0
    step: int = 0  # steps taken in the phase
    skipped_in_a_row: dict[str, int] = field(default_factory=dict)  # for each kind of step, since kinds may alternate
    validation_due: bool = False
    best_score: float | None = None
    best_iteration: int = 0
    since_record: dict[str, tuple[float, int]] = field(default_factory=dict)  # each figure's sum and count

    def state_dict(self) -> dict[str, Any]:
        return {_STORED_AS.get(name, name): value for name, value in asdict(self).items()}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> Self:
        return cls(**{each.name: state[_STORED_AS.get(each.name, each.name)] for each in fields(cls)})


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM wait for the end of the step, so that it can be saved. A second Ctrl-C does not."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if (
            number == signal.SIGINT and received and distributed.world_size() == 1
        ):  # a launcher passes Ctrl-C on once more
            raise KeyboardInterrupt
        received.append(number)

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, note))
        yield received


class Trainer:
    def __init__(self, options: TrainOptions, setup: Setup) -> None:
        self.options, self.method, self.validator = options, setup.method, setup.validator
        self.folder = self.method.run.folder
        self.updater = Updater(self.method, options)
        self.setting = describe_run(options, self.method)
        self.progress = Progress()
        self.records: RunLogger | None = None
        self.val = ValOptions.model_validate(options.val or {})
        self._stored_best = -math.inf  # the score of net_g_best.pth, as it was found on a resume

    @property
    def _validated(self) -> nn.Module:
        ema = self.method.run.net_g_ema
        return self.method.net_g if ema is None else ema

    def try_out(self) -> None:
        """What would stop a step or a validation is met now, before anything is moved or written."""
        self.method.check()
        with stage("trying a step"):
            distributed.on_all(lambda: self.updater.try_out(first_batch(self.method)))
            if self.validator:
                self.validator.try_out(self._validated)

    def keep_best(self, measure_edited: bool) -> None:
        """The stored best weights are scored as this run now scores, so that only better ones replace them."""
        best, now = self.folder / "models" / "net_g_best.pth", self.progress
        if self.validator is None:
            return
        kept = best.with_name(f"net_g_best_until_{now.iteration}.pth")
        if measure_edited and distributed.on_main(lambda: best.exists() and not kept.exists()):
            distributed.on_main(lambda: write_bytes(kept, best.read_bytes()))
            log.info(f"validation has changed; the weights that were best until now are kept as {kept.name}")
        network, score = copy.deepcopy(self._validated), None
        try:
            distributed.on_all(lambda: load_weights(network, best))
        except UserError:  # there are none, or they are damaged
            pass
        else:
            score = self.validator.score(self.validator.run(network, None))
        self._stored_best = -math.inf if score is None else score
        now.best_score = None if score is None or now.best_score is None else min(score, now.best_score)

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
                self.updater.end_phase()

    def _seed(self, *moment: object) -> None:
        torch.manual_seed(int(named_rng(self.options.manual_seed, *moment).integers(2**63)))

    def _take_steps(self, phase: Phase) -> None:
        now, logger, accumulation = self.progress, self.options.logger, self.options.train.accumulation
        started, first = time.monotonic(), now.step
        source = batches(self.method, phase, first, now.iteration - first, accumulation)
        pending: list[PendingOutcome] = []
        with closing(source), _stop_requests() as signals:
            for step in progress(range(first, phase.steps), phase.name, total=phase.steps, done=first):
                with stage("first steps") if step == first else stage(f"steps of {phase.name}", per=phase.name):
                    parts = [next(source) for _ in range(accumulation)]
                    self._seed(now.iteration, distributed.rank())
                    pending.append(self.updater.step(parts, phase, step, now.iteration + 1, wish_to_stop=bool(signals)))
                now.iteration, now.step = now.iteration + 1, step + 1
                last = now.step == phase.steps
                recorded, saved = (
                    last or now.iteration % n == 0 for n in (logger.print_freq, logger.save_checkpoint_freq)
                )
                now.validation_due = self.validator is not None and (last or now.iteration % self.val.val_freq == 0)

                # A step is counted once the next is queued, so that the device never runs dry, unless it is needed now.
                stop = bool(signals) and distributed.world_size() == 1
                while len(pending) > (0 if stop or recorded or saved or now.validation_due else 1):
                    self._count(outcome := pending.pop(0).wait())
                    stop |= outcome.stop

                if recorded:
                    left = (time.monotonic() - started) / (now.step - first) * (phase.steps - now.step)
                    self._record(phase, self.updater.rate("g", phase, step), timedelta(seconds=round(left)))
                # Before validating, so that a failure there costs no steps.
                if saved or stop:
                    self._save([phase.name] if last and len(self.method.phases) > 1 else [])
                if stop:
                    self._stop()
                self._validate(phase, saved)
        if phase != self.method.phases[-1] and any(distributed.gather(bool(signals))):
            self._stop()

    def _stop(self) -> NoReturn:
        log.warning(f"saved step {self.progress.iteration}; continue with --auto_resume")
        raise KeyboardInterrupt

    def _count(self, outcome: Outcome) -> None:
        now, kind = self.progress, " ".join(outcome.scalars)
        streak = now.skipped_in_a_row[kind] = now.skipped_in_a_row.get(kind, 0) + 1 if outcome.not_finite else 0
        if outcome.not_finite:
            cause = f"{', '.join(outcome.not_finite)} is not finite"
            if streak >= self.options.train.max_skipped_steps:
                raise UserError(f"stopped after {streak} skipped steps in a row: {cause}")
            log.warning(f"skipped step {outcome.iteration}: {cause}")
            return
        for name, value in outcome.scalars.items():
            total, count = now.since_record.get(name, (0.0, 0))
            now.since_record[name] = total + value, count + 1

    def _record(self, phase: Phase, lr: float, time_left: timedelta) -> None:
        means = {name: total / count for name, (total, count) in self.progress.since_record.items()}
        scalars = {"lr": lr} | means | self.method.report()
        self.progress.since_record = {}
        if self.records:
            self.records.write("metrics", self.progress.iteration, phase.name, scalars, f"  ({time_left} left)")

    def _validate(self, phase: Phase, saved: bool) -> None:
        """If it is due. A state that was `saved` at this step is brought up to date."""
        now = self.progress
        if not now.validation_due or self.validator is None:
            return
        images = self.folder / "visualization" / str(now.iteration) if self.val.save_img else None
        with stage("validating", per="validated images"):
            scores = self.validator.run(self._validated, images)
        if self.records:
            scalars = {f"{name}/{metric}": value for name, each in scores.items() for metric, value in each.items()}
            self.records.write("validation", now.iteration, phase.name, scalars)
        now.validation_due, score = False, self.validator.score(scores)
        if score is not None and (now.best_score is None or score > now.best_score):
            now.best_score, now.best_iteration = score, now.iteration
            self._save(["best"] if score >= self._stored_best else [])
        elif saved:
            self._save([])

    def _save(self, aliases: list[str]) -> None:
        state = {
            "progress": self.progress.state_dict(),
            "setting": self.setting,
            "updater": self.updater.state_dict(),
            "method": self.method.state_dict(),
        }

        def write() -> None:
            checkpoints.write_checkpoint(self.folder, state, self.options.network_g, [*aliases, "latest"])
            kept = checkpoints.prune(self.folder, self.options.logger.keep_checkpoints)
            self.method.delete_unused_files(state["method"] for state in checkpoints.readable_states(kept))

        with stage("saving checkpoints", per="checkpoints"):
            distributed.on_main(write)

    def resume(self, state: dict[str, Any]) -> bool:
        """Returns whether validation has been edited."""
        edited = check_edits(state, self.setting, self.options, self.method)
        self.progress = Progress.from_state_dict(state["progress"])
        self.method.load_state_dict(state["method"])
        self.updater.load_state_dict(state["updater"])
        log.info(f"resuming after step {self.progress.iteration}")
        return any(key.startswith(("val:metrics", "val:best", "images:val")) for key in edited)


@contextmanager
def _memory_remedies(advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(f"training ran out of memory. {advice}. These can be changed on a resume") from error


def train(options: TrainOptions, auto_resume: bool = False) -> Path:
    """Returns the file of the last weights."""
    device, folder = distributed.start(options.num_gpu), folder_of(options)
    with (
        held_log() as held,
        run_folder.holding(folder),
        _memory_remedies(method_class(options.model_type).memory_advice),
    ):
        dtype = str(compute_dtype(device, options.precision)).removeprefix("torch.")
        log.info(f"training on {device_name(device)} in {dtype}; ranks: {distributed.world_size()}")
        state = distributed.on_main(lambda: run_folder.state_to_resume(folder, options.path.resume_state, auto_resume))
        setup = set_up(options, resuming=state is not None)
        trainer, method = Trainer(options, setup), setup.method
        measure_edited = bool(state and trainer.resume(checkpoints.read_state(state)))
        download(setup.models)
        trainer.try_out()

        def open_folder() -> None:
            now = trainer.progress
            if state:
                run_folder.continue_from(folder, state, method.edited_files + method.state_files)
            else:
                run_folder.start_afresh(folder, method.edited_files)
            run_folder.record_setting(folder, plain(options), device)
            used = (each for sets in method.run.sets.values() for each in sets.values())
            write_left_out(folder / LEFT_OUT_FILE, used)
            trainer.records = RunLogger(folder, now.iteration, now.validation_due, options.logger.use_tb_logger, held)

        distributed.on_main(open_folder)
        trainer.keep_best(measure_edited)
        method.prepare()
        trainer.train()
        log.info(f"finished after {trainer.progress.iteration} steps")
    return folder / "models" / "net_g_latest.pth"
