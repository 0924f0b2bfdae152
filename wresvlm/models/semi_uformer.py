"""Semi-UFormer (Tong et al.): a teacher learns to dehaze and to doubt, then guides a student on real photos."""

import copy
from typing import Any

from torch import Tensor

from wresvlm.archs.discriminator import PatchDiscriminator
from wresvlm.core.registry import LOSSES, MODELS
from wresvlm.data.sampling import CropStream
from wresvlm.losses.adversarial import discriminator_loss, generator_loss
from wresvlm.losses.distillation import embedding_divergence
from wresvlm.losses.priors import dark_channel, total_variation
from wresvlm.losses.uncertainty import uncertainty_estimation, uncertainty_guided
from wresvlm.models.base import Batch, Method, Phase, Run
from wresvlm.models.semi_uformer_options import SemiUFormerOptions
from wresvlm.utils.errors import UserError

Losses = dict[str, Tensor]


@MODELS.register
class SemiUFormerModel(Method):
    """Each step updates one branch: the supervised one on pairs, or the unsupervised one on real photos."""

    Options = SemiUFormerOptions
    fixed_options = ("train:stages", "train:leading_updates", "train:uncertainty", "network_d")
    net_g: Any  # any network that has the methods which `_refuse_what_cannot_work` looks for

    def __init__(self, options: SemiUFormerOptions, run: Run) -> None:
        super().__init__(options, run)
        self.train, self.weights = options.train, options.train.loss_weights
        self.pixel_loss = LOSSES.build(self.train.pixel_opt).to(run.device)
        self.teacher = copy.deepcopy(self.net_g).requires_grad_(False).eval()  # filled when stage 2 begins
        if self.weights.adversarial:
            self.networks["d"] = PatchDiscriminator(options.network_d.width)

        pairs = self.streams["train"] = CropStream("train", run.sets["train"], options.manual_seed)
        for role in ("unlabeled", "clear"):
            if run.sets.get(role):
                self.streams[role] = CropStream(role, run.sets[role], options.manual_seed, pairs.batching)
        student_steps = max(1, round(self.train.total_iter * self.train.student_share))
        phases = [Phase("teacher", self.train.total_iter), Phase("student", student_steps, self.train.student_lr_scale)]
        self.phases = [phase for phase in phases if self.train.stages in ("both", phase.name)]
        self._refuse_what_cannot_work(options.network_g["type"])

    def losses(self, batch: Batch, phase: Phase, step: int) -> Losses:
        """Eq. 9 and 12, one term at a time."""
        if self._is_supervised(phase, step):
            branch = self._teacher_supervised if phase.name == "teacher" else self._student_supervised
            return branch(batch["train"]["lq"], batch["train"]["gt"])
        real = batch["unlabeled"]["lq"]
        if phase.name == "teacher":
            return self._teacher_unsupervised(real, batch["clear"]["lq"] if "clear" in batch else batch["train"]["gt"])
        return self._student_unsupervised(real, batch.get("train", {}))

    def _teacher_supervised(self, hazy: Tensor, truth: Tensor) -> Losses:
        """Eq. 10."""
        output, log_theta = self._restore(self.net_g, hazy)
        if log_theta is None:
            name, fit = "l_sup", self.pixel_loss(output, truth)
        else:
            name, fit = "l_ue", uncertainty_estimation(output, truth, log_theta)
        return {name: self.weights.supervised * fit} | self._adversarial(output, truth)

    def _teacher_unsupervised(self, real: Tensor, clear: Tensor) -> Losses:
        """Eq. 11."""
        identity = self.pixel_loss(self.net_g(clear).float(), clear)
        return {"l_ide": self.weights.identity * identity} | self._priors(self.net_g(real).float())

    def _student_supervised(self, hazy: Tensor, truth: Tensor) -> Losses:
        """Eq. 13. No loss of stage 2 reads the student's own uncertainty block, which is how it stays frozen."""
        log_theta = self._restore(self.teacher, hazy)[1] if self.train.uncertainty else None
        output = self.net_g(hazy).float()
        name = "l_ugs" if self.train.uncertainty else "l_sup"
        fit = self._guided(output, truth, log_theta)
        return {name: self.weights.supervised * fit} | self._adversarial(output, truth)

    def _student_unsupervised(self, real: Tensor, pairs: dict[str, Tensor]) -> Losses:
        """Eq. 14. The identity term is on the teacher's dehazed photo: on the hazy one it would oppose dehazing."""
        dehazed, log_theta = self._restore(self.teacher, real)
        dehazed = dehazed.clamp(0, 1)
        identity = self._guided(self.net_g(dehazed).float(), dehazed, log_theta)
        losses = {"l_ugu" if self.train.uncertainty else "l_ide": self.weights.identity * identity}
        losses |= self._transfer(real, dehazed, pairs)
        if not self.weights.kl:
            return losses | self._priors(self.net_g(real).float())
        output, embedding = self.net_g.restore_with_embedding(real)
        divergence = embedding_divergence(embedding, self.teacher.restore_with_embedding(pairs["lq"])[1])
        return losses | self._priors(output.float()) | {"l_kl": self.weights.kl * divergence}

    def _transfer(self, real: Tensor, dehazed: Tensor, pairs: dict[str, Tensor]) -> Losses:
        """Not in the paper: the real haze on clear photos."""
        if not (transfer := self.train.transfer):
            return {}
        hazy, clear = transfer.pairs_for(real, dehazed, pairs["gt"])
        return {"l_transfer": transfer.weight * self.pixel_loss(self.net_g(hazy).float(), clear)}

    def _restore(self, net: Any, images: Tensor) -> tuple[Tensor, Tensor | None]:
        if not self.train.uncertainty:
            return net(images).float(), None
        output, log_theta = net.restore_with_uncertainty(images)
        return output.float(), log_theta.float()

    def _guided(self, output: Tensor, target: Tensor, log_theta: Tensor | None) -> Tensor:
        if log_theta is None:
            return self.pixel_loss(output, target)
        return uncertainty_guided(output, target, log_theta, self.train.uncertainty_floor)

    def _adversarial(self, output: Tensor, truth: Tensor) -> Losses:
        if not self.weights.adversarial:
            return {}
        return {
            "l_adv": self.weights.adversarial * generator_loss(self.networks["d"], output),
            "l_d": discriminator_loss(self.networks["d"], output, truth),
        }

    def _priors(self, output: Tensor) -> Losses:
        losses = {}
        if self.weights.dark_channel:
            losses["l_dc"] = self.weights.dark_channel * dark_channel(output, self.train.dark_channel_window)
        if self.weights.total_variation:
            losses["l_tv"] = self.weights.total_variation * total_variation(output)
        return losses

    def _is_supervised(self, phase: Phase, step: int) -> bool:
        """The supervised branch leads stage 1, and the unsupervised one stage 2."""
        leading = (step + 1) % (self.train.leading_updates + 1) > 0
        return leading == (phase.name == "teacher")

    def first_alike(self, phase: Phase, step: int) -> int:
        trails = self._is_supervised(phase, step) != self._is_supervised(phase, 0)
        return self.train.leading_updates if trails else 0

    def batch_numbers(self, phase: Phase, step: int) -> dict[str, int]:
        """Each stream goes on where it left off, so no batch is passed over."""
        trailing = step // (self.train.leading_updates + 1)
        if phase.name == "teacher":
            unsupervised, needs = trailing, ["unlabeled", "clear" if "clear" in self.streams else "train"]
        else:
            with_pairs = self.weights.kl or self.train.transfer
            unsupervised, needs = step - trailing, ["unlabeled", "train"] if with_pairs else ["unlabeled"]
        drawn = dict.fromkeys(needs, unsupervised) | {"train": step if "train" in needs else step - unsupervised}
        return {role: drawn[role] for role in (["train"] if self._is_supervised(phase, step) else needs)}

    def begin(self, phase: Phase) -> None:
        if phase.name == "student":
            # The averaged weights, if there are any: those are the teacher that net_g_teacher.pth gives.
            trained = self.net_g if self.run.net_g_ema is None else self.run.net_g_ema
            self.teacher.load_state_dict(trained.state_dict())
            self.net_g.load_state_dict(self.teacher.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return {"teacher": self.teacher.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.teacher.load_state_dict(state["teacher"])

    def _refuse_what_cannot_work(self, network: str) -> None:
        has_uncertainty = getattr(self.net_g, "has_uncertainty", False)
        if self.train.uncertainty and not has_uncertainty:
            raise UserError(
                f"network_g: this {network} has no uncertainty block; use SemiUFormer with one, "
                "or set train:uncertainty to false"
            )
        if has_uncertainty and not self.train.uncertainty:
            raise UserError(
                "train:uncertainty is false, so the network's uncertainty block would stay untrained and its maps "
                "would mean nothing; set network_g:uncertainty to false too"
            )
        if not self.weights.kl or self.train.stages == "teacher":
            return
        if not hasattr(self.net_g, "restore_with_embedding"):
            raise UserError(
                f"network_g: {network} gives no embedding for the KL loss; use SemiUFormer or DehazeFormer, "
                "or set train:loss_weights:kl to 0"
            )
        for key in ("gt_size", "batch_size_per_gpu"):
            pairs, real = (getattr(self.streams[role].batching, key) for role in ("train", "unlabeled"))
            if pairs != real:
                raise UserError(
                    f"datasets: the KL loss compares batches of one shape, but {key} is {pairs} for train and "
                    f"{real} for unlabeled; leave it out of the unlabeled sets"
                )
