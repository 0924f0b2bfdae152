"""List files (`meta_info_file`): one image or one pair to a line. Names may hold spaces."""

import re
from pathlib import Path

from wresvlm.core.errors import UserError, listing
from wresvlm.core.files import read_text
from wresvlm.data.images import EXTENSIONS, list_images
from wresvlm.data.pairing import PairingRule, pair_names, stem

_NAME = re.compile(rf'"?(.+?(?:{"|".join(map(re.escape, EXTENSIONS))}))"?(?:[\s,;]+|$)', re.IGNORECASE)


def _lines(path: Path) -> list[list[str]]:
    """The names on each line. What follows them, such as BasicSR's `(480,480,3)`, is passed over."""
    lines = [line.strip().replace("\\", "/") for line in read_text(path).splitlines()]
    names = [_NAME.findall(line) or [line] for line in lines if line and not line.startswith("#")]
    if not names:
        raise UserError(f"{path} lists no images")
    return names


def _locate(listed: list[str], images: list[str]) -> list[str | None]:
    """Published lists start their paths higher up than the folder, or give bare stems as RTTS's does."""
    known = {name.rpartition(".")[0]: name for name in images} | {name: name for name in images}

    def locate(parts: list[str]) -> str | None:
        return next(filter(None, (known.get("/".join(parts[start:])) for start in range(len(parts)))), None)

    return [locate(name.split("/")) for name in listed]


def _all_found(listed: list[str], found: list[str | None], path: Path, folder: Path) -> list[str]:
    if missing := [name for name, match in zip(listed, found, strict=True) if match is None]:
        raise UserError(f"{path} lists {len(missing)} images that are not in {folder}:{listing(missing)}")
    return list(filter(None, found))


def _resolve(listed: list[str], path: Path, folder: Path) -> list[str]:
    return _all_found(listed, _locate(listed, list_images(folder)), path, folder)


def read_list(path: Path, folder: Path) -> list[str]:
    return sorted(set(_resolve([names[0] for names in _lines(path)], path, folder)))


def read_pair_list(path: Path, inputs: Path, truths: Path, rule: PairingRule | None, template: str) -> dict[str, str]:
    """Lines of input then ground truth; or of inputs alone; or, as in BasicSR, of ground truths alone."""
    lines = _lines(path)
    firsts = [names[0] for names in lines]
    if len({len(names) for names in lines}) > 1 or len(lines[0]) > 2:
        odd = next(names for names in lines if len(names) != min(len(lines[0]), 2))
        raise UserError(f"{path}: every line must name one image, or every line two, but one has: {' '.join(odd)}")
    if len(lines[0]) == 2:
        seconds = [names[1] for names in lines]
        return dict(sorted(zip(_resolve(firsts, path, inputs), _resolve(seconds, path, truths), strict=True)))

    all_inputs, all_truths = list_images(inputs), list_images(truths)
    as_inputs, as_truths = _locate(firsts, all_inputs), _locate(firsts, all_truths)
    if not any(as_inputs) and all(as_truths):
        stems = {template.replace("{}", stem(name)) for name in filter(None, as_truths)}
        pairs = pair_names(all_inputs if template == "{}" else [n for n in all_inputs if stem(n) in stems],
                           all_truths, rule, template)  # fmt: skip
        wanted = set(as_truths)
        return {name: truth for name, truth in pairs.items() if truth in wanted}
    return pair_names(sorted(set(_all_found(firsts, as_inputs, path, inputs))), all_truths, rule, template)
