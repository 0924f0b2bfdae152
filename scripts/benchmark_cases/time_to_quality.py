"""How long a whole run of the fast recipe takes to score as the paper's recipe does, on withheld ground truth.

Eq. 3 to 5 are left out of both sides: beside so small a network, their encoders would be nearly all of the time.
"""

import statistics
import time
from pathlib import Path

from studies.hidden_truth import lay_out

from benchmark_cases.operations import tera_operations
from benchmark_cases.timing import Bench, Measurements, device, synchronize, training_passes
from benchmark_cases.whole_runs import FAST, NETWORK, PAPER, PHOTO, SIDE, WholeRun, hidden_psnr, whole_run
from wresvlm.archs.base import to_device
from wresvlm.archs.weights import build_network
from wresvlm.core.option_file import read_options

_ROUND = 400  # steps, for the paper's 40,000
_RATES = 5e-4, 1.5e-3, 4.5e-3
_FAST_RATE = 2.5e-3  # like the paper's recipe, it needs a far higher rate on so small a network
_LENGTHS = 1, 1.5, 2, 3, 4  # of the fast recipe, tried in turn until a run is good enough
_SEEDS = 0, 1  # their mean score counts, and the slower run
_IMAGES = 8


def _seconds_per_student_image(bench: Bench) -> float:
    network = to_device(build_network(NETWORK), device())
    passes, seconds = training_passes(network, _IMAGES, SIDE, bench.precision, replayed=False), []
    for _ in range(30):
        started = time.perf_counter()
        next(passes)
        synchronize()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds) / _IMAGES


def time_to_quality(bench: Bench) -> Measurements:
    """Each side pays for one whole run: the best learning rate's, and the shortest that reaches its score."""
    root = lay_out(bench.photos, bench.scratch / "hidden", PHOTO)

    def run(recipe: Path, name: str, steps: int, *own: str) -> tuple[float, WholeRun]:
        done = whole_run(recipe, root, bench.scratch / name, steps, f"precision={bench.precision}", *own)
        score = hidden_psnr(done.folder / "net_g_latest.pth", root)
        print(f"{name}: {score:.2f} dB after {done.seconds:.0f} s and {done.ratings} ratings", flush=True)
        return score, done

    run(FAST, "for the imports", 2, "guidance:views_per_photo=1")
    share = read_options(FAST)["train"]["total_iter"] / read_options(PAPER)["train"]["total_iter"]
    baselines = {rate: run(PAPER, f"paper at {rate}", _ROUND, f"train:optim_g:lr={rate}") for rate in _RATES}
    rate = max(baselines, key=lambda each: baselines[each][0])
    target, baseline = baselines[rate]
    for length in _LENGTHS:
        steps, own = round(length * share * _ROUND), f"train:optim_g:lr={_FAST_RATE}"
        runs = [run(FAST, f"fast, {steps} steps, seed {seed}", steps, own, f"manual_seed={seed}") for seed in _SEEDS]
        score, ours = statistics.fmean(each[0] for each in runs), max(each[1] for each in runs)
        if score >= target:
            break
    earlier = hidden_psnr(baseline.folder / "net_g_round_3.pth", root)
    if earlier >= target or rate != _RATES[1]:
        print("warning: the baseline had stopped gaining, or its best learning rate is not the middle one")

    parts = tera_operations()
    charge = parts["rater_body"] / parts["student"] * _seconds_per_student_image(bench)
    figures = {
        "baseline_psnr": target,
        "baseline_psnr_a_round_earlier": earlier,
        "baseline_learning_rate": rate,
        "baseline_psnr_by_rate": {str(rate): score for rate, (score, _) in baselines.items()},
        "ours_psnr": score,
        "ours_length": length,
        "baseline_ratings": baseline.ratings,
        "ours_ratings": ours.ratings,
    }

    def charged(seconds_per_rating: float) -> Measurements:
        theirs, own = (each.seconds + seconds_per_rating * each.ratings for each in (baseline, ours))
        times = {"baseline_seconds": theirs, "ours_seconds": own, "seconds_per_rating": seconds_per_rating}
        return {"speedup": theirs / own if score >= target else 0} | times | figures

    bench.results["time_to_quality_unrated"] = charged(0)
    return charged(charge)
