"""results/<name>: an earlier test of the same network is continued, and any other is set aside."""

import json
from pathlib import Path

import yaml

from wresvlm.core.console import log
from wresvlm.core.errors import UserError
from wresvlm.core.files import PARTIAL_SUFFIX, archive_folder, plain, write_json, write_text
from wresvlm.evaluation.options import TestOptions
from wresvlm.evaluation.outputs import FILES

IMAGES = "visualization"
OPTIONS = "options.yml"
PROGRESS = ".progress"


def ledger_folder(folder: Path) -> Path:
    return folder / PROGRESS / "ledger"


def _refuse_if_it_holds_inputs(folder: Path, options: TestOptions) -> None:
    given = [
        options.path.pretrain_network_g,
        *(value for block in options.datasets.values() for value in block.values()),
    ]
    results = folder.resolve()
    for path in (each.resolve() for each in given if isinstance(each, Path)):
        if path.is_relative_to(results) or results.is_relative_to(path):
            raise UserError(f"the results in {folder} would mix with {path}; change name or path:results_root")


def open_folder(folder: Path, options: TestOptions, restorer_identity: str) -> None:
    _refuse_if_it_holds_inputs(folder, options)
    marker = folder / PROGRESS / "restorer.json"
    same = marker.exists() and json.loads(marker.read_bytes()) == restorer_identity
    if not same and folder.exists() and any(folder.iterdir()):
        log.warning(f"moved the earlier results to {archive_folder(folder)}: they are of other weights or settings")
    # The tables go until this test ends, so that they never describe other images than those beside them.
    for stale in [*(folder / name for name in FILES), *folder.rglob(f".*{PARTIAL_SUFFIX}")]:
        stale.unlink(missing_ok=True)
    write_json(marker, restorer_identity)
    write_text(folder / OPTIONS, yaml.safe_dump(plain(options), sort_keys=False, allow_unicode=True))
