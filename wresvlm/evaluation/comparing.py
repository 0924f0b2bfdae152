"""`wresvlm compare`: several folders of restored images, scored together under one protocol."""

from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from wresvlm.core import ranks
from wresvlm.core.console import log
from wresvlm.core.errors import UserError, did_you_mean, listing
from wresvlm.core.files import digest
from wresvlm.data.images import list_images
from wresvlm.data.pairing import stem
from wresvlm.evaluation.benchmark import Benchmark, open_benchmark
from wresvlm.evaluation.items import INPUT, Row, input_row, list_items
from wresvlm.evaluation.ledger import Ledger
from wresvlm.evaluation.options import TestOptions
from wresvlm.evaluation.outputs import SUMMARY, publish
from wresvlm.evaluation.result_folder import IMAGES, OPTIONS, PROGRESS, ledger_folder
from wresvlm.evaluation.scoring import Scorer
from wresvlm.inference.naming import HEAT_SUFFIX, output_names


def name_folders(arguments: Sequence[str]) -> dict[str, Path]:
    """Each is FOLDER, whose last part names its row, or NAME=FOLDER."""
    folders: dict[str, Path] = {}
    for text in arguments:
        name, _, place = ("", "", text) if "=" not in text or Path(text).is_dir() else text.partition("=")
        folder = Path(place).expanduser()
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder")
        name = name or folder.resolve().name
        if name in (*folders, INPUT, "count"):
            raise UserError(f"the name '{name}' is taken; name that row yourself, as NAME={place}")
        folders[name] = folder
    return folders


def saved_options(folders: Iterable[Path]) -> Path:
    for folder in folders:
        if (folder / PROGRESS).is_dir():
            log.info(f"taking the data sets and metrics from {folder / OPTIONS}")
            return folder / OPTIONS
    raise UserError("none of the folders is from `wresvlm test`; name the data sets and metrics with -opt FILE")


def match_results(names: Sequence[str], found: Sequence[str]) -> dict[str, str]:
    """Each input's result. It has the input's stem, any extension, and perhaps one ending that all results share."""
    by_path = {name.rpartition(".")[0]: name for name in sorted(found, key=lambda name: name.endswith(".png"))}
    wanted = {name: output.removesuffix(".png") for name, output in output_names(names).items()}
    # BasicSR flattens subfolders, which is sound only for a stem that occurs once on each side.
    uses_as_result = Counter(map(stem, found))
    uses_as_input = Counter(path.rpartition("/")[2] for path in wanted.values())
    by_stem = {stem(name): name for name in found if uses_as_result[stem(name)] == 1}

    def find(path: str, ending: str) -> str | None:
        last = path.rpartition("/")[2]
        return by_path.get(path + ending) or (by_stem.get(last + ending) if uses_as_input[last] == 1 else None)

    first = wanted[names[0]].rpartition("/")[2]
    endings = {"", *(stem(name)[len(first) :] for name in found if stem(name).startswith(first))}
    matches = {
        ending: {name: result for name, path in wanted.items() if (result := find(path, ending))}
        for ending in sorted(endings)
        if not ending.endswith(HEAT_SUFFIX)
    }
    complete = [ending for ending, each in matches.items() if len(each) == len(names)]
    if not complete:
        nearest = max(matches.values(), key=len)
        missing = [name for name in names if name not in nearest]
        raise UserError(f"{len(missing)} of {len(names)} images have no result:{listing(missing)}")
    if len(complete) > 1 and "" not in complete:
        raise UserError(f"each image has several results, ending in {' and '.join(complete)}; keep one kind there")
    return matches[complete[0]]


def _row(name: str, folder: Path, benchmark: Benchmark, cache_root: Path) -> Row:
    ours = (folder / PROGRESS).is_dir()
    if ours and not (folder / SUMMARY).exists():
        raise UserError(f"the test in {folder} has not finished; run it again, and it continues")
    files = {}
    for set_name, images in benchmark.sets.items():
        places = [folder / IMAGES / set_name, folder / set_name, *([folder] if len(benchmark.sets) == 1 else [])]
        if (place := next((each for each in places if each.is_dir()), None)) is None:
            raise UserError(f"{folder} has no images of {set_name}: neither {places[0]} nor {places[1]} exists")
        try:
            files[set_name] = place, match_results([each.name for each in images.samples], list_images(place))
        except UserError as error:
            raise UserError(f"{place}: {error}") from error
    ledger = ledger_folder(folder) if ours else cache_root / "scores" / digest(bytes(folder.resolve()))
    return Row(name, Ledger(ledger), files)


def run_comparison(options: TestOptions, folders: dict[str, Path], baseline: str, out: Path) -> None:
    if baseline not in (INPUT, *folders):
        raise UserError(f"--baseline {baseline}: there is no such row; {did_you_mean(baseline, [INPUT, *folders])}")
    if (out / PROGRESS).exists():
        raise UserError(f"{out} holds a test, whose tables would be overwritten; choose another -o")
    benchmark = open_benchmark(options, ranks.start(options.num_gpu))
    rows = [_row(name, folder, benchmark, options.cache_root) for name, folder in folders.items()]
    results = Scorer(benchmark, [input_row(options.cache_root), *rows]).run(list_items(benchmark), {})
    results.baseline = baseline
    setting = {
        "folders": "; ".join(f"{name} is {folder}" for name, folder in folders.items()),
        "software": f"wresvlm {version('wresvlm')}",
    }
    ranks.on_main(lambda: publish(results, out, setting, options.val.best_metric, intervals=True))
