"""Training, resuming and testing on a device that is not the CPU: the simulated one, and CUDA where there is one."""

import json
import os
import subprocess
import sys

import pytest
import torch

from tests.support.helpers import ROOT, write_options, write_pairs
from tests.support.recipes import METHODS, records
from wresvlm.utils.device import convolutions

# Several commands in one process, since importing torch and transformers takes longer than they do.
_RUN_EACH = "import json, sys, {}; from wresvlm.cli import main; [main(each) for each in json.loads(sys.argv[1])]"
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"))


def run_on(device, *commands, fails=False, **variables):
    program = _RUN_EACH.format("simulated_device" if device == "sim" else "torch")
    environment = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'scripts'}"} | variables
    command = [sys.executable, "-c", program, json.dumps(commands, default=str)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
    assert bool(result.returncode) == fails and "Traceback" not in result.stderr, result.stderr
    return result.stdout + result.stderr


def training(recipes, tmp_path, method, *overrides, command="train"):
    common = "num_gpu=auto", f"path:experiments_root={tmp_path}", "logger:keep_checkpoints=99"
    return [command, "-opt", recipes / f"{method}.yml", "--force_yml", *common, *overrides]


@pytest.mark.parametrize("device", ["sim", CUDA])
@pytest.mark.parametrize("method", METHODS)
def test_train_resume_and_test(recipes, tmp_path, method, device):
    write_pairs(tmp_path, range(2), 70, 90)
    pairs = {"type": "PairedImageDataset", "dataroot_lq": "hazy", "dataroot_gt": "clear"}
    rating = {"type": "calculate_rating", "rater": {"type": "GenerativeRater", "model": str(recipes / "vlm")}}
    test = {
        "name": "test",
        "data_root": str(tmp_path),
        "datasets": {"test": pairs},
        "path": {"pretrain_network_g": f"{tmp_path}/resumed/models/net_g_latest.pth", "results_root": str(tmp_path)},
        "val": {"tile_size": 48, "metrics": {"psnr": {"type": "calculate_psnr"}, "rating": rating}},
    }
    resumed = f"path:resume_state={tmp_path / method / 'training_states/10.state'}", "name=resumed", "precision=fp16"
    apart = [f"guidance:rater_device=[{device}:{int(device == 'sim')}]"] * (method == "wresvlm")
    output = run_on(
        device,
        training(recipes, tmp_path, method, "precision=bf16", *apart),
        training(recipes, tmp_path, method, *resumed),
        ["test", "-opt", write_options(tmp_path / "test.yml", test)],
    )
    assert f"training on {device}" in output and f"testing on {device}" in output
    assert "skipped" not in output.partition("resuming")[0]  # float16 skips steps while it finds its scale
    whole, again = (records(tmp_path / name)[-1] for name in (method, "resumed"))
    losses = {name: value for name, value in whole.items() if name.startswith("l_")}
    assert {name: again[name] for name in losses} == pytest.approx(losses, rel=0.2, abs=0.01)
    assert json.loads((tmp_path / "test/metrics.json").read_text())["datasets"]["test"]["restored"]["psnr"] > 5


@pytest.mark.parametrize("device", ["sim", CUDA])
def test_adapt(recipes, tmp_path, device):
    brief = "train={total_iter: 2, rounds: 1, warmup_iter: -1}", "labels={view_size: 32, particles_from: 0}"
    small = "datasets={train: {gt_size: 16}, haze: {gt_size: 24}, unlabeled: {gt_size: 24}}", "precision=bf16"
    output = run_on(
        device, ["adapt", recipes / "real/train/rain", "-o", tmp_path / "mine.pth", "--force_yml", *brief, *small]
    )
    assert f"training on {device}" in output and "l_particles_transfer" in output and "l_haze_transfer" in output


def test_a_rounds_step_reads_nothing_from_the_device_but_its_losses(recipes, tmp_path):
    own = "train={rounds: 1, supervised_share: 0}", "guidance={rate_every: 99, experts: {vlm: ~}}", "datasets:val=~"
    _, *arguments = training(recipes, tmp_path, "wresvlm", *own, "logger:save_checkpoint_freq=99")
    command = [sys.executable, ROOT / "scripts/count_launches.py", tmp_path / "counts.json", *arguments]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    first, *later = json.loads((tmp_path / "counts.json").read_text())
    assert first["reads"] and first["blocking_writes"]  # those of the preparation, so the counting works
    for step in later:
        assert (step.get("reads", 0), step["deferred_reads"], step.get("blocking_writes", 0)) == (0, 1, 0)


def test_the_simulated_device_keeps_a_gpus_rules():
    checks = """
import pytest, torch, simulated_device
here = torch.ones(2, 2, device="sim")
for mistake in (lambda: here + torch.ones(2), lambda: here + here.to("sim:1"), here.numpy):
    pytest.raises((RuntimeError, TypeError), mistake)
with torch.autocast("sim", torch.bfloat16):
    assert ((here @ here).dtype, (here @ here).softmax(0).dtype) == (torch.bfloat16, torch.float32)
"""
    subprocess.run([sys.executable, "-c", checks], cwd=ROOT / "scripts", check=True)


def test_models_that_are_too_large_for_the_device_are_named_before_any_work(recipes, tmp_path):
    output = run_on("sim", training(recipes, tmp_path, "wresvlm", command="check"), fails=True, SIMULATED_GB="0.0002")
    assert "guidance:experts:vlm: the weights of" in output and "guidance:descriptions:rewriter: the weights" in output


def test_a_round_that_would_run_out_of_memory_is_refused_before_the_warm_up(recipes, tmp_path):
    large = (
        "datasets:unlabeled_haze={gt_size: 256, batch_size_per_gpu: 8}",
        "guidance:experts=~",
        "guidance:candidates=~",
    )
    output = run_on("sim", training(recipes, tmp_path, "wresvlm", *large), fails=True, SIMULATED_GB="0.02")
    assert "out of memory" in output and not (tmp_path / "wresvlm").exists()


@pytest.mark.skipif(torch.accelerator.is_available(), reason="needs a machine without a GPU")
def test_gpus_that_are_asked_for_and_missing_are_an_error(train):
    assert "finds no GPU" in train("supervised", "num_gpu=2", fails=True).code


def test_float32_means_float32_in_convolutions():
    with convolutions("fp32", one_size=True):
        assert not torch.backends.cudnn.allow_tf32 and torch.backends.cudnn.benchmark
    assert torch.backends.cudnn.allow_tf32 and not torch.backends.cudnn.benchmark


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize(("method", "optimiser"), [("wresvlm", "Muon"), ("semi_uformer", "Adam")])
def test_cuda_graphs_change_nothing(recipes, tmp_path, method, optimiser):
    own = "precision=fp32", "logger:print_freq=1", "train:total_iter=24", "train:warmup_iter=3", "datasets:val=~"
    own += (f"train:optim_g={{type: {optimiser}, lr: 1e-3}}",)
    runs = [
        training(recipes, tmp_path, method, *own, f"name=graphs_{each}", f"train:cuda_graphs={each}")
        for each in ("false", "true")
    ]
    run_on("cuda", *runs)
    for plain, replayed in zip(records(tmp_path / "graphs_false"), records(tmp_path / "graphs_true"), strict=True):
        losses = {name: value for name, value in plain.items() if name.startswith("l_")}
        assert {name: replayed[name] for name in losses} == pytest.approx(losses, rel=0.03, abs=1e-3)
