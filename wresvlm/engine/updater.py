"""One update: gradients from the method's losses, averaged over ranks, into the optimisers and the EMA.

Nothing here waits for the device. Even whether to skip a step is decided there.
"""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map

from wresvlm.archs.running import run_checked
from wresvlm.engine.outcome import PendingOutcome
from wresvlm.engine.ranks import averaging_gradients
from wresvlm.engine.replay import Replayer
from wresvlm.models.base import Batch, Method, Phase
from wresvlm.models.options import TrainOptions
from wresvlm.optim.optimizers import OPTIMIZERS
from wresvlm.optim.schedules import check_schedule, learning_rate
from wresvlm.utils import distributed
from wresvlm.utils.device import autocast, compute_dtype, convolutions, release_memory, send

T = TypeVar("T")


class _Backward(NamedTuple):
    scalars: dict[str, Tensor]
    gradients: dict[str, dict[Tensor, Tensor]]  # by network and parameter, for those that took part
    buffers_before: list[Tensor]


def _saved_buffers(network: nn.Module) -> list[Tensor]:
    """Running statistics and the like."""
    saved = network.state_dict().keys()
    return [buffer for name, buffer in network.named_buffers() if name in saved]


class Updater:
    def __init__(self, method: Method, options: TrainOptions) -> None:
        self.method, self.options = method, options.train
        self.device, self.ema = method.run.device, method.run.net_g_ema
        self.from_scratch = options.path.pretrain_network_g is None
        self.precision, self.dtype = options.precision, compute_dtype(self.device, options.precision)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.parameters = {key: list(network.parameters()) for key, network in method.networks.items()}
        self.buffers = [buffer for network in method.networks.values() for buffer in _saved_buffers(network)]
        distributed.copy_from_main([*(each for group in self.parameters.values() for each in group), *self.buffers])
        self.ema_buffers = [] if self.ema is None else _saved_buffers(self.ema)
        if self.ema is not None:
            self.ema.load_state_dict(method.net_g.state_dict())
            self.averages = list(self.ema.parameters())
        self._rates = {key: torch.zeros((), device=self.device) for key in self.parameters}
        self._ema_weight = torch.zeros((), device=self.device)
        self._losses, self._replayer = method.losses, self._new_replayer()
        self._parallel: DistributedDataParallel | None = None
        if self.options.compile and method.first_alike(method.phases[0], 0) is None:
            method.net_g.compile()
        elif self.options.compile:
            self._losses = torch.compile(method.losses, dynamic=False)
        self.restart_optimizers()
        check_schedule(self.options.scheduler, self.options.warmup_iter, [phase.steps for phase in method.phases])

    def _new_replayer(self) -> Replayer | None:
        return Replayer() if self.options.cuda_graphs and self.device.type == "cuda" else None

    def end_phase(self) -> None:
        """What was recorded, wrapped or compiled belongs to the phase's models and optimisers."""
        self._replayer, self._parallel = self._new_replayer(), None
        release_memory()
        if self.options.compile:
            torch.compiler.reset()

    def _block(self, key: str) -> dict[str, Any]:
        return dict(getattr(self.options, f"optim_{key}"))

    def restart_optimizers(self) -> None:
        self.optimizers = {key: OPTIMIZERS.build(self._block(key), group) for key, group in self.parameters.items()}

    def rate(self, key: str, phase: Phase, step: int) -> float:
        peak = self._block(key)["lr"]
        return phase.lr_scale * learning_rate(self.options.scheduler, self.options.warmup_iter, peak, step, phase.steps)

    def try_out(self, batch: Batch) -> None:
        """Lets the method meet now what its steps would. Nothing of it stays."""
        buffers_before = [buffer.clone() for buffer in self.buffers]
        unused = [] if self.optimizers["g"].state else self.parameters["g"]
        room_for_adam = [torch.empty(2, *each.shape, device=self.device) for each in unused]

        def restore(images: Tensor) -> Tensor:
            with autocast(self.device, self.dtype):
                return run_checked(self.method.net_g, images).float()

        with convolutions(self.precision, one_size=True):
            self.method.try_out(batch, restore)
        for buffer, before in zip(self.buffers, buffers_before, strict=True):
            buffer.copy_(before)
        self.method.net_g.zero_grad()
        del room_for_adam
        release_memory()

    def step(
        self, parts: list[Batch], phase: Phase, step: int, iteration: int, wish_to_stop: bool = False
    ) -> PendingOutcome:
        """`step` counts within the phase, from 0; `iteration` across phases, from 1."""
        alike = self.method.first_alike(phase, step)
        if self._parallel is None and self._overlaps(alike):  # only now, or it would count `try_out`'s gradients
            self._parallel = averaging_gradients(self.method.networks, self._losses)
        with convolutions(self.precision, one_size=True):
            with torch.no_grad(), autocast(self.device, self.dtype):
                parts = [self.method.complete(batch, phase, step) for batch in parts]
            shown = step if alike is None else alike
            if alike is not None:  # a recording would take what is in main memory for a constant
                parts = tree_map(lambda each: send(torch.as_tensor(each), self.device), parts)
            found = self._run(alike, "backward", lambda parts: self._backward(parts, phase, shown), parts)

        shared = torch.stack([*found.scalars.values(), torch.full((), float(wish_to_stop), device=self.device)])
        unsent = [] if self._parallel else [each for group in found.gradients.values() for each in group.values()]
        distributed.average([shared, *unsent])

        self._set_rates(phase, step, iteration)
        replayable = alike if all(map(self._skips_on_device, self.optimizers.values())) else None
        figures, taken = self._run(replayable, "update", lambda shared: self._update(found, shared), shared)
        distributed.copy_from_main(self.buffers)
        for average, buffer in zip(self.ema_buffers, self.buffers, strict=False):
            average.copy_(buffer)
        outcome = PendingOutcome(iteration, list(found.scalars), figures)
        self.method.end_step(iteration, taken)
        return outcome

    def _overlaps(self, alike: int | None) -> bool:
        """DistributedDataParallel cannot follow parts that are thawed later, reentrant checkpoints or a CUDA graph."""
        known = alike is not None and type(self.method.net_g).__module__.startswith("wresvlm.")
        return distributed.world_size() > 1 and known and self._replayer is None

    def _run(self, alike: Hashable | None, name: str, work: Callable[[Any], T], inputs: Any) -> T:
        return work(inputs) if alike is None or self._replayer is None else self._replayer((name, alike), work, inputs)

    def _backward(self, parts: list[Batch], phase: Phase, step: int) -> _Backward:
        buffers_before = [buffer.clone() for buffer in self.buffers]
        means: dict[str, Any] = {}
        for batch in parts:
            with self._parallel.no_sync() if self._parallel and batch is not parts[-1] else nullcontext():
                with autocast(self.device, self.dtype):
                    scalars = (self._parallel or self._losses)(batch, phase, step)
                if losses := [value.float() for name, value in scalars.items() if name.startswith("l_")]:
                    self.scaler.scale(torch.stack(losses).sum() / len(parts)).backward()
            means |= {name: means.get(name, 0) + value.detach().float() / len(parts) for name, value in scalars.items()}
        gradients = {
            key: found
            for key, group in self.parameters.items()
            if (found := {each: each.grad for each in group if each.grad is not None})
        }
        for optimizer in self.optimizers.values():
            optimizer.zero_grad()
        return _Backward(means, gradients, buffers_before)  # type: ignore[arg-type]

    def _set_rates(self, phase: Phase, step: int, iteration: int) -> None:
        """In tensors, which a replay reads anew."""
        for key, optimizer in self.optimizers.items():
            rate = self.rate(key, phase, step)
            for group in optimizer.param_groups:
                group["lr"] = self._rates[key].fill_(rate) if self._skips_on_device(optimizer) else rate
        # At the full decay from the start, the random first weights would linger for thousands of steps.
        decay = min(self.options.ema_decay, iteration / (iteration + 9) if self.from_scratch else 1)
        self._ema_weight.fill_(1 - decay)

    @torch.no_grad()
    def _update(self, found: _Backward, shared: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the figures of the outcome, and whether the step was taken."""
        for key, group in found.gradients.items():
            for parameter, gradient in group.items():
                parameter.grad = gradient
            self.scaler.unscale_(self.optimizers[key])
        norms = {key: nn.utils.get_total_norm(group.values()) for key, group in found.gradients.items()}
        norm = sum(norms.values(), shared.new_zeros(()))
        losses = [value for name, value in zip(found.scalars, shared, strict=False) if name.startswith("l_")]
        taken = torch.stack([norm, *losses]).isfinite().all()

        for key in found.gradients:
            if self.options.clip_grad_norm:
                nn.utils.clip_grads_with_norm_(self.parameters[key], self.options.clip_grad_norm, norms[key])
            self._step_if(taken, self.optimizers[key])
        if found.gradients:
            self.scaler.update()
        for buffer, before in zip(self.buffers, found.buffers_before, strict=True):
            buffer.copy_(torch.where(taken, buffer, before))
        if self.ema is not None:
            changes = torch._foreach_sub(self.parameters["g"], self.averages)  # type: ignore[arg-type]
            torch._foreach_mul_(changes, self._ema_weight * taken)
            torch._foreach_add_(self.averages, changes)  # type: ignore[arg-type]
        return torch.cat([shared, norm[None]]), taken

    def _skips_on_device(self, optimizer: torch.optim.Optimizer) -> bool:
        """Such an optimiser also takes its rate as a tensor. Apple's kernels are not known to obey."""
        return getattr(optimizer, "_step_supports_amp_scaling", False) and self.device.type != "mps"

    def _step_if(self, taken: Tensor, optimizer: torch.optim.Optimizer) -> None:
        if self._skips_on_device(optimizer):
            optimizer.found_inf = (~taken).float()  # type: ignore[attr-defined]
            for group in optimizer.param_groups:  # torch objects to either value at the wrong time
                group["capturable"] = taken.is_cuda and torch.cuda.is_current_stream_capturing()
            optimizer.step()
        elif taken:
            optimizer.step()
        optimizer.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {
            "networks": {key: network.state_dict() for key, network in self.method.networks.items()},
            "ema": None if self.ema is None else self.ema.state_dict(),
            "optimizers": {key: optimizer.state_dict()["state"] for key, optimizer in self.optimizers.items()},
            "scaler": self.scaler.state_dict(),
            "from_scratch": self.from_scratch,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The optimisers' settings come from the options, not the state, so an edit to them is obeyed."""
        for key, network in self.method.networks.items():
            if key not in state["networks"]:  # an edit has switched it on, so it starts anew
                continue
            network.load_state_dict(state["networks"][key])
            optimizer = self.optimizers[key]
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state["optimizers"][key]})
        if self.ema is not None:
            self.ema.load_state_dict(state["ema"] or state["networks"]["g"])
        self.from_scratch = state["from_scratch"]
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
