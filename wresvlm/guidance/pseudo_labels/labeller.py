"""The bank over a whole run: the experts and the candidates that fill it, and what is stored of it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import cv2

from wresvlm.data.images import Image
from wresvlm.guidance.context import GuidanceContext
from wresvlm.guidance.embeddings import Picture
from wresvlm.guidance.experts import audit_expert, build_expert
from wresvlm.guidance.options import GuidanceOptions
from wresvlm.guidance.pseudo_labels.bank import Bank
from wresvlm.guidance.pseudo_labels.candidates.base import build_candidates
from wresvlm.guidance.pseudo_labels.report import write_bank_page
from wresvlm.guidance.pseudo_labels.selection import Cuts, Entry, enter, select_labels
from wresvlm.guidance.views import View
from wresvlm.utils import distributed
from wresvlm.utils.console import log, progress
from wresvlm.utils.device import release_memory
from wresvlm.utils.errors import Problems, listing, located
from wresvlm.utils.files import fingerprint
from wresvlm.utils.stages import stage

BANK = "bank"


class Teacher(Protocol):
    def __call__(self, image: Image) -> Image: ...

    def batch(self, images: Sequence[Image]) -> list[Image]: ...


class PseudoLabeller:
    def __init__(self, options: GuidanceOptions, run_folder: Path, context: GuidanceContext) -> None:
        self.options, self.context, self.views = options, context, context.real_views
        self.experts = {name: build_expert(options, name, context) for name in options.experts}
        self._faulty_candidates = Problems()  # they matter only while the bank is not yet seeded
        self.candidates = build_candidates(options.candidates, run_folder, context, self._faulty_candidates)
        self.bank = Bank(run_folder / BANK, [view.key for view in self.views])
        self.counts: Counter[str] = Counter()  # of the teacher's outputs in this round, by what became of them
        self._idle: list[str] = []  # the views that this round leaves out, as they show the least weather
        self._waiting: list[tuple[str, str]] = []  # unrated outputs, as view and digest, from a state of release 0.2.0
        self._scored_by = ""  # the fingerprint of the rater whose scores the bank holds

    def check(self) -> None:
        """Refuses a faulty candidate, and each expert that fails its audit, unless it has chosen labels already."""
        seeded, problems = bool(self.bank.labels), Problems()
        if not seeded:
            self._faulty_candidates.raise_any()
            self._report_coverage()
        for name in self.options.general_experts:
            with problems.collect(f"guidance:experts:{name}"):
                result = audit_expert(self.experts[name], self.options, self.context)
                result.require(0 if seeded else self.options.audit.minimum)
                log.info(result.table())
        problems.raise_any()

    def _report_coverage(self) -> None:
        """Other methods' results and their scores may lack some photos, but not in silence."""
        parts = {f"candidates:{name}": candidate.lacks for name, candidate in self.candidates.items()}
        parts |= {f"experts:{name}": expert.lacks for name, expert in self.experts.items()}
        for key, lacking in parts.items():
            if lacking:
                log.warning(f"guidance:{key} has nothing for {len(lacking)} unlabelled photos:{listing(lacking)}")

    def seed_contents(self) -> dict[str, str]:
        """Fingerprints of the files from which the bank is seeded, by their options."""
        contents = {f"candidates:{name}": candidate.content for name, candidate in self.candidates.items()}
        fixed = (name for name in self.experts if name not in self.options.general_experts)
        contents |= {f"experts:{name}": fingerprint(self.experts[name].identity) for name in fixed}
        return {f"content of guidance:{key}": content for key, content in contents.items() if content}

    def _enter_teacher(self, views: Sequence[View], teacher: Teacher) -> list[Entry]:
        guard, batch_size = self.options.guard, self.options.renewal.batch_size
        return enter(self.bank, views, "teacher", lambda cuts: teacher.batch(cuts.images), guard, batch_size)

    def _enter_candidate(self, name: str, views: Sequence[View], teacher: Teacher | None) -> list[Entry]:
        candidate = self.candidates[name]
        suited = [view for view in views if candidate.weather in (None, view.weather)]

        def restore(cuts: Cuts) -> list[Image] | None:
            whole = candidate.beside(teacher, cuts.views[0], cuts.photo)
            return None if whole is None else [view.cut(whole).copy() for view in cuts.views]

        with located(f"guidance:candidates:{name}"), candidate.loaded(self.context.device, self.context.precision):
            return enter(self.bank, suited, name, restore)

    def _enter_candidates(self, views: Sequence[View], teacher: Teacher | None) -> list[Entry]:
        entries = [entry for name in self.candidates for entry in self._enter_candidate(name, views, teacher)]
        release_memory()
        return entries

    def _select(self, entries: Sequence[Entry], online: str, iteration: int) -> None:
        known = {name for name, expert in self.experts.items() if fingerprint(expert.identity) == self._scored_by}
        select_labels(self.bank, self.views, entries, self.experts, online, known, iteration, self.context)
        self._scored_by = fingerprint(self.experts[online].identity)
        self.counts = Counter()

    def begin_round(self, number: int, iteration: int, teacher: Teacher | None) -> list[Picture]:
        """Section 3.3: seed the bank or, later, compare it with the teacher's outputs, which are returned."""
        outputs = self._enter_teacher(self.views, teacher) if teacher else []
        entries = outputs if self.bank.labels else outputs + self._enter_candidates(self.views, teacher)
        self._select(entries, self.options.online_in(number), iteration)
        self.bank.mark(iteration, f"round {number}")
        self._idle = self._least_weathered() if self.options.weathered_share < 1 else []
        return [(entry.digest, partial(self.bank.read, entry.digest)) for entry in outputs]

    def _least_weathered(self) -> list[str]:
        """Within each set, by how far a view is from its label."""

        def weather(view: View) -> float:
            return float(cv2.norm(view.read(), self.bank.read(self.bank.labels[view.key].digest), cv2.NORM_L1))

        with stage(label := "finding the weather", per="views"):
            amounts = distributed.map_sharded(lambda mine: [*map(weather, progress(mine, label))], self.views)
        idle = []
        for _, group in groupby(zip(amounts, self.views, strict=True), lambda each: each[1].set_name):
            ranked = sorted(group, key=lambda each: -each[0])
            idle += [view.key for _, view in ranked[math.ceil(self.options.weathered_share * len(ranked)) :]]
        return idle

    def views_in_use(self) -> list[View]:
        idle = set(self._idle)
        served = {view.set_name for view in self.views if view.key not in idle}  # photos may be left out on a resume
        return [view for view in self.views if view.key not in idle or view.set_name not in served]

    def online_rater(self, number: int) -> str:
        """The round's rater, on whose scale the bank's scores then are."""
        name = self.options.online_in(number)
        if fingerprint(self.experts[name].identity) != self._scored_by:
            log.warning(f"the model or the fitting photos of {name} changed, so it rates the bank anew")
            self._select([], name, 0)
        return name

    def mend(self, teacher: Teacher) -> None:
        """After a resume: a view that is new, or whose label's file is lost, gets a label as the others did."""
        if not (labels := list(self.bank.labels.values())):
            return
        keys, lost = {view.key for view in self.views}, self.bank.damaged(self.files_of(self.state_dict()))
        self.bank.keep_only(keys, lost)
        by_key, iteration = {view.key: view for view in self.views}, max(label.iteration for label in labels)
        waiting = [
            Entry(by_key[key], "teacher", name) for key, name in self._waiting if key in keys and name not in lost
        ]
        if waiting:
            online, views = labels[0].rater, list(dict.fromkeys(entry.view for entry in waiting))
            select_labels(
                self.bank, views, waiting, {online: self.experts[online]}, online, [online], iteration, self.context
            )
        self._waiting = []
        if views := [view for view in self.views if view.key not in self.bank.labels]:
            log.warning(f"making {len(views)} labels again, whose files are missing or damaged, or whose views are new")
            entries = self._enter_teacher(views, teacher) + self._enter_candidates(views, teacher)
            select_labels(self.bank, views, entries, self.experts, labels[0].rater, (), iteration, self.context)

    def state_dict(self) -> dict[str, Any]:
        return {
            "bank": self.bank.state_dict(),
            "queue": [{"key": key, "digest": name} for key, name in self._waiting],
            "counts": dict(self.counts),
            "idle": self._idle,
            "scored_by": self._scored_by,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.bank.load_state_dict(state["bank"])
        self._waiting = [(offer["key"], offer["digest"]) for offer in state["queue"]]
        self.counts, self._idle, self._scored_by = Counter(state["counts"]), state.get("idle", []), state["scored_by"]

    @staticmethod
    def files_of(state: dict[str, Any]) -> set[str]:
        return Bank.files_of(state["bank"]) | {offer["digest"] for offer in state["queue"]}

    def tidy(self, kept_states: Iterable[dict[str, Any]]) -> None:
        """Delete the labels that none of these states needs, and bring the bank's page up to date."""
        self.bank.prune(name for state in kept_states for name in self.files_of(state))
        if self.bank.labels:
            write_bank_page(self.bank, self.views)
