"""`wresvlm adapt`: a training run of one recipe, of which only the weights and a page of pictures are kept."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from wresvlm.archs.identity import weights_identity
from wresvlm.archs.weights import save_weights
from wresvlm.core.option_file import read_options
from wresvlm.core.run_options import role_of
from wresvlm.data.datasets import build_sets
from wresvlm.data.images import list_images
from wresvlm.data.samples import SAMPLES, SCENES, TEXTURES
from wresvlm.engine.option_file import read_train_options
from wresvlm.engine.run_folder import has_run, holding
from wresvlm.engine.setup import folder_of
from wresvlm.engine.trainer import train
from wresvlm.evaluation.report.before_after import write_before_and_after
from wresvlm.inference.api import load_restorer
from wresvlm.models.options import TrainOptions
from wresvlm.utils import distributed
from wresvlm.utils.console import log
from wresvlm.utils.errors import UserError
from wresvlm.utils.files import require_writable, write_bytes

_SAMPLES_FOR = {"train": SCENES + TEXTURES, "haze": SCENES}


def _refuse_output(out: Path, page: Path, overwrite: bool) -> None:
    if out.suffix.lower() not in (".pth", ".pt") or out.is_dir():
        raise UserError(f"-o names the file for the new weights, such as mine.pth; got {out}")
    require_writable(out.parent)
    if not overwrite and (taken := [str(path) for path in (out, page) if path.exists()]):
        raise UserError(f"this would replace {' and '.join(taken)}; choose another -o, or add --overwrite")


def _folders(recipe: Path, overrides: Sequence[str], photos: Path, clear: Path | None, work: Path) -> dict[str, Path]:
    given = read_options(recipe, overrides).get("datasets")
    blocks = given.items() if isinstance(given, dict) else ()
    types = {str(key): block.get("type") for key, block in blocks if isinstance(block, dict)}
    folders = {f"datasets:{key}:dataroot_lq": photos for key in types if role_of(key) == "unlabeled"}
    if len(folders) != 1:
        raise UserError(f"{recipe}: datasets: a recipe for `adapt` has one unlabeled set, which PHOTOS fills")
    for key, kind in types.items():
        if role_of(key) in _SAMPLES_FOR and kind == "SyntheticWeatherDataset":
            folders[f"datasets:{key}:dataroot_gt"] = clear or work / "samples" / role_of(key)
    return folders


def _copy_samples(work: Path) -> None:
    for role, names in _SAMPLES_FOR.items():
        for name in names:
            write_bytes(work / "samples" / role / name, (SAMPLES / name).read_bytes())


def _keep_results(options: TrainOptions, device: torch.device, weights: Path, out: Path, page: Path) -> bool:
    """Returns whether the weights have changed. The page comes first, so that weights which fail are not delivered."""
    paths, sizes = options.path, {key: (options.val or {})[key] for key in ("tile_size", "size_multiple")}
    settings: dict[str, Any] = {"network": options.network_g, "device": device, "precision": options.precision, **sizes}
    before = load_restorer(paths.pretrain_network_g, key=paths.param_key_g, strict=paths.strict_load_g, **settings)
    after = load_restorer(weights, **settings)
    [photos] = build_sets(options.sets("unlabeled")).values()
    write_before_and_after(page, photos.samples, {"before": before, "after": after})
    save_weights(out, options.network_g, after.net.state_dict())
    return weights_identity(after.net) != weights_identity(before.net)


def adapt_to(
    photos: Path,
    clear: Path | None,
    weights: Path | None,
    out: Path,
    recipe: Path,
    overrides: Sequence[str],
    overwrite: bool,
    auto_resume: bool,
) -> None:
    page = out.with_suffix(".html")
    _refuse_output(out, page, overwrite)
    for folder in filter(None, (photos, clear)):
        list_images(folder)
    work = out.with_name(f".{out.name}.adapting")  # hidden, so it is not taken for photos if it lies among them

    paths = _folders(recipe, overrides, photos, clear, work) | {"path:experiments_root": work}
    given = {key: str(path.absolute()) for key, path in paths.items()}
    given["name"] = "adapt"
    given |= {"path:pretrain_network_g": str(weights)} if weights else {}
    options = read_train_options(
        recipe, [*overrides, *(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in given.items())]
    )
    if options.path.pretrain_network_g is None:
        raise UserError(f"{recipe} names no weights to start from; give --weights")

    device = distributed.start(options.num_gpu)
    is_new = distributed.on_main(lambda: not work.exists())
    with holding(work / "command"):
        if clear is None:
            distributed.on_main(lambda: _copy_samples(work))
        try:
            trained = train(options, auto_resume)
        except (UserError, KeyboardInterrupt):
            if distributed.is_main() and is_new and not has_run(folder_of(options)):  # there is nothing to resume
                shutil.rmtree(work, ignore_errors=True)
            raise
        learned = distributed.on_main(lambda: _keep_results(options, device, trained, out, page))
    distributed.on_main(lambda: shutil.rmtree(work))
    if learned:
        log.info(f"wrote {out}; {page} shows what it has learned")
    else:
        log.warning(f"wrote {out}, but it equals the starting weights: these photos had nothing to teach them")
