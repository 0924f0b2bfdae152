import csv
import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch

from tests.support.helpers import hazy, run, scene
from tests.support.recipes import CONTRAST, as_teacher, bank_of, outcome, records, states
from wresvlm.data.images import read_image, to_images, write_image
from wresvlm.engine.loader import batches, first_batch
from wresvlm.engine.option_file import read_train_options
from wresvlm.engine.setup import set_up
from wresvlm.guidance.pseudo_labels.candidates.classical import clahe
from wresvlm.guidance.pseudo_labels.labeller import PseudoLabeller

LOSSES = "l_sup", "l_ps", "l_wpl", "l_sem", "l_feat", "l_transfer"


def test_each_loss_alone_reaches_the_student(recipes, tmp_path):
    method = set_up(read_train_options(recipes / "wresvlm.yml", [f"path:experiments_root={tmp_path}"])).method
    phase = method.phases[1]
    method.check()
    method.begin(phase)
    with method.during(phase):
        losses = method.losses(method.complete(next(batches(method, phase, 0, 0, 1)), phase, 0), phase, 0)
    assert tuple(losses) == LOSSES
    for name, loss in losses.items():
        gradients = torch.autograd.grad(loss, list(method.net_g.parameters()), retain_graph=True)
        assert sum(gradient.abs().sum() for gradient in gradients) > 0, name


def test_the_encoders_take_part_in_every_nth_step(train, tmp_path):
    train("wresvlm", "train:rounds=1", "train:supervised_share=0", "train:encoders_every=4", "logger:print_freq=1")
    logged = records(tmp_path / "wresvlm")
    assert all("l_ps" in record for record in logged)
    for name in LOSSES[2:5]:
        assert [record["iter"] for record in logged if name in record] == [1, 5]


def test_runs_of_other_seeds_can_share_their_views(recipes):
    def views(*overrides):
        return set_up(read_train_options(recipes / "wresvlm.yml", [*overrides, cache])).method.views

    cache = f"path:cache_root={recipes / 'cache'}"
    assert views() == views("manual_seed=1", "guidance:seed=0") != views("manual_seed=1")


@pytest.mark.parametrize("turn", ["first", "last", "~"])
def test_the_teacher_takes_its_turn_with_a_classical_candidate(recipes, tmp_path, turn):
    def teacher(image):
        return hazy(image, 0.8)

    only = f"guidance:candidates={{dark_channel: ~, clahe: {{teacher: {turn}}}}}"
    options = read_train_options(recipes / "wresvlm.yml", [CONTRAST, only, f"path:experiments_root={tmp_path}"])
    labeller = set_up(options).method.guidance.labeller
    labeller.begin_round(1, 0, as_teacher(teacher))
    for view in labeller.views:
        photo = read_image(view.path)
        expected = {"first": clahe(teacher(photo)), "last": teacher(clahe(photo)), "~": clahe(photo)}[turn]
        best = max(teacher(view.read()), view.cut(expected), key=np.std)
        assert np.array_equal(labeller.bank.read(labeller.bank.labels[view.key].digest), best)
    assert "clahe" in {label.origin for label in labeller.bank.labels.values()}


def test_a_state_from_before_an_option_existed_resumes_with_it_off(train, tmp_path):
    off = "guidance:experts:fitted:real_share=0", "logger:keep_checkpoints=99"
    train("wresvlm", *off)
    state = torch.load(path := tmp_path / "wresvlm/training_states/6.state")
    del state["setting"]["values"]["guidance:experts:fitted:real_share"]
    torch.save(state, path)
    train("wresvlm", *off, f"path:resume_state={path}", "name=resumed")
    assert outcome(tmp_path / "resumed") == outcome(tmp_path / "wresvlm")
    assert "real_share: None -> 0.75" in train("wresvlm", f"path:resume_state={path}", "name=edited", fails=True).code


def test_two_rounds_with_two_experts(train, tmp_path):
    train("wresvlm", "logger:save_checkpoint_freq=1", "logger:keep_checkpoints=99")
    folder = tmp_path / "wresvlm"
    assert all(record[name] > 0 for record in records(folder)[1:] for name in LOSSES)
    saved = states(folder)
    for rater, round_states in ("fitted", saved[3:9]), ("vlm", saved[9:]):
        banks = [bank_of(state) for state in round_states]
        assert {label.rater for bank in banks for label in bank.values()} == {rater}
        assert all(later[key].score >= bank[key].score for bank, later in pairwise(banks) for key in bank)
    assert not torch.equal(saved[8]["method"]["prompts"]["tokens"], saved[9]["method"]["prompts"]["tokens"])
    lines = [json.loads(line) for line in (folder / "descriptions.jsonl").read_text().splitlines()]
    assert len({(line["view"], line["negative"]) for line in lines}) == 12


@pytest.mark.parametrize(
    "rating", [("guidance:rate_every=1",), ("guidance:rate_every=4", "guidance:unload_rater=true")]
)
def test_the_teacher_improves_the_bank_and_old_labels_go(train, tmp_path, rating):
    learning = "train:total_iter=30", "train:rounds=1", "train:supervised_share=0", "train:optim_g:lr=0.02"
    only_pixels = (
        "train:weights={ps: 0.01, wpl: 0, sem: 0, feat: 0}",
        "datasets:train:synthesiser={haze: 1, rain: 0, snow: 0}",
    )
    train("wresvlm", CONTRAST, "guidance:candidates=~", *learning, *only_pixels, *rating)
    folder = tmp_path / "wresvlm"
    logged, kept = records(folder), states(folder)
    assert logged[-1]["bank_score"] > logged[0]["bank_score"]
    assert logged[-1]["teacher_wins"] > 0
    needed = set().union(*(PseudoLabeller.files_of(state["method"]["labels"]) for state in kept))
    assert {path.stem for path in folder.glob("bank/labels/*/*")} == needed
    for row in csv.DictReader((folder / "bank/labels.csv").read_text().splitlines()):
        assert read_image(folder / "bank" / row["file"]).std() == float(row["score"])


def test_between_renewals_a_step_calls_neither_the_teacher_nor_the_rater(recipes, tmp_path):
    own = CONTRAST, f"path:experiments_root={tmp_path}", "guidance={rate_every: 3, weathered_share: 1, guard: false}"
    method = set_up(read_train_options(recipes / "wresvlm.yml", own)).method
    phase, rater, seen, calls = method.phases[1], method.guidance.labeller.experts["contrast"], [], []
    method.begin(phase)
    method.teacher.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    with method.during(phase):
        for step, batch in enumerate(batches(method, phase, 0, 0, 1)):
            seen.clear()
            rater.rated = 0
            method.losses(method.complete(batch, phase, step), phase, step)
            method.end_step(method.phases[0].steps + step + 1, taken=True)
            calls.append((len(seen), rater.rated))
    assert calls == [(0, 0), (0, 0), (3, 6), (0, 0), (0, 0), (0, 0)]  # half of six views, at two strengths


def test_a_round_draws_the_views_with_the_most_weather(recipes, tmp_path):
    own = CONTRAST, f"path:experiments_root={tmp_path}", "guidance={weathered_share: 0.5, candidates: ~}"
    method = set_up(read_train_options(recipes / "wresvlm.yml", own)).method
    chosen, phase = method.views[1::2], method.phases[1]

    def teacher(image):
        return hazy(image, 0.6 if any(np.array_equal(image, view.read()) for view in chosen) else 0.9)

    method.guidance.labeller.begin_round(1, 0, as_teacher(teacher))
    with method.during(phase):
        drawn = {number for batch in batches(method, phase, 0, 0, 1) for number in batch["real"]["view"].tolist()}
    assert {method.views[number] for number in drawn} == set(chosen)


def test_other_methods_results_seed_the_bank_unless_they_lost_the_scene(train, tmp_path):
    write_image(tmp_path / "results/haze/0.png", scene(10))
    write_image(tmp_path / "results/haze/1.png", np.where(scene(77) > 120, 255, 0).astype(np.uint8))  # scores highest
    theirs = f"guidance:candidates={{clahe: ~, dark_channel: ~, '<b>': {{type: Folder, path: {tmp_path / 'results'}}}}}"
    result = train("wresvlm", CONTRAST, theirs, command="seed")
    assert "1 of 2 candidates lost the scene" in result.output
    rows = csv.DictReader((tmp_path / "wresvlm/bank/labels.csv").read_text().splitlines())
    assert [row["view"] for row in rows if row["origin"] != "input"] == ["haze/0.png#0"]
    assert "&lt;b&gt;" in (tmp_path / "wresvlm/bank/index.html").read_text()
    write_image(tmp_path / "results/haze/1.png", scene(11, 24, 32))
    assert "1.png is not the size of its photo, 64x48" in train("wresvlm", CONTRAST, theirs, fails=True).code
    shutil.move(tmp_path / "results/haze/0.png", tmp_path / "results/0.png")
    assert "cannot be told apart" in train("wresvlm", CONTRAST, theirs, fails=True).code


def test_a_rater_that_changed_before_a_resume_rates_the_bank_anew(train, tmp_path):
    train("wresvlm", "logger:keep_checkpoints=99")
    earlier = f"path:resume_state={tmp_path / 'wresvlm/training_states/6.state'}"
    assert "anew" not in train("wresvlm", earlier, "name=same").output
    assert "rates the bank anew" in train("wresvlm", earlier, "name=refitted", "datasets:clear:limit=2").output


def test_a_checkpoint_is_a_candidate(train, tmp_path):
    train("supervised")
    ours = f"{{type: Checkpoint, path: {tmp_path / 'supervised/models/net_g_latest.pth'}}}"
    result = train("wresvlm", f"guidance:candidates={{clahe: ~, dark_channel: ~, ours: {ours}}}", command="seed")
    assert "chose labels from: ours 6" in result.output
    assert "own folder" in train("wresvlm", f"guidance:candidates:ours={ours}", "name=supervised", fails=True).code


def test_a_rater_at_chance_is_refused_before_any_step(train, tmp_path):
    strict = "guidance:audit={minimum: 1, pairs_per_kind: 6}"
    assert "weather pairs in order" in train("wresvlm", strict, fails=True).code
    assert not (tmp_path / "wresvlm").exists()
    assert "training would refuse" in train("wresvlm", strict, command="audit", fails=True).code


def test_a_missing_model_is_named_at_the_start(train):
    assert (
        "guidance:features: there is no model folder"
        in train("wresvlm", "guidance:features:model=/gone", fails=True).code
    )


def test_preparation_is_redone_only_when_its_inputs_change(train, tmp_path):
    def stages_run(*overrides):
        before = set(cache.glob("*/*"))
        train("wresvlm", f"path:cache_root={cache}", "train:rounds=1", *overrides)
        return {path.parent.name for path in set(cache.glob("*/*")) - before}

    cache = tmp_path / "cache"
    assert {"prompts", "auditing the rater", "rating by vlm"} <= stages_run()
    first = outcome(tmp_path / "wresvlm")
    assert stages_run() == set()
    assert outcome(tmp_path / "wresvlm") == first
    assert stages_run("guidance:prompts:steps=3") == {"prompts"}


def test_edited_descriptions_are_obeyed_by_later_runs(train, tmp_path):
    train("wresvlm", "name=unedited")
    train("wresvlm", command="describe")
    file = tmp_path / "wresvlm/descriptions.jsonl"
    edit = {"negative": "A bus in fog.", "positive": "A bus in clear weather."}
    file.write_text("".join(json.dumps(json.loads(line) | edit) + "\n" for line in file.read_text().splitlines()))
    for _ in range(2):
        assert "100% edited" in train("wresvlm").output
    assert records(tmp_path / "wresvlm")[1]["l_sem"] != records(tmp_path / "unedited")[1]["l_sem"]


def test_prompts_and_rate_commands(train, recipes, tmp_path):
    train("wresvlm", command="prompts")
    assert (tmp_path / "wresvlm/prompts/round_1.pt").exists()
    write_image(tmp_path / "photos/=1+1.png", scene(0))
    (tmp_path / "photos/empty.png").touch()
    rate = "rate", tmp_path / "photos", "-opt", recipes / "wresvlm.yml", "-o", tmp_path / "scores.csv", "--force_yml"
    assert "empty.png" in run(*rate, CONTRAST, "data_root=/not/needed", fails=True).code
    assert (tmp_path / "scores.csv").read_text() == f"image,score\n'=1+1.png,{scene(0).std()}\n"
    assert "1 images could not be rated" in run(*rate, f"path:cache_root={recipes / 'cache'}", fails=True).code


@pytest.mark.parametrize("deleted", [False, True])
def test_a_step_gets_the_current_label_though_another_was_read_ahead(recipes, tmp_path, deleted):
    method = set_up(read_train_options(recipes / "wresvlm.yml", [CONTRAST, f"path:experiments_root={tmp_path}"])).method
    phase, bank, stream = method.phases[1], method.guidance.labeller.bank, method.streams["real"]
    method.begin(phase)
    with method.during(phase):
        requests = [stream.request(position) for position in range(2)]
        renewed, kept = (method.views[number].key for number, _ in requests)
        old, new = bank.labels[renewed], np.full((32, 32, 3), 7, np.uint8)
        bank.assign(renewed, old._replace(digest=bank.store(new)))
        if deleted:
            bank.path(old.digest).unlink()
        stream.request = requests.__getitem__
        batch = method.complete(first_batch(method), phase, 1)
    assert np.array_equal(to_images(batch["real"]["label"]), [new, bank.read(bank.labels[kept].digest)])
