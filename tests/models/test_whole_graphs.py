"""Each method's whole loss is one graph of fixed shapes, which is what `first_alike` promises."""

import pytest
import torch

from tests.support.helpers import ROOT
from wresvlm.engine.loader import batches
from wresvlm.engine.option_file import read_train_options
from wresvlm.engine.setup import set_up
from wresvlm.models.supervised import SupervisedModel


def options_of(name, recipes, tmp_path):
    places = f"path:experiments_root={tmp_path}", f"path:cache_root={recipes / 'cache'}", f"data_root={recipes}"
    small = "{gt_size: 32, batch_size_per_gpu: 2}"
    file, own = {
        "mean_teacher": (ROOT / "options/train/mean_teacher_small.yml", [f"datasets:train={small}", "num_gpu=0"]),
        "adapt": (
            ROOT / "options/train/adapt.yml",
            [
                f"datasets={{train: {small}, haze: {small}, unlabeled: {small}}}",
                "num_gpu=0",
                "labels={view_size: 32, particles_from: 0}",
                "train={rounds: 1, total_iter: 6}",
            ],
        ),
        "wresvlm": (recipes / "wresvlm.yml", ["train:rounds=1"]),
    }.get(name, (recipes / f"{name}.yml", []))
    return read_train_options(file, [*places, *own])


@pytest.mark.parametrize(
    ("name", "kinds"), [("supervised", 1), ("mean_teacher", 1), ("adapt", 1), ("wresvlm", 3), ("semi_uformer", 4)]
)
def test_each_kind_of_step_is_one_graph(recipes, tmp_path, name, kinds):
    method, graphs = set_up(options_of(name, recipes, tmp_path)).method, []
    torch.compiler.reset()
    compiled = torch.compile(
        method.losses, fullgraph=True, dynamic=False, backend=lambda graph, _: graphs.append(graph) or graph
    )
    method.check()
    method.prepare()
    for phase in method.phases:
        method.begin(phase)
        with method.during(phase):
            for step, drawn in zip(range(7), batches(method, phase, 0, 0, 1), strict=False):
                with torch.no_grad():
                    batch = method.complete(drawn, phase, step)
                torch.manual_seed(step)
                plain = method.losses(batch, phase, step)
                torch.manual_seed(step)
                torch.testing.assert_close(compiled(batch, phase, method.first_alike(phase, step)), plain)
    assert len(graphs) == kinds


def test_the_promise_is_not_inherited():
    class Ramp(SupervisedModel):
        def end_step(self, iteration, taken):
            self.pixel_loss.loss_weight *= 1.01

    assert Ramp.first_alike(None, None, 5) is None and SupervisedModel.first_alike(None, None, 5) == 0
