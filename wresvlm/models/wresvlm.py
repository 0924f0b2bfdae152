"""WResVLM (Xu et al., ECCV 2024): a student learns from pairs, and from real photos under the guidance of VLMs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import l1_loss

from wresvlm.core import ranks
from wresvlm.core.console import log
from wresvlm.core.errors import located
from wresvlm.core.files import fingerprint
from wresvlm.core.hardware import release_memory
from wresvlm.core.registry import MODELS
from wresvlm.data.images import to_images, to_tensor
from wresvlm.data.sampling import Batching
from wresvlm.guidance.descriptions import Pair, describe
from wresvlm.guidance.judging import Entry
from wresvlm.guidance.prompts import WeatherPrompts, learn_prompts
from wresvlm.guidance.pseudo_labels import PseudoLabels
from wresvlm.guidance.raters import RaterContext
from wresvlm.guidance.targets import DescriptionTargets, FeatureTargets
from wresvlm.guidance.views import ViewStream, make_views
from wresvlm.inference.restorer import Restorer
from wresvlm.losses.guidance import feature_loss, text_loss
from wresvlm.models.base import Batch, Phase, Run
from wresvlm.models.supervised import SupervisedModel
from wresvlm.models.wresvlm_options import WResVLMOptions

DESCRIPTIONS, BANK = "descriptions.jsonl", "bank"


def guidance_context(options: WResVLMOptions, run: Run) -> tuple[RaterContext, Batching]:
    """The views of the unlabelled and the clear photos, with what else the frozen models need."""
    batching = Batching.of(run.sets["unlabeled"], default=Batching.of(run.sets["train"]))
    seed = options.manual_seed if options.guidance.seed is None else options.guidance.seed
    views = partial(make_views, facts=run.facts, size=batching.gt_size, seed=seed)
    real = views(run.sets["unlabeled"].values(), per_photo=options.guidance.views_per_photo)
    clear = views(run.sets["clear"].values(), per_photo=1)
    return RaterContext(run.device, run.cache, options.precision, seed, real, clear), batching


@MODELS.register
class WResVLMModel(SupervisedModel):
    Options = WResVLMOptions
    edited_files, state_files = (DESCRIPTIONS,), (BANK,)
    fixed_options = (
        *(f"guidance:{key}" for key in ("views_per_photo", "experts", "online", "candidates", "image_text", "prompts")),
        "views of the unlabeled sets",
        "weather prompts in use",
    )

    def __init__(self, options: WResVLMOptions, run: Run) -> None:
        super().__init__(options, run)
        assert run.net_g_ema is not None
        self.teacher, self.weights, self.guidance = run.net_g_ema, options.train.weights, options.guidance
        self.context, batching = guidance_context(options, run)
        self.views = self.context.real_views
        self.restore_by_teacher = Restorer(self.teacher, run.device, options.precision)
        self.streams["real"] = ViewStream(self.views, run.sets["unlabeled"].values(), batching, options.manual_seed)

        train = options.train
        self.encoders_every = train.encoders_every
        rounds = [Phase(f"round_{n + 1}", train.total_iter, train.round_lr_scale) for n in range(train.rounds)]
        warm_up = round(train.supervised_share * train.total_iter)
        self.phases = [Phase("supervised", warm_up), *rounds] if warm_up else rounds
        self.round_of = {phase: number for number, phase in enumerate(rounds, 1)}

        needs = {"image_text": self.weights.wpl + self.weights.sem, "descriptions": self.weights.sem}
        for key, needed in (needs | {"features": self.weights.feat}).items():
            with located(f"guidance:{key}"):
                if needed:
                    getattr(self.guidance, key).require()
        self.pseudo = PseudoLabels(self.guidance, run.folder / BANK, self.context) if self.guidance.experts else None
        self.prompts: WeatherPrompts | None = None
        self._round, self._ends_round = 0, False

    def losses(self, batch: Batch, phase: Phase, step: int) -> dict[str, Tensor]:
        """Eq. 6."""
        losses = super().losses(batch, phase, step)
        if not self._round:
            return losses
        self._ends_round = step + 1 == phase.steps
        real, keys = batch["real"]["lq"], [self.views[number].key for number in batch["real"]["view"].tolist()]
        weights, temperature = self.weights, self.guidance.temperature

        restored = self._student(real)
        labels, digests = self._labels(keys, real)
        if weights.ps:
            losses["l_ps"] = weights.ps * l1_loss(restored, labels)
        if step % self.encoders_every:
            return losses
        if weights.wpl or weights.sem:
            embedded = self.image_text.embed_images(restored)
        if weights.wpl:
            losses["l_wpl"] = weights.wpl * text_loss(embedded, self.prompt_embeddings, temperature).mean()
        if weights.sem:
            losses["l_sem"] = weights.sem * self._semantic_loss(embedded, keys)
        if weights.feat:
            target = self.feature_targets(keys, digests, labels, real)
            losses["l_feat"] = weights.feat * feature_loss(self.features(restored), target)
        return losses

    def _student(self, real: Tensor) -> Tensor:
        """Mirrors at random and mirrors back, so that labels, descriptions and features all mean the same pixels."""
        chosen = (torch.rand(len(real), 1, 1, 1) < 0.5 * self.streams["real"].batching.use_hflip).to(real.device)
        restored = self.net_g(torch.where(chosen, real.flip(-1), real)).float()
        return torch.where(chosen, restored.flip(-1), restored)

    @torch.no_grad()
    def _labels(self, keys: Sequence[str], real: Tensor) -> tuple[Tensor, Sequence[str | None]]:
        outputs = self.teacher(real)
        if self.pseudo is None:
            return outputs.float().clamp(0, 1), [None] * len(keys)
        digests, labels = zip(*self.pseudo.labels(keys, to_images(real), to_images(outputs)), strict=True)
        return to_tensor(labels, real.device), digests

    def _semantic_loss(self, embedded: Tensor, keys: Sequence[str]) -> Tensor:
        """A view without a valid pair of descriptions adds nothing."""
        terms = [
            text_loss(embedded[position, None], pair, self.guidance.temperature)
            for position, key in enumerate(keys)
            if (pair := self.descriptions.draw(key)) is not None
        ]
        return torch.cat(terms).sum() / len(keys) if terms else 0 * embedded.sum()

    def draws(self, phase: Phase, step: int) -> dict[str, int]:
        return super().draws(phase, step) if phase in self.round_of else {"train": step}

    def check(self) -> None:
        if self.pseudo:
            self.pseudo.check()

    def begin(self, phase: Phase) -> None:
        """Section 3.3: the panel judges the bank, and the prompts learn from the last round's outputs."""
        if not (number := self.round_of.get(phase)):
            return
        outputs: list[Entry] = []
        if self.pseudo:
            steps_before = sum(each.steps for each in self.phases[: self.phases.index(phase)])
            outputs = self.pseudo.begin_round(number, steps_before, self.restore_by_teacher)
        if self.weights.wpl:
            self.learn_prompts(number, outputs)

    def learn_prompts(self, number: int, outputs: Sequence[Entry] = ()) -> None:
        restored = None
        if self.pseudo and number > 1:
            restored = [(entry.digest, partial(self.pseudo.bank.read, entry.digest)) for entry in outputs]
        guidance, context = self.guidance, self.context
        prompts = self.prompts = learn_prompts(
            guidance.image_text, guidance.prompts, context.clear_views, self.views, context, self.prompts, restored
        )
        log.info(f"prompts tell {prompts.accuracy:.0%} of their examples; written ones, {prompts.written_accuracy:.0%}")
        ranks.on_main(lambda: prompts.save(self.run.folder / "prompts" / f"round_{number}.pt"))
        release_memory()

    def describe(self, number: int) -> dict[str, list[Pair]]:
        return describe(self.views, self.guidance.descriptions, number, self.run.folder / DESCRIPTIONS, self.context)

    @contextmanager
    def during(self, phase: Phase) -> Iterator[None]:
        self._round = self.round_of.get(phase, 0)
        with ExitStack() as stack:
            if self._round:
                stack.callback(release_memory)
                stack.callback(self._drop_encoders)
                self._load_encoders()
                if self.pseudo:
                    stack.enter_context(self.pseudo.during_round(self._round))
            yield

    def _load_encoders(self) -> None:
        device, precision = self.run.device, self.context.precision
        pairs = self.describe(self._round) if self.weights.sem else {}  # first, while nothing else is in memory
        if self.weights.wpl or self.weights.sem:
            self.image_text = self.guidance.image_text.load(device, precision)
            self.descriptions = DescriptionTargets(self.image_text, pairs)
        if self.prompts:
            self.prompt_embeddings = self.prompts.embeddings.to(device)
        if self.weights.feat:
            self.features = self.guidance.features.load(device, precision)
            self.feature_targets = FeatureTargets(self.features, self.guidance.feature_cache_mb)

    def _drop_encoders(self) -> None:
        for name in ("image_text", "descriptions", "features", "feature_targets"):
            vars(self).pop(name, None)

    def end_step(self, iteration: int, taken: bool) -> None:
        self._iteration = iteration
        if self.pseudo and self._round:
            self.pseudo.end_step(iteration, taken, self._ends_round)

    def report(self) -> dict[str, float]:
        if not (self.pseudo and self._round):
            return {}
        self.pseudo.bank.mark(self._iteration, f"round {self._round}")
        return self.pseudo.curator.report()

    def setting(self) -> dict[str, Any]:
        views = fingerprint([view.key + view.content for view in self.views])
        return {
            "views of the unlabeled sets": f"{len(self.views)} with fingerprint {views}",
            "weather prompts in use": self.weights.wpl > 0,
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "labels": self.pseudo.state_dict() if self.pseudo else None,
            "prompts": self.prompts.state_dict() if self.prompts else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.pseudo:
            self.pseudo.load_state_dict(state["labels"])
        if state["prompts"]:
            self.prompts = WeatherPrompts.from_state_dict(state["prompts"])

    def saved(self, kept_states: Iterable[dict[str, Any]]) -> None:
        if self.pseudo:
            self.pseudo.tidy(state["labels"] for state in kept_states)
