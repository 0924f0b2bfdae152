"""What is found before the first step: by `check`, by `train` itself, and by `rehearse`."""

import re

import numpy as np
import pytest
import torch

from tests.support.helpers import run, write_options, write_pairs
from tests.support.recipes import CONTRAST, as_teacher
from wresvlm.engine import setup
from wresvlm.engine.option_file import read_train_options
from wresvlm.models.wresvlm import WResVLMModel
from wresvlm.pretrained.language_model import LanguageModel, LanguageModelOptions
from wresvlm.utils import stages
from wresvlm.utils.errors import UserError


@pytest.mark.parametrize("command", ["check", "train", "rehearse"])
def test_all_faults_come_in_one_list(train, recipes, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    faults = {
        "datasets:unlabeled_rain": "datasets:unlabeled_rain:dataroot_lq=gone",
        "gone.pth": "path:pretrain_network_g=gone.pth",
        "guidance:experts:vlm": "guidance:experts:vlm:model=/gone",
        "guidance:features": f"guidance:features:model={recipes / 'siglip'}",
        "describer: ": f"guidance:descriptions:describer:model={recipes / 'language'}",
        "guidance:candidates:theirs": "guidance:candidates:theirs={type: Folder, path: /gone}",
        "val:metrics:ap": "val:metrics:ap={type: calculate_detection_ap, model: /gone}",
    }
    error = train("wresvlm", *faults.values(), command=command, fails=True).code
    assert [name for name in faults if name not in error] == [] and "experts:fitted" not in error
    assert not (tmp_path / "wresvlm").exists()


def test_no_model_is_first_loaded_after_the_first_step(train, tmp_path, monkeypatch):
    from wresvlm.pretrained import hub

    events, load, losses = [], hub.load_frozen, WResVLMModel.losses
    monkeypatch.setattr(hub, "load_frozen", lambda *given, **more: events.append(given[1]) or load(*given, **more))
    monkeypatch.setattr(WResVLMModel, "losses", lambda *given: events.append("step") or losses(*given))
    train("wresvlm", f"path:cache_root={tmp_path / 'cold'}")
    first = events.index("step")
    assert {"step"} == set(events[first:]) - set(events[:first])


def test_a_rehearsal_scales_up_each_stage_and_leaves_nothing(train, tmp_path, monkeypatch):
    """On a clock that only steps and ratings move, the projection can be worked out by hand."""
    monkeypatch.chdir(tmp_path)
    clock, losses = [0.0], WResVLMModel.losses

    def timed(method, batch, phase, step):
        clock[0] += 1 if phase.name == "supervised" else 3
        return losses(method, batch, phase, step)

    monkeypatch.setattr(WResVLMModel, "losses", timed)
    load = LanguageModelOptions.load_network

    def slowly(*arguments):
        clock[0] += 9
        return load(*arguments)

    monkeypatch.setattr(LanguageModelOptions, "load_network", slowly)
    monkeypatch.setattr(stages, "perf_counter", lambda: clock[0])
    output = train("wresvlm", "train:total_iter=36000", command="rehearse").output
    # 18,000 steps of 1 second, twice 36,000 of 3, and about a minute of loading
    assert re.search(r"about 65.0[1-5] hours", output) and re.search(r"writing descriptions +0.0 ", output)
    assert output.count("the panel (fitted, vlm)") == 2
    for stage in ("auditing the experts", "writing descriptions", "learning prompts", "steps of round_2", "validating"):
        assert re.search(rf"{stage} +[\d.]+ +[\d.]+ GB", output)
    assert "guidance:features: " in output and "nothing to download" in output
    assert not list(tmp_path.iterdir())


def test_a_rehearsal_of_a_test_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pairs(tmp_path, range(5))
    rating = {"type": "calculate_rating", "rater": {"type": "tests.support.recipes.Contrast"}}
    options = {
        "name": "test",
        "datasets": {"test": {"type": "PairedImageDataset", "dataroot_lq": "hazy", "dataroot_gt": "clear"}},
        "path": {"pretrain_network_g": "starter"},
        "val": {"metrics": {"contrast": rating}},
    }
    output = run("rehearse", "-opt", write_options(tmp_path / "test.yml", options)).output
    assert "scoring by contrast" in output and "The whole run would take" in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clear", "hazy", "test.yml"]


def test_a_classical_candidate_can_be_kept_to_haze(train, tmp_path):
    only = "guidance:candidates={dark_channel: ~, clahe: {weather: haze}}"
    assert "labels from: input 4, clahe 2" in train("wresvlm", CONTRAST, only, command="seed").output


def test_the_writers_count_until_every_round_is_described(train, recipes, tmp_path):
    describe = "describe", "-opt", recipes / "wresvlm.yml", "--force_yml", f"path:experiments_root={tmp_path}"
    run(*describe)
    assert "descriptions:rewriter" in train("wresvlm", command="check").output
    run(*describe, "--all-rounds")
    assert "descriptions:rewriter" not in train("wresvlm", command="check").output


def test_a_rewriter_that_fails_does_so_before_anything_is_written(train, tmp_path, monkeypatch):
    def fail(*_):
        raise UserError("no memory")

    monkeypatch.setattr(LanguageModel, "continue_lines", fail)
    assert "guidance:descriptions: no memory" in train("wresvlm", fails=True).code
    assert not (tmp_path / "wresvlm").exists()


def test_the_disk_must_hold_the_bank(train, monkeypatch):
    monkeypatch.setattr(setup, "free_disk", lambda _: 5_000_000)
    train("wresvlm", command="check")
    assert "the run needs" in train("wresvlm", "guidance:views_per_photo=1000", command="check", fails=True).code


def test_missing_folders_and_an_unusable_output_come_with_remedies(train, recipes):
    wrong = "data_root=nowhere", f"path:experiments_root={recipes / 'supervised.yml/runs'}"
    error = train("supervised", *wrong, command="check", fails=True).code
    assert error.count("datasets/README.md") == 1 and "supervised.yml is a file" in error


def test_unguarded_outputs_that_lost_the_scene_compete_with_the_input(recipes, tmp_path):
    overrides = [CONTRAST, "guidance:candidates=~", "guidance:guard=false", f"path:experiments_root={tmp_path}"]
    for teacher, winner in (np.zeros_like, "input"), (lambda image: 255 * (image % 2), "teacher"):
        labeller = setup.set_up(read_train_options(recipes / "wresvlm.yml", overrides)).method.guidance.labeller
        labeller.begin_round(1, 0, as_teacher(teacher))
        assert {label.origin for label in labeller.bank.labels.values()} == {winner}


def test_starting_weights_say_which_network_to_train(train, tmp_path):
    train("supervised", "network_g=~", "path:pretrain_network_g=starter", "train={total_iter: 1, warmup_iter: -1}")
    assert torch.load(tmp_path / "supervised/models/net_g_latest.pth")["network"]["width"] == 48
    assert "network_g" in train("supervised", "network_g=~", fails=True).code
