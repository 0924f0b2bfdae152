"""Both stages through the real command, with the shipped small recipe and a tiny network."""

import json
import shutil
from collections import defaultdict

import pytest
import torch

from tests.support.helpers import ROOT, hazy, run, run_on_two_ranks, scene
from wresvlm.archs.weights import load_network
from wresvlm.data.images import write_image
from wresvlm.engine.option_file import read_train_options
from wresvlm.engine.setup import set_up

RECIPES = ROOT / "options" / "train"
SMALL = RECIPES / "semi_uformer_small.yml"
STUDENT_ALONE = "train:stages=student"
MSBDN = "network_g={type: MSBDN, width: 2, levels: 2, blocks: 1, bottleneck_blocks: 1}"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("semi_uformer")
    for seed in range(4):
        write_image(root / "clear" / "train" / f"{seed}.png", scene(seed))
        write_image(root / "real" / "train" / "haze" / f"{seed}.png", hazy(scene(10 + seed)))
    return root


def overrides(root, name, *more):
    return [
        f"name={name}",
        f"data_root={root}",
        f"path:experiments_root={root}",
        "datasets:train={gt_size: 32, batch_size_per_gpu: 2}",
        "network_g={widths: [4, 8, 12], depths: [1, 1, 1, 1, 1], attending: [0, 0, 1]}",
        "network_d:width=2",
        "train:loss_weights:total_variation=1e-5",
        "train={total_iter: 6, student_share: 1, student_lr_scale: 1, warmup_iter: -1}",
        "logger={print_freq: 1, save_checkpoint_freq: 3, use_tb_logger: false}",
        *more,
    ]


def train(root, name, *more, fails=False):
    return run("train", "-opt", SMALL, "--force_yml", *overrides(root, name, *more), fails=fails)


def losses_by_step(folder):
    records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{key for key in record if key.startswith("l_")} for record in records]


def weights(folder, name="latest"):
    return load_network(folder / "models" / f"net_g_{name}.pth").state_dict()


def equal(first, second):
    return all(torch.equal(first[key], second[key]) for key in first)


@pytest.fixture(scope="module")
def whole(root):
    train(root, "whole")
    return root / "whole"


def test_branches_alternate_as_in_the_paper(whole):
    teacher = 5 * [{"l_ue", "l_adv", "l_d"}] + [{"l_ide", "l_dc", "l_tv"}]
    student = 5 * [{"l_ugu", "l_dc", "l_tv", "l_kl", "l_transfer"}] + [{"l_ugs", "l_adv", "l_d"}]
    assert losses_by_step(whole) == teacher + student


def test_stage_two_leaves_the_teacher_and_the_uncertainty_block_alone(whole):
    teacher, student = weights(whole, "teacher"), weights(whole, "student")
    for key in teacher:
        if key.endswith(".weight"):
            assert torch.equal(teacher[key], student[key]) == key.startswith("uncertainty."), key
    assert equal(teacher, torch.load(whole / "training_states" / "12.state")["method"]["teacher"])


@pytest.mark.parametrize("iteration", [3, 6, 9])
def test_a_resume_is_exact(root, whole, iteration):
    folder = shutil.copytree(whole, root / f"resumed_{iteration}")
    shutil.rmtree(folder / "models")
    for later in range(iteration + 3, 13, 3):
        (folder / "training_states" / f"{later}.state").unlink()
    result = run("train", "-opt", SMALL, "--auto_resume", "--force_yml", *overrides(root, folder.name))
    assert f"resuming after step {iteration}" in result.output
    assert equal(weights(whole), weights(folder))


def test_each_stage_runs_alone(root, whole):
    train(root, "first", "train:stages=teacher")
    assert equal(weights(root / "first"), weights(whole, "teacher"))
    train(root, "second", STUDENT_ALONE, f"path:pretrain_network_g={root}/first/models/net_g_latest.pth")
    assert losses_by_step(root / "second") == losses_by_step(whole)[6:]
    assert equal(weights(root / "first"), torch.load(root / "second/training_states/6.state")["method"]["teacher"])


def test_two_ranks(root, whole):
    run_on_two_ranks("train", "-opt", SMALL, "--force_yml", *overrides(root, "ranks"))
    assert losses_by_step(root / "ranks") == losses_by_step(whole)


def test_any_network_serves_without_uncertainty_and_kl(root):
    clear = "datasets:clear={type: SingleImageDataset, dataroot_lq: clear/train}"
    train(root, "msbdn", MSBDN, clear, "train={uncertainty: false, loss_weights: {kl: 0}}")
    assert set().union(*losses_by_step(root / "msbdn")) == {
        "l_sup",
        "l_adv",
        "l_d",
        "l_ide",
        "l_dc",
        "l_tv",
        "l_transfer",
    }


@pytest.mark.parametrize(
    ("edits", "remedy"),
    [
        ([MSBDN], "train:uncertainty"),
        ([MSBDN, "train:uncertainty=false"], "train:loss_weights:kl"),
        (["train:uncertainty=false"], "network_g:uncertainty"),
        (["datasets:unlabeled:gt_size=40"], "gt_size"),
        (["datasets:unlabeled=~"], "unlabeled"),
        ([STUDENT_ALONE], "pretrain_network_g"),
        (["train:dark_channel_window=4"], "odd"),
    ],
)
def test_what_cannot_work_is_refused_at_once(root, edits, remedy):
    assert remedy in train(root, "refused", *edits, fails=True).code
    assert not (root / "refused").exists()


@pytest.fixture
def method(root):
    return set_up(read_train_options(SMALL, overrides(root, "unused"))).method


def test_no_batch_is_repeated_or_passed_over(method):
    for phase in method.phases:
        drawn = defaultdict(list)
        for step in range(20):
            for role, number in method.batch_numbers(phase, step).items():
                drawn[role].append(number)
        assert set(drawn) == {"train", "unlabeled"}
        assert all(numbers == list(range(len(numbers))) for numbers in drawn.values())


def test_each_loss_alone_trains_its_own_network(method):
    lq, gt, real = torch.rand(3, 2, 3, 32, 32)
    batch = {"train": {"lq": lq, "gt": gt}, "unlabeled": {"lq": real}}
    for phase in method.phases:
        method.begin(phase)
        for step in (0, 5):
            for name, loss in method.losses(batch, phase, step).items():
                first_layers = [method.net_g.stem.weight, method.networks["d"][0].weight]
                gradients = torch.autograd.grad(loss, first_layers, retain_graph=True, materialize_grads=True)
                assert [bool(each.any()) for each in gradients] == [name != "l_d", name == "l_d"], name


@pytest.mark.parametrize(
    ("column", "mixed", "uncertainty", "kl"), [("base", 0, 0, 0), ("v1", 1, 0, 0), ("v2", 1, 1, 0), ("v3", 1, 1, 1e-6)]
)
def test_the_columns_of_table_3(column, mixed, uncertainty, kl):
    options = read_train_options(RECIPES / "ablations" / "semi_uformer" / f"{column}.yml")
    network, stated = options.network_g, options.train
    assert (network.get("mix_blocks", False), network.get("uncertainty", False)) == (mixed, uncertainty)
    assert (stated.uncertainty, stated.loss_weights.kl, network["variant"]) == (uncertainty, kl, "s")
