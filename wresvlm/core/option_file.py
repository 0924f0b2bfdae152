"""Reading an option file: YAML, then its `base:` files, then the `--force_yml` overrides."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import yaml

from wresvlm.core.errors import UserError
from wresvlm.core.files import read_text


class WrittenFloat(float):
    """A number that remembers its spelling, since `name: 1.10` is text to the user."""

    text: str


class Removed(NamedTuple):
    """Stands where `~` replaced an inherited block. A `~` with a misspelt key replaces nothing, and stays None."""

    block: dict[str, Any]


def _refuse_repeats(node: yaml.Node, path: str) -> None:
    """YAML would keep the last of two equal keys."""
    seen = []
    for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
        if key.value in seen:
            raise yaml.MarkedYAMLError(problem=f"the key {path}{key.value} is repeated", problem_mark=key.start_mark)
        seen.append(key.value)
        _refuse_repeats(value, f"{path}{key.value}:")


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads `1e-4` as text, `010` as 8 and `no` as false. This reads scalars as people mean them."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_document(self, node: yaml.Node) -> Any:
        _refuse_repeats(node, "")
        return super().construct_document(node)

    def construct_written_float(self, node: yaml.ScalarNode) -> float:
        number = WrittenFloat(self.construct_yaml_float(node))
        number.text = node.value
        return number


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_written_float)


def _parse(text: str, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{source}: {error}") from error


def merge(base: Any, over: Any) -> Any:
    """Mappings merge key by key; all else is replaced, and so is a block whose `type` changes."""
    if over is None and isinstance(base, dict | Removed):
        return Removed(base) if isinstance(base, dict) else base
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    if "type" in base and over.get("type", base["type"]) != base["type"]:
        return over
    return base | {key: merge(base.get(key), value) for key, value in over.items()}


def locate(path: Path) -> Path:
    """`options/...` also names the shipped recipes, wherever the package is installed."""
    package = Path(__file__).parents[1]
    places = [path.expanduser()]
    if path.parts[:1] == ("options",):
        places += [package / path, package.parent / path]
    return next((place for place in places if place.exists()), path)


def _read(path: Path, heirs: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in heirs:
        raise UserError(f"{path}: base: the file inherits from itself")
    options = _parse(read_text(path), path)
    if not isinstance(options, dict):
        raise UserError(f"{path}: an option file holds lines of the form 'key: value'")
    if (base := options.pop("base", None)) is None:
        return options
    beside = path.parent / Path(str(base)).expanduser()
    inherited = _read(beside if beside.exists() else locate(Path(str(base))), (*heirs, path.resolve()))
    return dict(merge(inherited, options))


def _override(text: str) -> dict[str, Any]:
    keys, equals, value = text.partition("=")
    if not equals or not all(key.strip() for key in keys.split(":")) or "." in keys.partition(":")[0]:
        raise UserError(f"--force_yml {text}: write it as key=value, with colons between levels: train:total_iter=100")
    nested = _parse(value, f"--force_yml {text}")
    for key in reversed(keys.split(":")):
        nested = {key.strip(): nested}
    return dict(nested)


def read_options(path: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The merged options, not yet checked."""
    options = _read(locate(path), ())
    for text in overrides:
        options = merge(options, _override(text))
    return options
