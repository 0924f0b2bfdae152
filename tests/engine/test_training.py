import errno
import os
import re
import shutil

import pytest
import torch

import wresvlm
from tests.support.helpers import run, scene, write_pairs
from tests.support.recipes import exactly, outcome, records, states
from wresvlm.data.images import write_image
from wresvlm.utils.files import lock_folder

FAULTY = "model_type=tests.support.faulty.Faulty"
NO_EXTRAS = "datasets:val=~", "logger:keep_checkpoints=99"


def weights(folder, name="latest", key="params"):
    return torch.load(folder / "models" / f"net_g_{name}.pth", weights_only=True)[key]


def test_the_designed_example_learns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pairs(tmp_path, range(3), 40, 70)  # smaller than the crop, and fewer than a batch
    (tmp_path / "a.yml").write_text("""
name: baseline
model_type: SupervisedModel
datasets:
  train: {type: PairedImageDataset, dataroot_lq: hazy, dataroot_gt: clear,
          gt_size: 48, batch_size_per_gpu: 4, num_worker_per_gpu: 1}
network_g: {type: CompactNet, width: 8}
train: {total_iter: 40, ema_decay: 0.9, optim_g: {type: AdamW, lr: 5e-3}, pixel_opt: {type: L1Loss, loss_weight: 1.0}}
logger: {print_freq: 5, save_checkpoint_freq: 10}
""")
    run("train", "-opt", "a.yml")
    folder = tmp_path / "experiments/baseline"
    logged = records(folder)
    assert [record["iter"] for record in logged] == list(range(5, 41, 5))
    assert logged[-1]["l_sup"] < logged[0]["l_sup"] / 2
    assert exactly(wresvlm.load_network(folder / "models/net_g_40.pth").state_dict()) == exactly(
        weights(folder, key="params_ema")
    )
    assert "train: 3 images" in (folder / "train.log").read_text()
    assert list(folder.glob("tensorboard/events*"))
    run("check", "-opt", folder / "options.yml")


def test_ema_follows_the_weights(train, tmp_path):
    train("supervised", *NO_EXTRAS, "logger:save_checkpoint_freq=1", "train:ema_decay=0.4")
    folder = tmp_path / "supervised"
    for name, average in weights(folder, 12, "params_ema").items():
        torch.testing.assert_close(average, 0.4 * weights(folder, 11, "params_ema")[name] + 0.6 * weights(folder)[name])


def test_accumulation_equals_a_larger_batch(train, tmp_path):
    plain = "precision=fp32", "train:total_iter=3", "train:optim_g={type: SGD, lr: 1}", "train:warmup_iter=-1"
    train("supervised", *plain, "name=large", "datasets:train:batch_size_per_gpu=4")
    train("supervised", *plain, "name=twice", "train:accumulation=2")
    torch.testing.assert_close(weights(tmp_path / "large"), weights(tmp_path / "twice"))


def test_clipping_bounds_a_step(train, tmp_path):
    rate = "train:optim_g={type: SGD, lr: 1}", "train:warmup_iter=-1", "train:scheduler=~", "train:total_iter=2"
    train("supervised", *rate, "train:clip_grad_norm=1e-3", "logger:save_checkpoint_freq=1")
    before, after = weights(tmp_path / "supervised", 1), weights(tmp_path / "supervised", 2)
    assert torch.cat([(after[name] - before[name]).flatten() for name in after]).norm() == pytest.approx(1e-3, 0.01)


def test_validation_and_workers_change_nothing(train, tmp_path):
    train("supervised", "name=bare", "datasets:val=~")
    train("supervised", "name=busy", "val:val_freq=1", "datasets:train:num_worker_per_gpu=2")
    assert exactly(weights(tmp_path / "bare")) == exactly(weights(tmp_path / "busy"))


def test_old_checkpoints_go_and_the_best_stays(train, tmp_path):
    train("supervised", "val:metrics:psnr={type: calculate_psnr, better: lower}", "val:val_freq=1")
    train("supervised", "name=all", "logger:keep_checkpoints=99", "logger:save_checkpoint_freq=1")
    folder = tmp_path / "supervised"
    assert len(states(folder)) == 2
    assert len(list(folder.glob("models/*"))) == 4
    best = min(records(folder, "validation"), key=lambda record: record["val/psnr"])["iter"]
    assert exactly(weights(folder, "best")) == exactly(weights(tmp_path / "all", best))


@pytest.mark.parametrize("signal", ["SIGINT", "SIGTERM"])
def test_a_signal_saves_the_step(train, tmp_path, monkeypatch, signal):
    own = FAULTY, "network_g={type: tests.support.faulty.Normalised}", "datasets:train:num_worker_per_gpu=1"
    train("supervised", *own, "name=unbroken")
    monkeypatch.setenv("SIGNAL", signal)
    monkeypatch.setenv("SIGNAL_AT", "5")
    assert train("supervised", *own, fails=True).code == 130
    assert states(tmp_path / "supervised")[-1]["progress"]["iteration"] == 6
    train("supervised", *own, resume=True)
    assert outcome(tmp_path / "supervised") == outcome(tmp_path / "unbroken")


def test_a_full_disk_is_an_error_and_loses_nothing(train, tmp_path, monkeypatch):
    train("supervised", "name=unbroken")
    sync = os.fsync

    def fill_up(descriptor):
        if (tmp_path / "supervised/training_states/4.state").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert "No space left" in train("supervised", fails=True).code
    train("supervised", resume=True)
    assert outcome(tmp_path / "supervised") == outcome(tmp_path / "unbroken")


def test_edits_on_a_resume_are_obeyed(train, tmp_path):
    train("supervised")
    edits = "train:total_iter=15", "train:scheduler=~", "train:warmup_iter=-1", "train:optim_g:lr=0.125"
    result = train("supervised", *edits, "datasets:train:limit=2", resume=True)
    assert "train:total_iter: 12 -> 15" in result.output
    assert "images:train: 5 with" in result.output
    assert records(tmp_path / "supervised")[-1].items() >= {"iter": 15, "lr": 0.125}.items()


@pytest.mark.parametrize(
    ("method", "edit", "named"),
    [
        ("supervised", "network_g:width=8", "network_g:width: 4 -> 8"),
        ("supervised", "train:optim_g={type: SGD, lr: 1}", "train:optim_g:type"),
        ("supervised", "train:total_iter=4", "train:total_iter"),
        ("wresvlm", "train:total_iter=8", "train:total_iter"),
        ("wresvlm", "datasets:unlabeled_rain:limit=1", "views of the unlabeled sets: 6 with"),
        ("wresvlm", "guidance:experts:vlm=~", "guidance:experts:vlm"),
    ],
)
def test_edits_that_cannot_be_obeyed_are_refused(train, method, edit, named):
    train(method)
    assert named in train(method, edit, resume=True, fails=True).code


def test_a_name_in_use(train, tmp_path):
    train("supervised")
    first = outcome(tmp_path / "supervised")
    lock = lock_folder(tmp_path / "supervised")
    assert "another process" in train("supervised", fails=True).code
    lock.release()
    assert "gone.pth" in train("supervised", "path:pretrain_network_g=gone.pth", fails=True).code
    assert outcome(tmp_path / "supervised") == first
    train("supervised", "train:total_iter=3")
    assert outcome(next(tmp_path.glob("supervised_archived_*"))) == first
    assert [record["iter"] for record in records(tmp_path / "supervised")] == [3]


@pytest.mark.parametrize("name", ["wresvlm", "branch"])
def test_resuming_from_an_earlier_state(train, tmp_path, name):
    train("wresvlm", *NO_EXTRAS)
    first = outcome(tmp_path / "wresvlm")
    earlier = f"path:resume_state={tmp_path / 'wresvlm/training_states/6.state'}"
    assert "resuming after step 6" in train("wresvlm", *NO_EXTRAS, earlier, f"name={name}", resume=True).output
    assert [outcome(folder) == first for folder in tmp_path.glob("[!.]*")] == [True, True]
    assert "resuming after step 15" in train("wresvlm", *NO_EXTRAS, earlier, f"name={name}", resume=True).output


def test_a_branch_holds_nothing_that_its_source_made_later(train, tmp_path):
    train("wresvlm", "logger:keep_checkpoints=99")
    (tmp_path / "wresvlm/unrelated.txt").touch()
    earlier = f"path:resume_state={tmp_path / 'wresvlm/training_states/2.state'}"
    train("wresvlm", earlier, "name=branch", "train:rounds=1", "datasets:val=~")
    assert not [path for name in ("*round_2*", "*best*", "unrelated*") for path in (tmp_path / "branch").rglob(name)]


def test_a_failed_validation_costs_no_steps(train, tmp_path, monkeypatch):
    train("supervised", "name=unbroken", "val:val_freq=99")
    with monkeypatch.context() as patch:
        patch.setattr("wresvlm.evaluation.validation.Validator.run", lambda *_: (tmp_path / "gone").read_text())
        assert "gone" in train("supervised", "val:val_freq=99", fails=True).code
    assert "resuming after step 12" in train("supervised", "val:val_freq=99", resume=True).output
    assert outcome(tmp_path / "supervised") == outcome(tmp_path / "unbroken")


def test_a_signal_in_the_last_step_of_a_phase(train, tmp_path, monkeypatch):
    for variable, value in {"PHASE": "supervised", "SIGNAL": "SIGTERM", "SIGNAL_AT": "2"}.items():
        monkeypatch.setenv(variable, value)
    assert train("wresvlm", "model_type=tests.support.faulty.Agreeing_wresvlm", fails=True).code == 130
    assert states(tmp_path / "wresvlm")[-1]["progress"]["iteration"] == 3


def test_a_streak_in_one_of_two_alternating_branches_stops_the_run(train, monkeypatch):
    monkeypatch.setenv("PHASE", "teacher")
    monkeypatch.setenv("NAN_AT", "0 1 2 3 4 6")
    result = train(
        "semi_uformer", "model_type=tests.support.faulty.Agreeing_semi_uformer", "train:max_skipped_steps=6", fails=True
    )
    assert "6 skipped steps in a row: l_ue" in result.code


def test_a_nan_step_is_skipped_and_a_streak_stops_the_run(train, tmp_path, monkeypatch):
    own = FAULTY, "network_g={type: tests.support.faulty.Normalised}", "logger:save_checkpoint_freq=1", *NO_EXTRAS
    monkeypatch.setenv("NAN_AT", "2 5 6 7")
    result = train("supervised", *own, "train:max_skipped_steps=3", fails=True)
    assert "skipped step 3: l_sup is not finite" in result.output
    assert "3 skipped steps in a row: l_sup" in result.code
    second, third, fourth = (exactly(state["updater"]) for state in states(tmp_path / "supervised")[1:4])
    assert second == third != fourth


def test_damaged_images_are_named_before_the_start(train, recipes, tmp_path):
    shutil.copytree(recipes / "clear/train", tmp_path / "photos")
    write_image(cut := tmp_path / "photos/cut.jpg", scene(9))
    train("supervised", f"datasets:train:dataroot_gt={cut.parent}", "name=whole")
    cut.write_bytes(cut.read_bytes()[:-400])
    assert (
        "cut.jpg: empty, truncated" in train("supervised", f"datasets:train:dataroot_gt={cut.parent}", fails=True).code
    )
    assert not (tmp_path / "supervised").exists()


def test_validation_scenes_are_not_trained_on(train):
    result = train("supervised", "datasets:val:dataroot_gt=clear/train", "datasets:val:limit=2")
    assert "train: 3 images; left out 2 that show test scenes" in result.output


def test_float16_with_loss_scaling(train, tmp_path):
    train("supervised", "precision=fp16", "datasets:val=~")
    assert states(tmp_path / "supervised")[-1]["updater"]["scaler"]["scale"] > 1


def test_an_option_file_in_the_runs_folder_is_kept(recipes, tmp_path):
    (mine := tmp_path / "supervised/options.yml").parent.mkdir()
    mine.write_text(text := f"# my notes\nbase: {recipes / 'supervised.yml'}\n")
    for _ in range(2):
        run("train", "-opt", mine, "--auto_resume", "--force_yml", f"path:experiments_root={tmp_path}")
    assert [path.read_text() for path in mine.parent.glob("options_*")] == [text]


@pytest.mark.parametrize("optimiser", ["Muon, weight_decay: 0.1", "AdamW", "SGD, momentum: 0.9"])
def test_a_skipped_step_changes_nothing_though_it_is_read_a_step_late(train, tmp_path, monkeypatch, optimiser):
    own = FAULTY, *NO_EXTRAS, f"train:optim_g={{type: {optimiser}, lr: 0.01}}", "network_g:width=16"
    monkeypatch.setenv("NAN_AT", "3 4 5")
    result = train("supervised", *own, "logger={save_checkpoint_freq: 3, print_freq: 99}")
    assert re.findall(r"skipped step (\d+)", result.output) == ["4", "5", "6"]
    third, sixth, ninth = (exactly(state["updater"]) for state in states(tmp_path / "supervised")[:3])
    assert third == sixth != ninth
