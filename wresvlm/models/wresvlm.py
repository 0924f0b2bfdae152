"""WResVLM (Xu et al., ECCV 2024): a student learns from pairs, and from real photos under the guidance of VLMs."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import l1_loss

from wresvlm.archs.running import in_one_pass
from wresvlm.core.registry import MODELS
from wresvlm.data.images import to_images
from wresvlm.guidance.footprints import guidance_footprints
from wresvlm.guidance.pseudo_labels.candidates.base import build_candidates
from wresvlm.guidance.pseudo_labels.labeller import BANK
from wresvlm.guidance.pseudo_labels.sources import Moment
from wresvlm.guidance.rounds import DESCRIPTIONS, Guidance, Round
from wresvlm.guidance.view_stream import ViewStream
from wresvlm.guidance.views import View
from wresvlm.inference.restorer import Restorer
from wresvlm.losses.guidance import feature_loss, semantic_loss, text_loss
from wresvlm.models.base import Batch, Phase, Run
from wresvlm.models.supervised import SupervisedModel
from wresvlm.models.wresvlm_options import WResVLMOptions
from wresvlm.pretrained.footprint import Together
from wresvlm.utils.device import release_memory
from wresvlm.utils.errors import Problems
from wresvlm.utils.files import fingerprint

_VIEWS = "views of the unlabeled sets"
# How a model is run, and where files lie. Their content is compared on its own.
_EDITABLE = re.compile(r"guidance:(image_text|(experts|candidates):[^:]+):(bits|batch_size|quick_gelu|path|files:.+)")


@MODELS.register
class WResVLMModel(SupervisedModel):
    Options = WResVLMOptions
    edited_files, state_files = (DESCRIPTIONS,), (BANK,)
    fixed_options = (
        *(f"guidance:{key}" for key in ("views_per_photo", "experts", "online", "candidates", "image_text", "prompts")),
        "weather prompts in use",
    )
    memory_advice = (
        f"{SupervisedModel.memory_advice}, lower guidance:renewal:batch_size, "
        "or make room with a rater's bits or guidance:rater_device"
    )

    def __init__(self, options: WResVLMOptions, run: Run) -> None:
        super().__init__(options, run)
        assert run.net_g_ema is not None
        self.options, self.weights, self.teacher = options, dict(options.train.weights), run.net_g_ema
        self.restore_by_teacher = Restorer(self.teacher, run.device, options.precision)
        self.guidance = Guidance(options.guidance, options.plan, run.folder, options.context(run))
        self.views = self.guidance.context.real_views
        self.streams["real"] = self.view_stream = ViewStream(
            self.views, run.sets["unlabeled"].values(), options.batching, options.manual_seed
        )

        train = options.train
        rounds = [Phase(f"round_{n + 1}", train.total_iter, train.round_lr_scale) for n in range(train.rounds)]
        warm_up = round(train.supervised_share * train.total_iter)
        self.phases = [Phase("supervised", warm_up), *rounds] if warm_up else rounds
        self.round_of = {phase: number for number, phase in enumerate(rounds, 1)}
        self.last_step_of = dict(zip(self.phases, accumulate(phase.steps for phase in self.phases), strict=True))
        self.round: Round | None = None  # set while a round's steps are taken

    def losses(self, batch: Batch, phase: Phase, step: int) -> dict[str, Tensor]:
        """Eq. 6. The warm-up has its first term alone."""
        if self.round is None:
            return super().losses(batch, phase, step)
        pairs, real, transfer = batch["train"], batch["real"], self.options.train.transfer
        # Real photos are mirrored at random and mirrored back, so that labels and features mean the same pixels.
        mirrored = torch.rand_like(real["lq"][:, :1, :1, :1]) < 0.5 * self.view_stream.batching.use_hflip
        inputs = {"pairs": pairs["lq"], "real": _mirror(real["lq"], mirrored)}
        if transfer:  # not in the paper
            inputs["transfer"], clear = transfer.pairs_for(real["lq"], real["label"], pairs["gt"])
        outputs = in_one_pass(self.net_g, inputs)
        restored = _mirror(outputs["real"], mirrored)

        terms = {"ps": l1_loss(restored, real["label"])}  # Eq. 2
        if self._has_encoders(step):
            terms |= self._encoder_terms(self.round, restored, real)
        losses = {"l_sup": self.pixel_loss(outputs["pairs"], pairs["gt"])}
        losses |= {f"l_{name}": self.weights[name] * term for name, term in terms.items() if self.weights[name]}
        if transfer:
            losses["l_transfer"] = transfer.weight * self.pixel_loss(outputs["transfer"], clear)
        return losses

    def _encoder_terms(self, held: Round, restored: Tensor, real: dict[str, Tensor]) -> dict[str, Tensor]:
        terms, temperature = {}, self.options.guidance.temperature
        if held.texts:
            embedded = held.texts.encoder.embed_images(restored)
            if held.prompts is not None:
                terms["wpl"] = text_loss(embedded, held.prompts, temperature).mean()  # Eq. 3
            if self.weights["sem"]:
                terms["sem"] = semantic_loss(embedded, real["texts"], temperature)  # Eq. 5
        if held.features:
            target = real["features"] if "features" in real else held.features.compute(real["label"], real["lq"])
            terms["feat"] = feature_loss(held.features.encoder(restored), target)  # Eq. 4
        return terms

    def _has_encoders(self, step: int) -> bool:
        return step % self.options.train.encoders_every == 0

    def first_alike(self, phase: Phase, step: int) -> int:
        return 0 if self.round is None or self._has_encoders(step) else 1

    def complete(self, batch: Batch, phase: Phase, step: int) -> Batch:
        """The views' labels, and what the encoders have made of their descriptions."""
        if (held := self.round) is None:
            return batch
        keys = [self.views[number].key for number in batch["real"]["view"].tolist()]
        labels = held.source.labels(keys, batch["real"], self.teacher)
        real = {"lq": batch["real"]["lq"], "label": labels.images}
        if self._has_encoders(step) and held.texts and self.weights["sem"]:
            real["texts"] = held.texts.draw(keys)
        if self._has_encoders(step) and held.features and labels.images.is_cpu:
            real["features"] = held.features.remembered(keys, labels.digests, labels.images, real["lq"])
        return batch | {"real": real}

    # The rounds

    def batch_numbers(self, phase: Phase, step: int) -> dict[str, int]:
        return super().batch_numbers(phase, step) if phase in self.round_of else {"train": step}

    def begin(self, phase: Phase) -> None:
        if number := self.round_of.get(phase):
            self.guidance.begin_round(number, self.last_step_of[phase] - phase.steps, self.restore_by_teacher)

    @contextmanager
    def during(self, phase: Phase) -> Iterator[None]:
        number = self.round_of.get(phase)
        try:
            held = self.guidance.during_round(number, self.restore_by_teacher.batch) if number else nullcontext()
            with held as self.round:
                bank = self.round.source.read_ahead if self.round else None
                self.view_stream.draw_from(self.guidance.views_in_use(), bank)
                yield
        finally:
            self.round = None
            release_memory()

    def end_step(self, iteration: int, taken: Tensor) -> None:
        if self.round:
            recorded = iteration % self.options.logger.print_freq == 0
            ends = self.last_step_of.values()
            step = iteration - max((end for end in ends if end < iteration), default=0)
            self.round.source.end_step(Moment(iteration, step, iteration in ends, recorded), taken)

    def report(self) -> dict[str, float]:
        return self.round.source.report() if self.round else {}

    # Before the first step

    @classmethod
    def footprints(cls, options: WResVLMOptions, run: Run, problems: Problems) -> list[Together]:
        context = options.context(run)
        if not run.resuming:
            build_candidates(options.guidance.candidates, run.folder, context, problems)
        return guidance_footprints(options.guidance, options.plan, run.folder, context, problems)

    def check(self) -> None:
        self.guidance.check()

    def try_out(self, batch: Batch, restore: Callable[[Tensor], Tensor]) -> None:
        """A round's step holds the most: all passes of the student, beside the frozen models.

        A CUDA graph keeps the memory of those passes, so a renewal must fit beside them too.
        """
        real = batch["real"]["lq"]
        both = restore(batch["train"]["lq"]).mean() + restore(real).mean()
        if transfer := self.options.train.transfer:
            both = both + restore(transfer.pairs_for(real, real, batch["train"]["gt"])[0]).mean()
        self.guidance.try_out(real)
        if self.guidance.labeller:
            self.restore_by_teacher.batch(to_images(real[:1]) * self.options.guidance.renewal.batch_size)
        both.backward()

    def prepare(self) -> None:
        self.guidance.prepare(self.restore_by_teacher)

    def least_disk(self) -> int:
        return self.guidance.least_disk()

    def amounts(self, images: dict[str, int]) -> dict[str, float]:
        return self.options.amounts(self.run, images)

    # Resuming

    def compared_on_resume(self) -> dict[str, Any]:
        return {
            _VIEWS: _in_brief(self.views),
            "weather prompts in use": self.weights["wpl"] > 0,
        } | self.guidance.seed_contents()

    def obeys_edit(self, key: str, before: Any, state: dict[str, Any]) -> bool:
        labelled = self.guidance.labelled_views(state)
        if key == _VIEWS:  # photos may be added or left out, as long as those with labels are as they were
            known = self.options.real_views(self.run, with_left_out=True)
            return not labelled or _in_brief([view for view in known if view.key in labelled]) == before
        if key.startswith("content of guidance:"):  # the bank is seeded once
            return not labelled
        return bool(_EDITABLE.fullmatch(key)) or super().obeys_edit(key, before, state)

    def state_dict(self) -> dict[str, Any]:
        return self.guidance.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.guidance.load_state_dict(state)

    def delete_unused_files(self, kept_states: Iterable[dict[str, Any]]) -> None:
        self.guidance.delete_unused_files(kept_states)


def _mirror(images: Tensor, chosen: Tensor) -> Tensor:
    return torch.where(chosen, images.flip(-1), images)


def _in_brief(views: Sequence[View]) -> str:
    return f"{len(views)} with fingerprint {fingerprint([view.key + view.content for view in views])}"
