"""A method's losses under DistributedDataParallel, which sends gradients while the backward pass goes on."""

from collections.abc import Callable
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel


class _Losses(nn.Module):
    def __init__(self, networks: dict[str, nn.Module], losses: Callable[..., Any]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks.values())
        self.losses = losses

    def forward(self, *arguments: Any) -> Any:
        """Scalars that are only logged would hide which parameters the backward pass leaves out."""
        return {
            name: value if name.startswith("l_") else value.detach() for name, value in self.losses(*arguments).items()
        }


def averaging_gradients(networks: dict[str, nn.Module], losses: Callable[..., Any]) -> DistributedDataParallel:
    """Around the whole loss, so that a step may take several passes, or leave a network out.

    Looking for unused parameters also keeps the buckets as they are made. Otherwise they would be rearranged after a
    process's first step, and a resumed run would add in another order.
    """
    return DistributedDataParallel(_Losses(networks, losses), find_unused_parameters=True)
