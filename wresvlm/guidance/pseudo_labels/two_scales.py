"""Pseudo-labels for `adapt`. Streaks and flakes are labelled on views, at their own size in pixels. Haze can only be
judged from a whole photo, so it is labelled on scenes: the photos, rid of particles and reduced."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, field_validator

from wresvlm.archs.parts import Parts
from wresvlm.core.registry import RATERS, CandidateBlock, RaterBlock
from wresvlm.core.schema import Section, refuse, without_removed
from wresvlm.data.images import Image, read_image, scaled_down
from wresvlm.data.weather.ranges import Fraction
from wresvlm.guidance.context import GuidanceContext
from wresvlm.guidance.pseudo_labels.bank import Bank, Label
from wresvlm.guidance.pseudo_labels.candidates.base import build_candidates
from wresvlm.guidance.pseudo_labels.labeller import BANK
from wresvlm.guidance.pseudo_labels.online_update import accept
from wresvlm.guidance.pseudo_labels.renewal import TeacherCandidates, renew
from wresvlm.guidance.pseudo_labels.report import write_bank_page
from wresvlm.guidance.raters import Rater
from wresvlm.guidance.raters.statistical import black_level
from wresvlm.guidance.views import View
from wresvlm.inference.restorer import Restorer
from wresvlm.utils import distributed
from wresvlm.utils.console import log, progress
from wresvlm.utils.errors import Problems
from wresvlm.utils.stages import stage

Pair = tuple[Image, Image]  # an input and its label

_MOST_PHOTO_PIXELS = 250_000  # a larger photo is reduced to this before its particles are taken out for its scene
_SCENE = 216  # pixels a side
_FEWEST_VIEWS, _FEWEST_SCENES = 0.15, 0.3  # the shares that must show weather, since any folder has a few that seem to


class TwoScaleOptions(Section):
    views_per_photo: Annotated[int, Field(gt=0, le=64)] = 4  # at most
    view_size: Annotated[int, Field(ge=8, le=4096)] = 224
    teacher: TeacherCandidates = TeacherCandidates()
    particle_rater: RaterBlock = Field(default={"type": "StatisticalRater", "tone": 0}, validate_default=True)
    particles_from: NonNegativeFloat = 1  # the grey levels that a view's label must take away, on average
    # A scene keeps its tones if its black level is lower, both alone and averaged with the median of all the scenes.
    hazy_from: Fraction = 0.16
    haze_candidates: dict[str, CandidateBlock] = Field(default_factory=dict)  # besides the teacher's output
    haze_rater: RaterBlock = Field(default={"type": "StatisticalRater", "detail": 0}, validate_default=True)

    @field_validator("haze_candidates", mode="before")
    @classmethod
    def _check_candidates(cls, blocks: Any) -> Any:
        blocks = {} if blocks is None else without_removed(blocks)
        for name, block in blocks.items() if isinstance(blocks, dict) else []:
            if name in ("input", "teacher"):
                refuse((name, f"the {name} is always a candidate; give this one another name"))
            if isinstance(block, dict) and block.get("type") == "Folder":
                refuse(
                    ((name, "type"), "a folder's results are whole photos, and these candidates restore reduced scenes")
                )
        return blocks


class Lessons(NamedTuple):
    """What the photos can teach. A scale at which they show no weather is empty."""

    views: list[Pair]
    scenes: list[Pair]


def removed_light(image: Image, label: Image) -> float:
    return float(cv2.subtract(image, label).mean())


def best_of(candidates: dict[str, Image], rater: Rater) -> str:
    """The first, of those that tie."""
    return list(candidates)[int(np.nan_to_num(rater.score(list(candidates.values())), nan=-np.inf).argmax())]


class TwoScaleLabels:
    """Building it reads one photo at most. Every rank makes every call."""

    def __init__(
        self,
        options: TwoScaleOptions,
        teacher: Parts,
        size_multiple: int | None,
        run_folder: Path,
        context: GuidanceContext,
    ) -> None:
        self.options, self.context, self.views = options, context, context.real_views
        self._separate = teacher.are_separate
        self._without_particles, self._without_haze = (
            Restorer(part, context.device, context.precision, size_multiple=size_multiple) for part in teacher
        )
        self.raters: list[Rater] = [
            RATERS.build(each, context) for each in (options.particle_rater, options.haze_rater)
        ]
        self._candidates = build_candidates(options.haze_candidates, run_folder, context, problems := Problems())
        problems.raise_any()
        self.bank = Bank(run_folder / BANK, [view.key for view in self.views])
        self._scenes: list[tuple[str, str]] = []  # the digests of each photo's scene and of its label
        self._outdone = False  # whether other candidates beat the starting weights on haze; if not, labels only harm
        self._lessons: Lessons | None = None  # until the labels change
        self._pixels: dict[View, Image] = {}
        self._photos: dict[View, Image] = {}  # reduced, each under its first view

    def prepare(self) -> None:
        """The photos are read once: a phone's take longer to decode than to label."""
        with stage(label := "reading the photos", per="views"):
            for path, group in groupby(progress(self.views, label), lambda view: view.path):
                photo, views = read_image(path), list(group)
                self._pixels |= {view: view.cut(photo) for view in views}
                self._photos[views[0]] = scaled_down(photo, (3 * _MOST_PHOTO_PIXELS / photo.size) ** 0.5)
        for rater in self.raters:
            rater.prepare()
        if lost := self.bank.damaged(self.files_of(self.state_dict())):
            log.warning(f"making the labels again, since {len(lost)} of their files are missing or damaged")
            self.bank.keep_only(self.bank.labels, lost)
            self.renew(0)

    def renew(self, iteration: int) -> None:
        """A view's label is replaced only by one that scores higher. The scenes' labels are chosen anew."""
        self._lessons = None
        with self.raters[0].loaded() as rater:
            teacher, read = self._without_particles.batch, self._pixels.__getitem__
            # No guard: where streaks are all that a view shows, removing them looks like losing the scene.
            offers = renew(self.bank, self.views, teacher, self.options.teacher, rater, False, read)
        wins = accept(self.bank, offers, self.options.particle_rater["type"], iteration)["wins"]
        for view in self.views:
            if view.key not in self.bank.labels:  # the rater gave no finite score
                self.bank.assign(view.key, Label(self.bank.store(self._pixels[view]), -1e9, "", "input", iteration))
        self.bank.mark(iteration, "views")

        with stage("labelling scenes", per="scenes"), self.raters[1].loaded() as rater:
            offered = self._scene_candidates()
            origins = distributed.map_sharded(lambda mine: [best_of(each, rater) for each in mine], offered)
        if not self._scenes:
            self._outdone = sum(origin in self._candidates for origin in origins) >= _FEWEST_SCENES * len(origins)
        self._scenes = distributed.map_sharded(
            lambda mine: [(self.bank.store(made["input"]), self.bank.store(made[origin])) for made, origin in mine],
            list(zip(offered, origins, strict=True)),
        )
        counts = ", ".join(f"{origin} {count}" for origin, count in Counter(origins).most_common())
        log.info(f"{wins} of {len(self.views)} views have a new label; the scenes have theirs from: {counts}")

    def _scene(self, photo: Image) -> Image:
        """Single pixels, not averages, so that its darkest and brightest spots survive."""
        photo = self._without_particles(photo) if self._separate else photo
        return cv2.resize(photo, (_SCENE, _SCENE), interpolation=cv2.INTER_NEAREST_EXACT)

    def _scene_candidates(self) -> list[dict[str, Image]]:
        """For each photo, by origin. `input` is the scene itself, and the only one if there is no haze."""
        scenes = distributed.map_sharded(lambda mine: [*map(self._scene, mine)], list(self._photos.values()))
        # One photo's black level says as much about its scene as about its weather, which the photos share.
        levels = np.array([black_level(scene) for scene in scenes])
        usual, threshold = np.median(levels), self.options.hazy_from

        def offer(view: View, scene: Image, level: float) -> dict[str, Image]:
            if max(level, (level + usual) / 2) < threshold:
                return {"input": scene}
            # The other candidates dehaze whatever they are given, so they need more proof that it is haze.
            trusted = self._candidates if (level + 5 * usual) / 6 >= threshold else {}
            others = {name: each.beside(self._without_haze, view, scene) for name, each in trusted.items()}
            offered = {name: image for name, image in others.items() if image is not None}
            return {"teacher": self._without_haze(scene), **offered, "input": scene}

        with ExitStack() as stack:
            for candidate in self._candidates.values():
                stack.enter_context(candidate.loaded(self.context.device, self.context.precision))
            return distributed.map_sharded(
                lambda mine: [offer(*each) for each in mine], list(zip(self._photos, scenes, levels, strict=True))
            )

    def lessons(self) -> Lessons:
        self._lessons = self._lessons or self._read_lessons()
        return self._lessons

    def _read_lessons(self) -> Lessons:
        """A label that equals its input shows only that the teacher sees no weather, and would teach it not to look."""
        views = [(self._pixels[view], self.bank.read(self.bank.labels[view.key].digest)) for view in self.views]
        weathered = [pair for pair in views if removed_light(*pair) >= self.options.particles_from]
        has_particles = len(weathered) >= _FEWEST_VIEWS * len(views)
        # What the part for particles leaves of heavy rain can pass for haze, so then the other part learns too.
        scenes = self._scenes if self._outdone or (has_particles and self._separate) else []
        return Lessons(weathered if has_particles else [], [(self.bank.read(a), self.bank.read(b)) for a, b in scenes])

    def state_dict(self) -> dict[str, Any]:
        return {"bank": self.bank.state_dict(), "scenes": list(self._scenes), "outdone": self._outdone}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.bank.load_state_dict(state["bank"])
        self._scenes, self._outdone = list(state["scenes"]), state["outdone"]

    @staticmethod
    def files_of(state: dict[str, Any]) -> set[str]:
        return Bank.files_of(state["bank"]) | {name for digests in state["scenes"] for name in digests}

    def tidy(self, kept_states: Iterable[dict[str, Any]]) -> None:
        self.bank.prune(name for state in kept_states for name in self.files_of(state))
        write_bank_page(self.bank, self.views)
