"""`make gpu-check`: what only a GPU can show, offline and in one file. The models are stand-ins with random weights."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from stand_ins.benchmarks import lay_out_benchmarks
from stand_ins.building import Size
from stand_ins.models import CLIP, write_stand_ins
from stand_ins.overrides import model_overrides

from wresvlm.utils.device import device_name, total_memory

ROOT = Path(__file__).parents[1]
SECONDS_ON_A_GPU = 450  # for all parts together
RATER, REWRITER = "llava-hf/llava-1.5-7b-hf", "meta-llama/Llama-2-13b-chat-hf"
ROUND = [RATER, CLIP, "LiheYoung/depth-anything-small-hf"]


def parts(device: str, scratch: Path) -> Iterator[tuple[str, list[str]]]:
    """The most telling come first, since time may run out."""
    cuda = device == "cuda"
    size: Size = "narrow" if not cuda else "full" if total_memory(torch.device(device)) > 22e9 else "real"
    lay_out_benchmarks(scratch / "datasets", None, count=4, side=256 if cuda else 32)
    models = write_stand_ins(scratch, size, ROUND, "cuda" if cuda else "cpu")
    models |= write_stand_ins(scratch, "narrow", [REWRITER])

    command = [str(ROOT / "scripts/simulated_device.py")] if device == "sim" else ["-m", "wresvlm"]
    common = [f"data_root={scratch / 'datasets'}", *["num_gpu=0"] * (device == "cpu")]
    common += [] if cuda else ["datasets:train={gt_size: 32, batch_size_per_gpu: 2}"]
    one_round = "guidance:experts={llava_next: ~, internvl: ~}", "train:rounds=1", "guidance:descriptions:max_tokens=16"
    recipe = ROOT / "options/train/wresvlm_msbdn.yml"
    overrides = *model_overrides(recipe, models), *one_round, *common
    title = f"one round of {recipe.name}, with {size} stand-ins for LLaVA-1.5, CLIP and Depth Anything"
    yield title, [*command, "rehearse", "-opt", str(recipe), "--force_yml", *overrides]
    recipe = ROOT / "options/train/semi_uformer.yml"
    yield recipe.name, [*command, "rehearse", "-opt", str(recipe), "--force_yml", *common]

    if device != "cpu":
        tests = ["-m", "pytest", "-q", "-p", "no:cacheprovider", str(ROOT / "tests/engine/test_devices.py")]
        yield f"the tests on {device}", [*tests, "-k", device]
    benchmark = [
        str(ROOT / "scripts/benchmark.py"),
        *(["--repeats=3"] if cuda else ["--repeats=1", "--side=32"]),
        "--stand-ins",
        str(scratch),
        size,
    ]
    for case in ("msbdn_step", "dehazeformer_step", "wresvlm_step"):
        yield f"benchmark: {case}", [*benchmark, "--cases", case]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "sim", "cpu"], help="default: cuda if there is one, else cpu")
    parser.add_argument("-o", "--out", type=Path, default=Path(os.environ.get("OUT", "."), "gpu-check.txt"))
    arguments = parser.parse_args()
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    os.environ |= {"HF_HUB_OFFLINE": "1", "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}
    deadline, failed = time.monotonic() + SECONDS_ON_A_GPU, []

    with tempfile.TemporaryDirectory() as scratch, arguments.out.open("w", buffering=1) as report:

        def say(text: str) -> None:
            print(text, flush=True)
            print(text, file=report)

        say(f"torch {torch.__version__} on {device_name(torch.device(device)) if device == 'cuda' else device}")
        if device != "cuda":
            say("This is no GPU: crops and models are small, and the figures show only that the check itself works.")
        for title, command in parts(device, Path(scratch)):
            started = time.monotonic()
            print(f"\n== {title}", file=report)
            try:
                left = deadline - started if device == "cuda" else None
                done = subprocess.run(
                    [sys.executable, *command], cwd=scratch, stdout=report, stderr=report, timeout=left
                )
                verdict = "FAILED" if done.returncode else "passed"
            except subprocess.TimeoutExpired:
                verdict = "OUT OF TIME"
            failed += [title] * (verdict != "passed")
            say(f"{verdict} in {time.monotonic() - started:.0f} s: {title}")
    print(f"{len(failed)} parts did not pass. All output is in {arguments.out}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
