"""Which ground truth belongs to which input: by name, never by position."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from wresvlm.core.console import log
from wresvlm.core.errors import UserError, listing

PairingRule = Literal["same", "tagged", "spa", "prefix"]

_INPUT_TAG = re.compile(r"[_\- ]?(rainy?|haz[ey]|snowy?|foggy|fog|input|lq)$", re.IGNORECASE)
_TRUTH_TAG = re.compile(r"[_\- ]?(clean|clear|gt|target|norain)$", re.IGNORECASE)
_SPA_FRAME = re.compile(r"^(\d+)-\d+(?=_\d+_\d+$)")
_SOTS_INDOOR_BORDER = 10


def stem(name: str) -> str:
    return name.rpartition("/")[2].rpartition(".")[0]


def _prefixes(text: str) -> list[str]:
    """Longest first: 0001_0.8_0.2 gives 0001_0.8, then 0001."""
    return [text[:cut] for cut in range(len(text) - 1, 0, -1) if text[cut] == "_"]


# For each rule: the keys to try for an input's stem, and the key of a ground truth's stem. The strictest is first.
_RULES: dict[PairingRule, tuple[Callable[[str], list[str]], Callable[[str], str]]] = {
    "same": (lambda text: [text], str),
    "tagged": (lambda text: [_INPUT_TAG.sub("", text)], lambda text: _TRUTH_TAG.sub("", text)),
    "spa": (lambda text: [_SPA_FRAME.sub(r"\1", text)], str),
    "prefix": (_prefixes, lambda text: _TRUTH_TAG.sub("", text)),
}


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _matches(inputs: Sequence[str], truths: Sequence[str], rule: PairingRule, template: str) -> dict[str, list[str]]:
    input_keys, truth_key = _RULES[rule]
    by_key = defaultdict(list)
    for truth in truths:
        by_key[template.replace("{}", truth_key(stem(truth)))].append(truth)
    placed = {(_folder(name), stem(name)) for name in inputs}
    matches = {}
    for name in inputs:
        found = next((by_key[key] for key in input_keys(stem(name)) if key in by_key), [])
        beside = [truth for truth in found if _folder(truth) == _folder(name)]
        # a/1.png is the ground truth of a/1.png, and so cannot stand in for that of b/1.png.
        free = beside or [truth for truth in found if (_folder(truth), stem(name)) not in placed]
        matches[name] = [name] if name in free else free
    return matches


def pair_names(
    inputs: Sequence[str], truths: Sequence[str], rule: PairingRule | None = None, template: str = "{}"
) -> dict[str, str]:
    """Each input's ground truth. One rule must pair the whole set; unused ground truths are allowed."""
    attempts: list[tuple[int, int, str, list[str]]] = []
    for each in [rule] if rule else _RULES:
        matches = _matches(inputs, truths, each, template)
        problems = [
            f"{name}: could be {' or '.join(found)}" if found else f"{name}: no ground truth"
            for name, found in matches.items()
            if len(found) != 1
        ]
        if not problems:
            return {name: found[0] for name, found in matches.items()}
        attempts.append((sum(not found for found in matches.values()), len(attempts), each, problems))
    *_, best, problems = min(attempts)
    raise UserError(f"{len(problems)} of {len(inputs)} inputs cannot be paired (rule '{best}'):{listing(problems)}")


@cache
def _say_cropped(folder: Path) -> None:
    log.info(f"ground truth in {folder} is {_SOTS_INDOOR_BORDER} px larger on every side: using its centre")


def ground_truth_border(lq_size: Sequence[int], gt_size: Sequence[int], lq: Path, gt: Path) -> int:
    """The pixels to cut from each side of the ground truth."""
    excess = {truth - side for side, truth in zip(lq_size, gt_size, strict=True)}
    if excess == {2 * _SOTS_INDOOR_BORDER}:
        _say_cropped(gt.parent)
        return _SOTS_INDOOR_BORDER
    if excess != {0}:
        raise UserError(f"{lq} is {lq_size[1]}x{lq_size[0]}, but its ground truth {gt} is {gt_size[1]}x{gt_size[0]}")
    return 0
