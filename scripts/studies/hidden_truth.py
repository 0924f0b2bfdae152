"""Train on one family of synthetic weather, adapt to another without its truth, and score against that truth."""

from pathlib import Path

import cv2

from studies.runs import Study
from studies.tables import Judge, scores_table
from studies.wresvlm_runs import WResVLMRuns
from wresvlm.data.images import list_images, read_image, write_image
from wresvlm.data.sampling import named_rng
from wresvlm.data.weather import Synthesiser
from wresvlm.utils.files import write_bytes

_UNLABELLED, _VALIDATION = 60, 15

# The pairs: a thin, even, grey veil, and short, fine, upright rain. No snow.
_THIN = "{thickness: [0.1, 0.5], relief: [0, 0.15], airlight: [0.85, 1], natural: 0}"
_FINE = "{snow: 0, veiled: 0, rain_opt: {angle: [-10, 10], width: [0.6, 1.2], length: [5, 20]}}"
PAIRS_WEATHER = f"datasets:train:synthesiser={_FINE}", f"datasets:train_haze:synthesiser:haze_opt={_THIN}"
# The unlabelled photos: thick, deep, tinted fog with glow; long, slanted rain; snow; both of those in mist.
_HIDDEN = {
    "veiled": 1,
    "sleet": 0,
    "haze_opt": {"thickness": (0.7, 1.6), "relief": (0.3, 0.6), "natural": 1},
    "rain_opt": {"angle": (20, 45), "width": (1.5, 3), "length": (25, 70), "veil": (0.3, 0.8)},
    "snow_opt": {"veil": (0.3, 0.8)},
}

# One short round on pseudo-labels alone. Each row adds a part to the row before it.
_STEPS = 400
_PLAIN: tuple[str, ...] = (
    f"train={{rounds: 1, total_iter: {_STEPS}, weights: {{wpl: 0, sem: 0, feat: 0}}, transfer: ~}}",
    "guidance={weathered_share: 1, rate_every: 50, renewal: {share: 0.16, strengths: [1], twice: false}}",
)
_PARTS = {
    "WResVLM with renewals": (),
    "+ weather transfer": ("train:transfer={weight: 1}",),
    "+ two candidates from the teacher": ("guidance:renewal={share: 0.08, twice: true}",),
    "+ half of the views": ("guidance={weathered_share: 0.5, renewal: {share: 0.16}}",),
    "+ LocalLevels as a candidate": ("guidance:candidates:levels={type: LocalLevels, teacher: first}",),
}


def lay_out(photos: Path, root: Path, size: tuple[int, int] = (288, 224)) -> Path:
    """No scene is in two of the parts. The validation part is for choosing settings."""
    clear = photos / "clear"
    names = sorted(list_images(clear / "train"), key=lambda name: named_rng("hidden", name).random())
    held = [clear / "train" / name for name in names[: _UNLABELLED + _VALIDATION]]
    for number, name in enumerate(names[len(held) :]):
        write_bytes(root / f"clear/train/{number}{Path(name).suffix}", (clear / "train" / name).read_bytes())
    unseen = [clear / "test" / name for name in list_images(clear / "test")]
    for part, paths in {"train": held[:_UNLABELLED], "validation": held[_UNLABELLED:], "test": unseen}.items():
        for number, path in enumerate(paths):
            truth = cv2.resize(read_image(path), size, interpolation=cv2.INTER_AREA)
            write_image(root / f"truth/{part}/{number}.png", truth)
            for kind in ("haze", "rain" if number % 2 else "snow"):
                shares = dict.fromkeys(("haze", "rain", "snow", "clear"), 0) | {kind: 1}
                weather = Synthesiser.model_validate(_HIDDEN | shares)
                write_image(root / f"real/{part}/{kind}/{number}.png", weather(truth, named_rng(part, kind, number)))
    return root


def hidden_wresvlm(study: Study) -> list[str]:
    root = lay_out(study.photos, study.out / "hidden_photos")
    runs = WResVLMRuns(study, "hidden", (f"data_root={root}", *PAIRS_WEATHER), warm_up_steps=1500)
    rows, own = {"supervised": runs.supervised(steps=_STEPS)}, _PLAIN
    for number, (row, more) in enumerate(_PARTS.items()):
        rows[row] = runs.guided(f"part_{number}", *(own := own + more))
    sets = "unlabelled", "unlabelled haze", "unseen", "unseen haze"
    summary = study.compare("hidden", "hidden_truth", {"dark channel": None, **rows}, "supervised", f"data_root={root}")
    return [scores_table({Judge(f"{name} ↑", "psnr", name): summary for name in sets}, ["dark channel", *rows])]
