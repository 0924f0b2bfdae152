"""CompactNet, and the method, optimiser and loss of its recipe."""

import copy
import json

import pytest
import torch
from torch.nn import functional as F

from tests.support.helpers import ROOT, hazy, run, scene
from wresvlm.archs.compact import CompactNet
from wresvlm.data.images import to_tensor, write_image
from wresvlm.losses.rmse import RMSELoss
from wresvlm.optim.muon import Muon, orthogonalised


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("point_sampled", [False, True])
def test_it_starts_as_the_exact_identity_even_in_bfloat16(point_sampled):
    x = torch.rand(2, 3, 21, 34)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(CompactNet(point_sampled=point_sampled)(x), x)


@pytest.mark.parametrize("point_sampled", [False, True])
def test_what_it_learns_of_haze_on_small_crops_holds_on_a_large_photo(point_sampled):
    net, loss = CompactNet(width=4, depth=0, veil_width=8, point_sampled=point_sampled), RMSELoss()
    optimizer = Muon(net.parameters(), lr=5e-3)
    for step in range(60):
        clear = [scene(4 * step + index, 32, 32) for index in range(4)]
        loss(net(to_tensor([hazy(each) for each in clear])), to_tensor(clear)).backward()
        optimizer.step()
        optimizer.zero_grad()
    clear = scene(999, 240, 320)
    before, truth = to_tensor([hazy(clear)]), to_tensor([clear])
    assert loss(net(before), truth) < 0.25 * loss(before, truth)


def test_rmse_is_taken_per_image():
    output = torch.tensor([[3.0, -3, 3, 3], [0, 0, 0, 2]]).view(2, 1, 2, 2)
    assert RMSELoss(loss_weight=2)(output, torch.zeros_like(output)).item() == pytest.approx(2 * (3 + 1) / 2, abs=1e-4)


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = orthogonalised((left * torch.logspace(0, -1.3, 16) @ right)[None])[0].float()
    core = left.T @ result @ right.T
    assert core.diag().min() > 0.6 and core.diag().max() < 1.25
    assert (core - core.diag().diag()).abs().max() < 0.1


def test_muon_moves_a_convolution_against_its_gradient_and_a_bias_as_adam_does():
    layer = torch.nn.Conv2d(8, 16, 3).to(memory_format=torch.channels_last)
    start, bias = layer.weight.detach().clone(), torch.nn.Parameter(layer.bias.detach().clone())
    ours, adam = Muon(layer.parameters(), lr=0.01), torch.optim.Adam([bias], 0.01, (0.9, 0.99))
    layer.weight.grad = torch.randn_like(start)
    for _ in range(3):
        layer.bias.grad = bias.grad = torch.randn(16)
        ours.step()
        adam.step()
    moved = (start - layer.weight).detach()
    assert F.cosine_similarity(moved.flatten(), layer.weight.grad.flatten(), 0) > 0.9
    assert moved.square().mean().sqrt().item() == pytest.approx(3 * 0.2 * 0.01, rel=0.25)
    torch.testing.assert_close(layer.bias, bias)


def test_muon_treats_weights_of_one_shape_as_it_would_each_alone():
    together = [torch.nn.Parameter(torch.randn(16, 4, 3, 3)) for _ in range(3)]
    apart = [torch.nn.Parameter(each.detach().clone()) for each in together]
    optimizers = [Muon(group, lr=0.1, weight_decay=0.1) for group in (together, *([each] for each in apart))]
    for _ in range(2):
        for scale, pair in enumerate(zip(together, apart, strict=True)):
            pair[0].grad = pair[1].grad = 10.0**scale * torch.randn(16, 4, 3, 3)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(together, apart, atol=2e-3, rtol=0)


def test_muon_resumes_exactly():
    layers = [torch.nn.Conv2d(3, 16, 3) for _ in range(2)]
    optimizers = [Muon(layer.parameters(), lr=0.01, weight_decay=0.1) for layer in layers]
    x = torch.rand(1, 3, 8, 8)

    def step(index):
        optimizers[index].zero_grad()
        layers[index](x).square().mean().backward()
        optimizers[index].step()

    step(0)
    layers[1].load_state_dict(layers[0].state_dict())
    optimizers[1].load_state_dict(copy.deepcopy(optimizers[0].state_dict()))
    step(0)
    step(1)
    assert all(map(torch.equal, layers[0].parameters(), layers[1].parameters()))


def train_starter(folder, *overrides, fails=False):
    for seed in range(4):
        write_image(folder / "clear/train" / f"{seed}.png", scene(seed, 80, 96))
    settings = [f"data_root={folder}", f"path:experiments_root={folder}", "train:total_iter=3", "logger:print_freq=1"]
    settings += [f"datasets:val_{kind}:limit=1" for kind in ("haze", "rain", "snow")]
    return run("train", "-opt", ROOT / "options/train/starter.yml", "--force_yml", *settings, *overrides, fails=fails)


def test_the_starter_recipe_trains_both_parts(tmp_path):
    train_starter(tmp_path, "datasets:train:gt_size=30")
    first = json.loads((tmp_path / "starter/metrics.jsonl").read_text().splitlines()[0])
    assert first["l_particles"] > 0.01 and first["l_haze"] > 0.01
    weights = torch.load(tmp_path / "starter/models/net_g_latest.pth")["params"]
    assert weights["particles.from_half.2.weight"].any() and weights["veil.head.2.weight"].any()


def test_the_recipe_refuses_another_network(tmp_path):
    assert "only a CompactNet" in train_starter(tmp_path, "network_g={type: MSBDN, width: 4}", fails=True).code


@torch.no_grad()
def test_high_pass_leaves_coarse_changes_to_the_second_part():
    x = torch.rand(1, 3, 32, 32)
    for high_pass, shift in (False, 0.2), (True, 0):
        net = CompactNet(width=4, high_pass=high_pass)
        net.particles.from_half[2].bias.fill_(1)
        torch.testing.assert_close(net.without_particles(x), x + shift)
