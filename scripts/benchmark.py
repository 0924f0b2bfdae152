"""Time each case and its baseline in turn, and print the ratios. docs/speed.md explains the cases."""

import argparse
import platform
import tempfile
from pathlib import Path

import torch
from benchmark_cases.folder import test_folder
from benchmark_cases.launches import step_launches
from benchmark_cases.networks import dehazeformer_step, msbdn_step
from benchmark_cases.operations import paper_scale_operations
from benchmark_cases.recipe import stand_in_models
from benchmark_cases.time_to_quality import time_to_quality
from benchmark_cases.timing import Bench, device
from benchmark_cases.wresvlm_step import wresvlm_step
from demo import lay_out_photos

from wresvlm.utils.device import Precision, compute_dtype
from wresvlm.utils.files import write_json

CASES = {
    case.__name__: case
    for case in (
        msbdn_step,
        dehazeformer_step,
        test_folder,
        wresvlm_step,
        step_launches,
        paper_scale_operations,
        time_to_quality,
    )
}


def hardware(precision: str) -> str:
    name = torch.cuda.get_device_name() if device().type == "cuda" else torch.backends.cpu.get_cpu_capability()
    return f"{platform.machine()} {name}, {torch.get_num_threads()} threads, {precision}, torch {torch.__version__}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, help="default: all that the photos allow")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write {case: {speedup, ...}} with the raw figures")
    parser.add_argument("--photos", type=Path, help="laid out for the small recipes; by default the demo's")
    parser.add_argument("--repeats", type=int, default=3, help="turns that each side takes")
    parser.add_argument(
        "--stand-ins",
        nargs=2,
        metavar=("FOLDER", "SIZE"),
        help="for wresvlm_step: the paper's models with random weights, kept in FOLDER; narrow, real or full",
    )
    parser.add_argument("--side", type=int, default=256, help="of the crops in the _step cases; small tries the code")
    parser.add_argument("--precision", choices=["fp32", "bf16"], help="of both sides; default: bf16 where it is native")
    arguments = parser.parse_args()
    cases = arguments.cases or [name for name in CASES if arguments.photos or name != "time_to_quality"]
    if "time_to_quality" in cases and not arguments.photos:
        parser.error("time_to_quality needs --photos, with 100 or more in clear/train and some in clear/test")
    precision: Precision = arguments.precision or ("bf16" if compute_dtype(device()) == torch.bfloat16 else "fp32")
    print(hardware(precision), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        photos = (arguments.photos or Path(scratch) / "photos").absolute()
        bench = Bench(Path(scratch), photos, arguments.repeats, precision, side=arguments.side)
        if arguments.stand_ins:
            bench.models = stand_in_models(Path(arguments.stand_ins[0]), arguments.stand_ins[1])
        if arguments.photos is None:
            lay_out_photos(bench.photos)
        for case in sorted(cases, key=list(CASES).index):
            done = set(bench.results)
            bench.results[case] = CASES[case](bench)
            for name in sorted(bench.results.keys() - done):
                (figures := bench.results[name])["hardware"] = hardware(precision)
                shown = (f"{key} {value:.4g}" for key, value in figures.items() if isinstance(value, int | float))
                print(f"{name}: {', '.join(shown)}", flush=True)
            if arguments.json:
                write_json(arguments.json, bench.results)


if __name__ == "__main__":
    main()
