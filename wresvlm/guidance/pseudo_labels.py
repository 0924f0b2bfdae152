"""Pseudo-labelling from start to end: the experts, the candidates, and the bank that they fill."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from wresvlm.core.console import log
from wresvlm.core.errors import UserError, located
from wresvlm.core.files import fingerprint
from wresvlm.core.hardware import release_memory
from wresvlm.core.registry import RATERS
from wresvlm.data.images import Image
from wresvlm.guidance.audit import Audit, audit
from wresvlm.guidance.bank import Bank
from wresvlm.guidance.bank_page import write_bank_page
from wresvlm.guidance.candidates import CANDIDATES, Source
from wresvlm.guidance.curator import Curator
from wresvlm.guidance.judging import Entry, cut_from_whole, enter, judge
from wresvlm.guidance.options import GuidanceOptions
from wresvlm.guidance.raters import Rater, RaterContext
from wresvlm.guidance.views import View

Teacher = Callable[[Image], Image]


def build_expert(options: GuidanceOptions, name: str, context: RaterContext) -> Rater:
    with located(f"guidance:experts:{name}"):
        expert: Rater = RATERS.build(options.experts[name], context)
    return expert


def audit_expert(expert: Rater, options: GuidanceOptions, context: RaterContext) -> Audit:
    expert.prepare()
    return audit(expert, context.real_views, context, options.audit.pairs_per_kind)


class PseudoLabels:
    def __init__(self, options: GuidanceOptions, folder: Path, context: RaterContext) -> None:
        self.options, self.context, self.views = options, context, context.real_views
        for_experts = replace(context, device=torch.device(options.rater_device or context.device))
        self.experts = {name: build_expert(options, name, for_experts) for name in options.experts}
        self.sources: dict[str, Source] = {name: CANDIDATES.build(each) for name, each in options.candidates.items()}
        for name, block in options.candidates.items():
            if "path" in block and Path(block["path"]).resolve().is_relative_to(folder.parent.resolve()):
                raise UserError(f"guidance:candidates:{name}: it is in this run's own folder; give the run a new name")
        self.bank = Bank(folder, [view.key for view in self.views])
        self.curator = Curator(self.bank, options.screen, deferred=options.rate_every > 1)
        self.online = options.online_in(1)
        self._scored_by = ""  # the fingerprint of the rater whose scores the bank holds

    def check(self) -> None:
        """Refuses a faulty source of candidates, and an expert that cannot tell more weather from less."""
        for name, source in self.sources.items():
            with located(f"guidance:candidates:{name}"):
                if not self.bank.labels:
                    source.check(self.views, self.context.cache)
        for name in self.options.general_experts:
            with located(f"guidance:experts:{name}"):
                result = audit_expert(self.experts[name], self.options, self.context)
                result.require(self.options.audit.minimum)
            log.info(result.table())

    def _enter_source(self, name: str, teacher: Teacher | None) -> list[Entry]:
        source = self.sources[name]
        restore = source.open(self.context.device, self.context.precision)

        def in_turn(view: View, photo: Image) -> Image | None:
            result = restore(view, teacher(photo) if teacher and source.teacher == "first" else photo)
            return teacher(result) if teacher and source.teacher == "last" and result is not None else result

        return enter(self.bank, self.views, name, cut_from_whole(in_turn))

    def begin_round(self, number: int, iteration: int, teacher: Teacher | None) -> list[Entry]:
        """Seed the bank or, in later rounds, judge it against the teacher's outputs, which are returned."""
        outputs: list[Entry] = []
        if teacher:
            outputs = enter(self.bank, self.views, "teacher", lambda view, photo: teacher(view.cut(photo)))
        entries = list(outputs)
        if not self.bank.labels:
            entries += [entry for name in self.sources for entry in self._enter_source(name, teacher)]
            release_memory()
        self._judge(entries, self.options.online_in(number), iteration)
        self.bank.mark(iteration, f"round {number}")
        return outputs

    def _judge(self, entries: Sequence[Entry], online: str, iteration: int) -> None:
        known = {name for name, expert in self.experts.items() if fingerprint(expert.identity) == self._scored_by}
        judge(self.bank, self.views, entries, self.experts, online, known, iteration, self.context)
        self._scored_by = fingerprint(self.experts[online].identity)
        self.curator.start_round()

    @contextmanager
    def during_round(self, number: int) -> Iterator[None]:
        self.online = self.options.online_in(number)
        if fingerprint(self.experts[self.online].identity) != self._scored_by:
            log.warning(f"the model or the fitting photos of {self.online} changed, so it rates the bank anew")
            self._judge([], self.online, 0)
        with nullcontext() if self.options.unload_rater else self.experts[self.online].loaded():
            yield

    def labels(self, keys: Sequence[str], inputs: Sequence[Image], outputs: Sequence[Image]) -> list[tuple[str, Image]]:
        return self.curator.labels(self.experts[self.online], keys, inputs, outputs)

    def end_step(self, iteration: int, taken: bool, ends_round: bool) -> None:
        self.curator.commit(self.online, iteration, taken)
        if self.curator.queue and (ends_round or iteration % self.options.rate_every == 0):
            rater = self.experts[self.online]
            with rater.loaded() if self.options.unload_rater else nullcontext():
                self.curator.rate_queue(rater, self.online, iteration)

    def state_dict(self) -> dict[str, Any]:
        return self.curator.state_dict() | {"scored_by": self._scored_by}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.curator.load_state_dict(state)
        self._scored_by = state["scored_by"]

    def tidy(self, kept_states: Iterable[dict[str, Any]]) -> None:
        self.bank.prune(name for state in kept_states for name in Curator.files_of(state))
        if self.bank.labels:
            write_bank_page(self.bank, self.views)
