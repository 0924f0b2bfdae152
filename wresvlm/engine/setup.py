"""From an option file to a method that is ready to train. All that can be refused is refused here."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from wresvlm.archs.weights import build_network, load_weights
from wresvlm.core import ranks
from wresvlm.core.cache import Cache
from wresvlm.core.console import log
from wresvlm.core.errors import UserError, listing
from wresvlm.core.files import plain
from wresvlm.core.option_file import read_options
from wresvlm.core.registry import MODELS
from wresvlm.core.run_options import role_of
from wresvlm.core.schema import Section, check_options
from wresvlm.data.datasets import ImageSet, build_sets
from wresvlm.data.leaks import TestScenes
from wresvlm.data.survey import Facts, survey
from wresvlm.evaluation.options import ValOptions
from wresvlm.models.base import Method, Run
from wresvlm.models.options import TrainOptions

HELD_OUT_ROLES = ("val", "exclude", "test")


class _Validation(Section):
    val: ValOptions | None


def _method_class(name: str) -> Any:
    method = MODELS.get(name)
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise ValueError(f"{name} is not a subclass of wresvlm.models.base.Method")
    return method


def read_train_options(path: Path, overrides: Sequence[str] = ()) -> TrainOptions:
    given = read_options(path, overrides)
    try:
        method = _method_class(str(given.get("model_type")))
    except ValueError as error:
        reason = error if "model_type" in given else f"this key is required; one of {', '.join(MODELS.names())}"
        raise UserError(f"{path}: model_type: {reason}") from None
    val = check_options(_Validation, {"val": given.get("val")}, path).val or ValOptions()
    options: TrainOptions = check_options(method.Options, given | {"val": plain(val)}, path)
    return options


def find_leaks(sets: dict[str, ImageSet], facts: dict[Path, Facts]) -> dict[str, list[Any]]:
    """For each set that is trained on, its samples that show a scene of a validation or excluded set."""
    scenes = TestScenes((each for key, each in sets.items() if role_of(key) in HELD_OUT_ROLES), facts)
    return {key: scenes.among(each) for key, each in sets.items() if role_of(key) not in HELD_OUT_ROLES}


def _load_sets(options: TrainOptions, cache: Cache) -> tuple[dict[str, ImageSet], dict[Path, Facts]]:
    sets = build_sets(options.datasets)
    for key, block in options.sets("train").items():
        if not sets[key].paired:
            raise UserError(f"datasets:{key}: a training set needs ground truth, and a {block['type']} has none")
    facts, problems = survey(sets.values(), cache)
    if problems:
        raise UserError(f"{len(problems)} files cannot be used; mend or remove them:{listing(problems, 50)}")
    for key, leaked in find_leaks(sets, facts).items():
        if len(leaked) == len(sets[key].samples):
            raise UserError(f"datasets:{key}: all of its images show scenes of the validation or excluded sets")
        names = {sample.name for sample in leaked}
        sets[key].samples = [sample for sample in sets[key].samples if sample.name not in names]
        left_out = f"; left out {len(leaked)} that show test scenes" if leaked else ""
        log.info(f"{key}: {len(sets[key].samples)} images{left_out}")
    return sets, facts


def folder_of(options: TrainOptions) -> Path:
    return options.path.experiments_root / options.name


def build_run(options: TrainOptions, resuming: bool = False) -> Run:
    """Writes nothing but the cache."""
    device = ranks.start(options.num_gpu)
    cache = Cache(options.cache_root)
    sets, facts = _load_sets(options, cache)

    torch.manual_seed(options.manual_seed)
    net_g = build_network(options.network_g)
    if options.path.pretrain_network_g and not resuming:
        path = options.path
        load_weights(net_g, options.path.pretrain_network_g, key=path.param_key_g, strict=path.strict_load_g)
    net_g.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    ema = copy.deepcopy(net_g).eval().requires_grad_(False) if options.train.ema_decay else None

    by_role = {role: {key: sets[key] for key in options.sets(role)} for role in options.roles}
    return Run(device, folder_of(options), cache, by_role, facts, net_g, ema)


def build_method(options: TrainOptions, resuming: bool = False) -> Method:
    run = build_run(options, resuming)
    method: Method = _method_class(options.model_type)(options, run)
    for network in method.networks.values():
        network.to(run.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    return method
