"""results/<name>: an earlier test of the same network is continued, and any other is set aside."""

import itertools
import json
import time
from pathlib import Path

import yaml

from wresvlm.core.console import log
from wresvlm.core.files import PARTIAL_SUFFIX, plain, write_json, write_text
from wresvlm.evaluation.options import TestOptions
from wresvlm.evaluation.outputs import FILES

IMAGES = "visualization"
OPTIONS = "options.yml"
PROGRESS = ".progress"


def ledger_folder(folder: Path) -> Path:
    return folder / PROGRESS / "ledger"


def open_folder(folder: Path, options: TestOptions, restorer_identity: str) -> None:
    marker = folder / PROGRESS / "restorer.json"
    same = marker.exists() and json.loads(marker.read_bytes()) == restorer_identity
    if not same and folder.exists() and any(folder.iterdir()):
        stamp = f"{folder.name}_archived_{time.strftime('%Y%m%d_%H%M%S')}"
        names = (folder.with_name(stamp + (f"_{number}" if number else "")) for number in itertools.count())
        archived = folder.rename(next(name for name in names if not name.exists()))
        log.warning(f"moved the earlier results to {archived}: they are of other weights or settings")
    # The tables go until this test ends, so that they never describe other images than those beside them.
    for stale in [*(folder / name for name in FILES), *folder.rglob(f".*{PARTIAL_SUFFIX}")]:
        stale.unlink(missing_ok=True)
    write_json(marker, restorer_identity)
    write_text(folder / OPTIONS, yaml.safe_dump(plain(options), sort_keys=False, allow_unicode=True))
