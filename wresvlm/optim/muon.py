"""Muon (Jordan et al., 2024) for convolutions; torch's own takes matrices only, and no biases beside them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import Parameter
from torch.optim.adam import adam

from wresvlm.optim.optimizers import OPTIMIZERS

_SQUARES_DECAY = 0.99
_ADAM_STEP = 0.2  # the usual size of an Adam step over its rate; matching it lets one rate serve both rules


def orthogonalised(matrices: Tensor) -> Tensor:
    """For each of a batch, the same singular vectors with all singular values near 1, by Newton-Schulz steps.

    The steps are taken on the Gram matrix, which is nine times smaller for a 3 x 3 convolution. That needs float32.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram, identity = x.bmm(x.mT), torch.eye(x.shape[1], device=x.device)

    def factor(gram: Tensor) -> Tensor:
        return torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315).add_(identity, alpha=3.4445)

    total = last = factor(gram)
    for _ in range(3):
        gram = last.bmm(gram).bmm(last)
        last = factor(gram)
        total = last.bmm(total)
    return total.bmm(x)


@OPTIMIZERS.register
class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for weights. Biases, and layers with a handful of outputs, follow Adam."""

    # torch's protocol, by which a step is skipped on the device if `found_inf` is 1.
    _step_supports_amp_scaling = True
    found_inf: Tensor | None = None

    def __init__(
        self,
        parameters: Iterable[Parameter],
        /,
        lr: PositiveFloat,
        momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9,
        weight_decay: NonNegativeFloat = 0,
    ) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape, by_decay = defaultdict(list), defaultdict(list)
            for each in group["params"]:
                if each.grad is not None and each.ndim > 1 and len(each) >= 16:
                    by_shape[each.shape].append(each)
                elif each.grad is not None:
                    by_decay[group["weight_decay"] * (each.ndim > 1)].append(each)
            for weights in by_shape.values():
                self._muon(weights, group)
            for decay, parameters in by_decay.items():
                self._adam(parameters, group, decay)

    def _averages(self, parameters: list[Any], name: str) -> list[Tensor]:
        for each in parameters:
            if name not in self.state[each]:
                self.state[each][name] = torch.zeros_like(each)
        return [self.state[each][name] for each in parameters]

    def _muon(self, weights: list[Any], group: dict[str, Any]) -> None:
        """Weights of one shape, all in the same few kernels."""
        means, outputs, momentum = self._averages(weights, "mean"), len(weights[0]), group["momentum"]
        gradient, mean, rate = torch.cat([each.grad for each in weights]), torch.cat(means), group["lr"]
        if self.found_inf is not None:
            gradient, rate = torch.where(self.found_inf > 0, mean, gradient), rate * (1 - self.found_inf)
        ahead = gradient.lerp_(mean.lerp_(gradient, 1 - momentum), momentum)
        ahead = ahead.movedim(1, -1)  # so that flattening channels-last weights copies nothing
        matrices = orthogonalised(ahead.reshape(len(weights), outputs, -1))
        ahead.copy_(matrices.reshape(ahead.shape)).mul_(-_ADAM_STEP * max(matrices.shape[1:]) ** 0.5 * rate)
        torch._foreach_copy_(means, mean.split(outputs))
        if group["weight_decay"]:
            torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
        torch._foreach_add_(weights, ahead.movedim(-1, 1).split(outputs))

    def _adam(self, parameters: list[Any], group: dict[str, Any], weight_decay: float) -> None:
        for each in parameters:
            if not isinstance(count := self.state[each].get("count", 0), Tensor):  # stored states may hold a number
                self.state[each]["count"] = each.new_full((), count)
        adam(
            parameters,
            [each.grad for each in parameters],
            self._averages(parameters, "mean"),
            self._averages(parameters, "squares"),
            [],
            [self.state[each]["count"] for each in parameters],
            fused=True,
            found_inf=self.found_inf,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=group["momentum"],
            beta2=_SQUARES_DECAY,
            lr=group["lr"],
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )
