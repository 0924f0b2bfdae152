"""`wresvlm test`: restore what is missing, score what is missing, write the tables."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import torch

from wresvlm.core import ranks
from wresvlm.core.console import log, progress
from wresvlm.core.errors import UserError
from wresvlm.core.files import digest, fingerprint, lock_folder
from wresvlm.data.images import Image, write_image
from wresvlm.evaluation.benchmark import open_benchmark
from wresvlm.evaluation.items import Item, Row, content_of, input_row, list_items
from wresvlm.evaluation.ledger import Ledger
from wresvlm.evaluation.options import TestOptions
from wresvlm.evaluation.outputs import publish
from wresvlm.evaluation.result_folder import IMAGES, PROGRESS, ledger_folder, open_folder
from wresvlm.evaluation.scoring import Scorer
from wresvlm.inference.api import load_restorer
from wresvlm.inference.naming import heat_map_name, output_names
from wresvlm.inference.pipeline import pipeline
from wresvlm.inference.restorer import Restorer
from wresvlm.metrics.base import Case


def _weights_fingerprint(net: torch.nn.Module) -> str:
    """Of what was loaded, not of the file, which a training run may have replaced since."""
    tensors = (value.cpu().contiguous().flatten().view(torch.uint8) for value in net.state_dict().values())
    return fingerprint([digest(tensor.numpy().data) for tensor in tensors])


def _load(options: TestOptions, device: torch.device) -> tuple[Restorer, dict[str, str]]:
    """The restorer, and all that its results depend on, in words."""
    paths, val = options.path, options.val
    if paths.pretrain_network_g is None:
        raise UserError("path:pretrain_network_g: this key is required; it names the checkpoint to test")
    torch.manual_seed(options.manual_seed)  # for the weights that a load which is not strict leaves out
    restorer = load_restorer(
        paths.pretrain_network_g,
        options.network_g,
        key=paths.param_key_g,
        strict=paths.strict_load_g,
        device=device,
        precision=options.precision,
        tile_size=val.tile_size,
        size_multiple=val.size_multiple,
    )
    if val.save_uncertainty:
        restorer.require_uncertainty()
    tiles = f"tiles of {val.tile_size} above {restorer.most_whole_pixels:,} pixels" if val.tile_size else "never tiled"
    padding = f"; padded to multiples of {restorer.size_multiple}" if restorer.size_multiple > 1 else ""
    return restorer, {
        "weights": f"fingerprint {_weights_fingerprint(restorer.net)}",
        "network": f"{type(restorer.net).__name__} in {str(restorer.dtype).removeprefix('torch.')}; {tiles}{padding}",
    }


def _restore(items: Sequence[Item], restorer: Restorer, scorer: Scorer, heat_maps: bool) -> list[str | None]:
    """For each item, why it failed, if it did. Metrics without a model score each result while it is in memory."""
    untouched, restored = scorer.rows

    def files(item: Item) -> list[Path]:
        path = restored.path(item)
        assert path is not None
        return [path, path.with_name(heat_map_name(path.name))] if heat_maps else [path]

    def receipts(item: Item) -> list[str]:
        """In the ledger, each says that a file of this content is what this input gave."""
        return [fingerprint(item.source, kind, content_of(path)) for kind, path in enumerate(files(item))]

    def run(item: Item, case: Case) -> tuple[Case, tuple[Image, ...]]:
        try:
            return case, restorer.with_heat_map(case.lq) if heat_maps else (restorer(case.lq),)
        except UserError as error:
            raise UserError(f"{item.sample.lq}: {error}") from error

    def finish(item: Item, output: tuple[Case, tuple[Image, ...]]) -> None:
        case, images = output
        for path, image in zip(files(item), images, strict=True):
            write_image(path, image)
        for receipt in receipts(item):
            restored.ledger.put(receipt, True)
        scorer.measure_now(item, {untouched: case, restored: case._replace(image=images[0])})

    todo = [item for item in items if not all(map(restored.ledger.get, receipts(item)))]
    if len(todo) < len(items):
        log.info(f"{len(items) - len(todo)} of {len(items)} images are already restored")
    with scorer.saving():
        outcomes = pipeline(
            todo, Item.read, run, finish, lambda case: case.lq.size // 3, lambda case: restorer.takes_two_of(case.lq)
        )
        errors = dict(zip(todo, progress(outcomes, "restoring", len(todo)), strict=True))
    return [str(error) if (error := errors.get(item)) else None for item in items]


def run_test(options: TestOptions) -> None:
    device, val = ranks.start(options.num_gpu), options.val
    benchmark = open_benchmark(options, device)
    restorer, setting = _load(options, device)
    folder = options.path.results_root / options.name
    # Metrics with a model and the report read the results from disk, so unwanted ones are kept until the end.
    pictures = folder / IMAGES if val.save_img else folder / PROGRESS / IMAGES
    files = {
        name: (pictures / name, output_names([each.name for each in images.samples], val.suffix, val.save_uncertainty))
        for name, images in benchmark.sets.items()
    }
    with ExitStack() as stack:

        def claim() -> None:
            stack.callback(lock_folder(folder).release)
            open_folder(folder, options, fingerprint(setting, options.network_g, val.suffix))

        ranks.on_main(claim)
        scorer = Scorer(
            benchmark, [input_row(options.cache_root), Row("restored", Ledger(ledger_folder(folder)), files)]
        )
        items = list_items(benchmark)
        errors = ranks.shared_map(lambda mine: _restore(mine, restorer, scorer, val.save_uncertainty), items)
        restorer.net.cpu()  # the metrics' models may need all of the GPU
        results = scorer.run(items, {item: error for item, error in zip(items, errors, strict=True) if error})
        if not val.save_img and ranks.is_main():
            stack.callback(shutil.rmtree, pictures, ignore_errors=True)
        setting |= {
            "checkpoint": f"{options.path.pretrain_network_g} ({options.path.param_key_g or 'EMA weights, if any'})",
            "software": f"wresvlm {version('wresvlm')}, torch {torch.__version__}, on {device.type}",
        }
        ranks.on_main(lambda: publish(results, folder, setting, val.best_metric, intervals=False))
