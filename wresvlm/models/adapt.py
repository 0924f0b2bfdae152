"""Adapting a trained network to the weather of a few unlabelled photos. It is our own method, and neither paper's."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, model_validator
from torch import Tensor, nn

from wresvlm.archs.parts import parts_of
from wresvlm.archs.running import in_one_pass
from wresvlm.core.registry import LOSSES, MODELS
from wresvlm.core.schema import Section, refuse
from wresvlm.data.sampling import Batching, CropStream
from wresvlm.data.weather.transfer import Veil, WeatherTransfer, particles_between, separate
from wresvlm.guidance.context import GuidanceContext
from wresvlm.guidance.pseudo_labels.labeller import BANK
from wresvlm.guidance.pseudo_labels.renewal import RENEWED_VIEWS
from wresvlm.guidance.pseudo_labels.streams import SceneCrops, ViewCrops
from wresvlm.guidance.pseudo_labels.two_scales import TwoScaleLabels, TwoScaleOptions
from wresvlm.guidance.views import make_views, refuse_moving_crops
from wresvlm.models.base import Batch, Method, Phase, Run
from wresvlm.models.options import TrainOptions, TrainSection
from wresvlm.utils.console import log
from wresvlm.utils.errors import UserError
from wresvlm.utils.files import fingerprint

Pairs = tuple[Tensor, Tensor]  # inputs and targets
_VIEWS = "views of the unlabeled sets"


class SourceWeights(Section):
    synthetic: NonNegativeFloat = 1
    transfer: NonNegativeFloat = 1
    labels: NonNegativeFloat = 1


class AdaptTrain(TrainSection):
    ema_decay: Annotated[float, Field(gt=0, lt=1)] = 0.97  # the teacher is the average
    rounds: Annotated[int, Field(gt=0, le=1000)] = 4  # of total_iter steps each; the labels are renewed before each
    transfer: WeatherTransfer = WeatherTransfer()
    particle_weights: SourceWeights = SourceWeights()
    haze_weights: SourceWeights = SourceWeights()


class AdaptOptions(TrainOptions):
    roles: ClassVar[tuple[str, ...]] = (*TrainOptions.roles, "haze", "unlabeled")
    required_roles: ClassVar[tuple[str, ...]] = ("train", "haze", "unlabeled")

    train: AdaptTrain
    labels: TwoScaleOptions = TwoScaleOptions()

    @model_validator(mode="after")
    def _has_something_to_learn_from(self) -> Self:
        if not any(weight for each in (self.train.particle_weights, self.train.haze_weights) for _, weight in each):
            refuse((("train", "particle_weights"), "these and haze_weights are all 0; give one source a weight"))
        for key, block in self.sets("unlabeled").items():
            refuse_moving_crops(key, block)
        return self


def _recoloured(clear: Tensor) -> Tensor:
    """A few clear photos are soon learnt by heart, so they take other hues and are paler."""
    grey = clear.mean(1, keepdim=True)
    saturation = clear.new_empty(len(clear), 1, 1, 1).uniform_(0.2, 1)
    return grey + saturation * (clear.index_select(1, torch.rand(3, device=clear.device).argsort()) - grey)


@MODELS.register
class AdaptModel(Method):
    """Particles are learned on crops and haze on whole scenes, each from three sources of pairs.

    Synthetic pairs keep what the network knows, and weather transfer teaches the new weather with a true ground truth.
    The pseudo-labels hold the network to the photos themselves.
    """

    Options = AdaptOptions
    state_files = (BANK,)
    fixed_options = (_VIEWS, "labels:particle_rater")
    memory_advice = f"{Method.memory_advice}, or lower labels:teacher:batch_size"

    def __init__(self, options: AdaptOptions, run: Run) -> None:
        super().__init__(options, run)
        assert run.net_g_ema is not None
        if options.path.pretrain_network_g is None and not run.resuming:
            raise UserError("path:pretrain_network_g: AdaptModel starts from trained weights; name them, or `starter`")
        self.train, self.parts, seed = options.train, parts_of(run.net_g), options.manual_seed
        self.pixel_loss = LOSSES.build(self.train.pixel_opt).to(run.device)
        self.phases = [Phase(f"round_{number + 1}", self.train.total_iter) for number in range(self.train.rounds)]

        covering = make_views(run.sets["unlabeled"].values(), run.image_info, options.labels.view_size, "all", seed)
        self.views = [view for view in covering if view.number < options.labels.views_per_photo]
        context = GuidanceContext(run.device, run.cache, options.precision, seed, self.views)
        size_multiple = (options.val or {}).get("size_multiple")
        self.labels = TwoScaleLabels(options.labels, parts_of(run.net_g_ema), size_multiple, run.folder, context)

        pairs, haze = (CropStream(role, run.sets[role], seed) for role in ("train", "haze"))
        stated, first = Batching.stated_in(options.sets("unlabeled"), pairs.batching), self.views[0].read()
        self.view_crops = ViewCrops(replace(stated, gt_size=max(stated.gt_size, pairs.batching.gt_size)), seed, first)
        self.scene_crops = SceneCrops(haze.batching, seed, first)
        self.streams = {"train": pairs, "haze": haze, "views": self.view_crops, "scenes": self.scene_crops}
        self.learns_particles = self.learns_haze = False  # in the current round

    def losses(self, batch: Batch, phase: Phase, step: int) -> dict[str, Tensor]:
        pairs, scenes = batch["train"], batch["haze"]
        particles = self._particle_pairs(pairs, batch["views"]) if self.learns_particles else self._reminder(pairs)
        haze = self._haze_pairs(scenes, batch["scenes"]) if self.learns_haze else self._reminder(scenes)
        return {
            **self._fit("particles", self.parts.particles, particles, self.train.particle_weights),
            **self._fit("haze", self.parts.haze, haze, self.train.haze_weights),
        }

    def first_alike(self, phase: Phase, step: int) -> int:
        return 0

    def _reminder(self, synthetic: dict[str, Tensor]) -> dict[str, Pairs]:
        """A network of one part would forget the weather that it is not learning."""
        in_danger = not self.parts.are_separate and (self.learns_particles or self.learns_haze)
        return {"synthetic": (synthetic["lq"], synthetic["gt"])} if in_danger else {}

    def _particle_pairs(self, synthetic: dict[str, Tensor], views: dict[str, Tensor]) -> dict[str, Pairs]:
        real, labels, side = views["lq"], views["label"], synthetic["gt"].shape[2]
        if self.parts.are_separate:
            particles, behind = particles_between(real, labels), labels
        else:
            _, particles, behind = separate(real, labels)
        # The labels are clear photos too, of the user's own kind. On their side, the streaks left in them are no rain.
        own = labels.roll(1, 0)[..., -side:, -side:].transpose(2, 3)
        clear = torch.cat([_recoloured(synthetic["gt"].transpose(2, 3)), own])[: len(real)]
        few = -(-len(real) // 3)
        return {
            "synthetic": (synthetic["lq"], synthetic["gt"]),
            "transfer": (self.train.transfer.with_particles(particles, behind, clear), clear),
            "labels": (real[:few, :, :side, :side], labels[:few, :, :side, :side]),
        }

    def _haze_pairs(self, synthetic: dict[str, Tensor], scenes: dict[str, Tensor]) -> dict[str, Pairs]:
        clear = _recoloured(synthetic["gt"])
        return {
            "synthetic": (synthetic["lq"], synthetic["gt"]),
            "transfer": (self.train.transfer.with_haze(Veil.between(scenes["lq"], scenes["label"]), clear), clear),
            "labels": (scenes["lq"], scenes["label"]),
        }

    def _fit(self, name: str, part: nn.Module, sources: dict[str, Pairs], weights: SourceWeights) -> dict[str, Tensor]:
        used = {source: weight for source, weight in dict(weights).items() if weight and source in sources}
        outputs = in_one_pass(part, {source: sources[source][0] for source in used})
        return {
            f"l_{name}_{source}": weight * self.pixel_loss(outputs[source], sources[source][1])
            for source, weight in used.items()
        }

    def try_out(self, batch: Batch, restore: Callable[[Tensor], Tensor]) -> None:
        particles, haze = (
            self._particle_pairs(batch["train"], batch["views"]),
            self._haze_pairs(batch["haze"], batch["scenes"]),
        )
        inputs = (torch.cat([lq for lq, _ in sources.values()]) for sources in (particles, haze))
        torch.stack([restore(each).mean() for each in inputs]).sum().backward()

    def prepare(self) -> None:
        self.labels.prepare()

    def begin(self, phase: Phase) -> None:
        if phase == self.phases[0] or any(self.labels.lessons()):  # or else the teacher is as it was
            self.labels.renew(self.phases.index(phase) * phase.steps)

    @contextmanager
    def during(self, phase: Phase) -> Iterator[None]:
        lessons = self.labels.lessons()
        self.learns_particles, self.learns_haze = map(bool, lessons)
        for stream, pairs in zip((self.view_crops, self.scene_crops), lessons, strict=True):
            if pairs:
                stream.draw_from(pairs)
        if not any(lessons) and phase == self.phases[0]:
            log.warning(
                "the weights will stay as they are: the network sees too few streaks or flakes in these photos to "
                "learn from, and they have no haze that a candidate removes better than it does"
            )
        yield

    def amounts(self, images: dict[str, int]) -> dict[str, float]:
        sets = self.run.sets["unlabeled"]
        photos = sum(images[key] for key in sets)
        views = len(self.views) * photos / sum(len(each.samples) for each in sets.values())
        return {"views": views, RENEWED_VIEWS: views * self.train.rounds, "scenes": photos * self.train.rounds}

    def compared_on_resume(self) -> dict[str, Any]:
        return {_VIEWS: fingerprint([view.key + view.content for view in self.views])}

    def state_dict(self) -> dict[str, Any]:
        return self.labels.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.labels.load_state_dict(state)

    def delete_unused_files(self, kept_states: Iterable[dict[str, Any]]) -> None:
        self.labels.tidy(kept_states)
