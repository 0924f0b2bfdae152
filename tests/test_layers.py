"""The faster layers give the values and gradients of torch's own."""

import pytest
import torch
from torch import nn

from wresvlm.archs.layers import DepthwiseConv, MirrorConv, OutputConv, PReLU, TransposedConv

PAIRS = {
    "mirror": lambda: (MirrorConv(4, 6, 3, 2), nn.Conv2d(4, 6, 3, 2, 1, padding_mode="reflect")),
    "output": lambda: (OutputConv(4, 3), nn.Conv2d(4, 3, 3, 1, 1, padding_mode="reflect")),
    "depthwise": lambda: (DepthwiseConv(4, 5), nn.Conv2d(4, 4, 5, 1, 2, groups=4, padding_mode="reflect")),
    "transposed": lambda: (TransposedConv(4, 2, 4, 2, 1), nn.ConvTranspose2d(4, 2, 4, 2, 1)),
    "prelu": lambda: (PReLU(), nn.PReLU()),
    "prelu with a negative slope": lambda: (PReLU(init=-0.3), nn.PReLU()),
}


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("name", PAIRS)
def test_values_and_gradients(name, layout, half):
    torch.manual_seed(0)
    ours, theirs = PAIRS[name]()
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(2, 4, 9, 12).to(memory_format=layout).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16, enabled=half):
        output = ours.to(memory_format=layout)(x.bfloat16() if half else x).float()
    expected = theirs(x)
    found = output, *torch.autograd.grad(output.square().sum(), [x, *ours.parameters()])
    wanted = expected, *torch.autograd.grad(expected.square().sum(), [x, *theirs.parameters()])
    for each, other in zip(found, wanted, strict=True):
        assert (each - other).norm() < (2e-2 if half else 1e-5) * other.norm()


def test_the_output_is_never_half_precision():
    with torch.autocast("cpu", torch.bfloat16):
        assert OutputConv(4, 3)(torch.rand(1, 4, 8, 8).bfloat16()).dtype == torch.float32
