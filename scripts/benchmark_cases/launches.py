"""The operations that a round's step dispatches to the simulated device, against release 0.2.0.

MSBDN, CLIP and Depth Anything have their full depth. The rater is left out of both sides.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from stand_ins.benchmarks import lay_out_benchmarks
from stand_ins.models import CLIP, write_stand_ins

from benchmark_cases.history import ROOT, released_tree
from benchmark_cases.paper_scale import at_paper_scale
from benchmark_cases.timing import Bench, Measurements
from benchmark_cases.whole_runs import FAST, PAPER

_LLAVA, _DEPTH = "llava-hf/llava-1.5-7b-hf", "LiheYoung/depth-anything-small-hf"
_WARM_UP = 2  # steps, in which optimisers make their state


def _counts(bench: Bench, tree: Path, recipe: Path, steps: int, *overrides: str) -> list[dict[str, int]]:
    """For each step, with the making of its batch. A renewal is counted apart."""
    folder = bench.scratch / "launches"
    models = write_stand_ins(folder, "full", [CLIP, _DEPTH]) | write_stand_ins(folder, "narrow", [_LLAVA])
    changes = {
        "name": recipe.stem,
        "data_root": str(folder / "datasets"),
        "precision": "bf16",
        "path": {"experiments_root": str(folder / recipe.stem)},
        "datasets": {"train": {"gt_size": 32, "num_worker_per_gpu": 0}},
        "train": {"total_iter": _WARM_UP + steps + 1, "rounds": 1, "supervised_share": 0, "warmup_iter": -1},
        "logger": {"use_tb_logger": False},
        "guidance": {
            "experts": dict.fromkeys(("llava", "llava_next", "internvl")) | {"free": {"type": "count_launches.Free"}},
            "audit": {"pairs_per_kind": 1, "minimum": 0},
            "image_text": {"pretrained": models[CLIP] + ("" if tree == ROOT else "/open_clip_model.safetensors")},
            "prompts": {"steps": 1},
            "descriptions": {"describer": {"model": models[_LLAVA]}, "rewriter": None, "max_tokens": 16},
            "features": {"model": models[_DEPTH]},
        },
    }
    own = *(f"{key}={json.dumps(value)}" for key, value in changes.items()), *overrides
    command = [sys.executable, "-m", "count_launches", folder / "counts.json", "-opt", tree / recipe.relative_to(ROOT)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tree, ROOT / "scripts")))}
    done = subprocess.run(
        [*map(str, command), "--force_yml", *own], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return list(json.loads((folder / "counts.json").read_text())[_WARM_UP:-1])


def step_launches(bench: Bench) -> Measurements:
    """Our figure includes the renewals' operations, shared over the steps as at the paper's scale."""
    fast = at_paper_scale(FAST)
    lay_out_benchmarks(bench.scratch / "launches/datasets", None, count=1, side=32)
    cycle, renewal = fast.options.train.encoders_every, fast.options.guidance.renewal
    # Its few views have all been seen by then, so no description or input is encoded for the first time.
    baseline = _counts(bench, released_tree(), PAPER, 4)[2:]
    *ours, renewing = _counts(bench, ROOT, FAST, cycle + 1, f"guidance:rate_every={_WARM_UP + cycle + 1}")
    batches_per_step = fast.renewed_views / renewal.batch_size / fast.round_steps

    figures = {
        f"{side}_{kind}": fmean(step.get(kind, 0) for step in steps)
        for side, steps in {"baseline": baseline, "ours": ours}.items()
        for kind in ("operations", "reads", "deferred_reads", "blocking_writes")
    }
    figures["ours_operations"] += batches_per_step * (renewing["operations"] - min(each["operations"] for each in ours))
    figures["ours_operations_with_encoders"] = max(step["operations"] for step in ours)
    return {"speedup": figures["baseline_operations"] / figures["ours_operations"]} | figures
