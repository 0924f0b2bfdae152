"""Reading checkpoints in every layout that users have, and refusing the rest with a remedy."""

import errno
import os

import pytest
import safetensors.torch
import torch
from torch import nn

from wresvlm.archs.weights import build_network, load_network, load_weights, save_weights
from wresvlm.core.errors import UserError

BLOCK = {"type": "MSBDN", "width": 2, "levels": 2, "blocks": 1, "bottleneck_blocks": 1}


def filled(value, prefix=""):
    return {f"{prefix}weight": torch.full((2, 2), float(value)), f"{prefix}bias": torch.full((2,), float(value))}


def loaded(tmp_path, checkpoint, **options):
    torch.save(checkpoint, tmp_path / "net.pth")
    load_weights(net := nn.Linear(2, 2), tmp_path / "net.pth", **options)
    return net


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod."])
@pytest.mark.parametrize("wrapper", [None, "params", "params_ema", "state_dict"])
def test_wrappers_and_prefixes(tmp_path, wrapper, prefix):
    weights = filled(3, prefix)
    assert (loaded(tmp_path, {wrapper: weights, "epoch": 1} if wrapper else weights).weight == 3).all()


def test_which_weights_are_taken(tmp_path):
    both = {"params": filled(1), "params_ema": filled(2), "generator": filled(3)}
    for key, value in ((None, 2), ("params", 1), ("generator", 3)):
        assert (loaded(tmp_path, both, key=key).weight == value).all()
    assert (loaded(tmp_path, {"params": filled(1)}, key="params_ema").weight == 1).all()
    with pytest.raises(UserError, match="did you mean 'generator'"):
        loaded(tmp_path, both, key="generater")


def test_safetensors_under_any_name(tmp_path):
    safetensors.torch.save_file(filled(4), tmp_path / "net.bin")
    load_weights(net := nn.Linear(2, 2), tmp_path / "net.bin")
    assert (net.bias == 4).all()


def test_a_partial_fit_needs_permission(tmp_path):
    partial = filled(5) | {"bias": torch.zeros(3), "extra": torch.zeros(1)}
    with pytest.raises(UserError, match=r"(?s)bias has shape \[3\].*extra is not in the network"):
        loaded(tmp_path, partial)
    assert (loaded(tmp_path, partial, strict=False).weight == 5).all()
    with pytest.raises(UserError, match="no weight"):
        loaded(tmp_path, filled(5, "other."), strict=False)


def test_a_pickled_module_is_refused_with_the_conversion(tmp_path):
    with pytest.raises(UserError, match=r"state_dict\(\)"):
        loaded(tmp_path, nn.Linear(2, 2))


@pytest.mark.parametrize("content", [None, b"", b"<html>Not found</html>", b"PK\x03\x04cut short", b"12345678{"])
def test_missing_and_damaged_files(tmp_path, content):
    if content is not None:
        (tmp_path / "net.pth").write_bytes(content)
    with pytest.raises(UserError, match="damaged" if content is not None else "cannot read"):
        load_weights(nn.Linear(2, 2), tmp_path / "net.pth")


def test_our_checkpoint(tmp_path):
    params, ema = (build_network(BLOCK).state_dict() for _ in range(2))
    save_weights(tmp_path / "net.pth", BLOCK, params, ema)
    stored = torch.load(tmp_path / "net.pth", weights_only=True)
    assert set(stored) == {"params", "params_ema", "network", "format_version"}
    net = load_network(tmp_path / "net.pth")
    assert not net.training and torch.equal(net.stem.weight, ema["stem.weight"])
    torch.save(stored | {"format_version": 2}, tmp_path / "net.pth")
    with pytest.raises(UserError, match="format version 2"):
        load_network(tmp_path / "net.pth")


def test_a_checkpoint_never_chooses_an_import(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemError('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    save_weights(tmp_path / "net.pth", {"type": "planted.Net"}, build_network(BLOCK).state_dict())
    with pytest.raises(UserError, match="network_g"):
        load_network(tmp_path / "net.pth")
    assert load_network(tmp_path / "net.pth", BLOCK).stem.out_channels == 2


def test_a_full_disk_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    save_weights(tmp_path / "net.pth", BLOCK, filled(1))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="No space"):
        save_weights(tmp_path / "net.pth", BLOCK, filled(2))
    assert (torch.load(tmp_path / "net.pth")["params"]["bias"] == 1).all()
