import json
import os
import socket
import subprocess
import sys

import pytest
import torch

from tests.kills import survive
from tests.support.helpers import ROOT, run_on_two_ranks
from tests.support.recipes import METHODS, exactly, outcome, records, states


@pytest.mark.parametrize("method", METHODS)
def test_kills(recipes, tmp_path, method):
    assert survive(recipes, method, tmp_path, kills=2, overrides=["datasets:train:num_worker_per_gpu=1"]).total() == 2


def arguments(recipes, tmp_path, method, *overrides):
    common = f"path:experiments_root={tmp_path}", "logger:keep_checkpoints=99"
    return "train", "-opt", recipes / f"{method}.yml", "--force_yml", *common, *overrides


def accelerate_launch(*arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    command = [*launcher, f"--main_process_port={port}", "train.py", *map(str, arguments[1:])]
    environment = os.environ | {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}  # as torchrun sets it
    return subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=ROOT, env=environment)


@pytest.mark.parametrize("method", METHODS)
def test_two_ranks_agree_and_resume_exactly(recipes, tmp_path, method):
    """Started by torchrun; resumed in mid-phase by accelerate launch."""
    checked = f"model_type=tests.support.faulty.Agreeing_{method}"
    run_on_two_ranks(*arguments(recipes, tmp_path, method, checked))
    assert json.loads((tmp_path / method / "run.json").read_text())["ranks"] == 2
    earlier = f"path:resume_state={tmp_path / method / 'training_states/6.state'}"
    resumed = accelerate_launch(*arguments(recipes, tmp_path, method, checked, earlier, "name=resumed"))
    assert resumed.returncode == 0, resumed.stderr
    assert outcome(tmp_path / "resumed") == outcome(tmp_path / method)


def test_two_ranks_that_accumulate_equal_one_with_the_whole_batch(train, recipes, tmp_path):
    plain = "precision=fp32", "train:total_iter=3", "train:optim_g={type: SGD, lr: 1}", "train:warmup_iter=-1"
    plain += ("datasets:val_one={type: SyntheticWeatherDataset, dataroot_gt: val, limit: 1}",)
    train("supervised", *plain, "name=one", "datasets:train:batch_size_per_gpu=8")
    run_on_two_ranks(*arguments(recipes, tmp_path, "supervised", *plain, "train:accumulation=2"))
    one, two = tmp_path / "one", tmp_path / "supervised"
    torch.testing.assert_close(states(one)[-1]["updater"]["networks"], states(two)[-1]["updater"]["networks"])
    (alone,), (shared,) = records(one, "validation"), records(two, "validation")
    assert shared.pop("phase") == alone.pop("phase")
    assert shared == pytest.approx(alone, rel=1e-3)
    assert "number of ranks: 2 -> 1" in train("supervised", *plain, "train:total_iter=4", resume=True).output


def test_nan_on_one_rank_skips_the_step_on_all(recipes, tmp_path, monkeypatch):
    monkeypatch.setenv("NAN_AT", "2")
    own = "model_type=tests.support.faulty.Agreeing_wresvlm", "logger:save_checkpoint_freq=1", "train:rounds=1"
    result = run_on_two_ranks(
        *arguments(recipes, tmp_path, "wresvlm", *own, "logger:print_freq=99", "guidance:rate_every=1")
    )
    assert "skipped step 6: l_sup is not finite" in result.stderr
    fifth, sixth, seventh = (exactly([each["updater"], each["method"]]) for each in states(tmp_path / "wresvlm")[4:7])
    assert fifth == sixth != seventh
