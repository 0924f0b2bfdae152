"""Checking options before any work starts. Each part of the project declares its own, beside its code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    NonNegativeInt,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from wresvlm.core.errors import UserError, did_you_mean
from wresvlm.core.option_file import Removed, WrittenFloat

S = TypeVar("S", bound=BaseModel)


def refuse(*problems: tuple[Any, str]) -> NoReturn:
    """From a validator, refuse keys of the mapping that is being checked: (key or key path, reason)."""
    details = [
        InitErrorDetails(
            type=PydanticCustomError("option", "{reason}", {"reason": reason}),
            loc=key if isinstance(key, tuple) else (str(key),),
            input=None,
        )
        for key, reason in problems
    ]
    raise ValidationError.from_exception_data("options", details)


def _mentions(annotation: Any, *kinds: Any) -> bool:
    return annotation in kinds or any(_mentions(argument, *kinds) for argument in get_args(annotation))


class Section(BaseModel):
    """A mapping in an option file. It refuses keys that it does not declare."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, arbitrary_types_allowed=True, protected_namespaces=(), allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _read_as_meant(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field.annotation for name, field in cls.model_fields.items()}
        meant, problems = {key: None if isinstance(value, Removed) else value for key, value in given.items()}, []
        for key, value in given.items():
            if key not in fields:
                if cls.model_config["extra"] == "forbid":
                    problems.append((key, f"unknown key; {did_you_mean(key, fields)}"))
            elif isinstance(value, bool):
                if _mentions(fields[key], int, float) and not _mentions(fields[key], bool):
                    problems.append((key, f"expected a number, not {str(value).lower()}"))
            elif isinstance(value, int | float) and fields[key] in (str, Path, str | None, Path | None):
                meant[key] = value.text if isinstance(value, WrittenFloat) else str(value)
            elif isinstance(value, WrittenFloat):
                meant[key] = float(value)
        if problems:
            refuse(*problems)
        return meant


def without_removed(blocks: Any) -> Any:
    """For a mapping of names to blocks, from which `name: ~` removes one that a base file has."""
    if not isinstance(blocks, dict):
        return blocks
    kept = {str(name): block for name, block in blocks.items() if block is not None and not isinstance(block, Removed)}
    if unknown := [name for name, block in blocks.items() if block is None]:
        refuse(*((name, f"there is nothing of this name to remove; {did_you_mean(name, kept)}") for name in unknown))
    return kept


def _under_data_root(path: Path, info: ValidationInfo) -> Path:
    return (Path((info.context or {}).get("data_root", ".")).expanduser() / path.expanduser()).absolute()


def _usable_as_folder(name: str) -> str:
    if not name.strip(". ") or "/" in name or "\\" in name:
        raise ValueError("it names a folder, so it cannot be empty or hold a slash")
    return name


def _one_message(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    """pydantic would complain once for each side of the union."""
    try:
        return check(value)
    except ValidationError:
        raise ValueError(f"expected auto or a whole number from 0 up, got {value!r}") from None


STARTER_WEIGHTS = Path(__file__).parents[1] / "starter.pth"

CountOrAuto = Annotated[NonNegativeInt | Literal["auto"], WrapValidator(_one_message)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
WeightsPath = Annotated[UserPath, AfterValidator(lambda path: STARTER_WEIGHTS if path == Path("starter") else path)]
DataPath = Annotated[Path, AfterValidator(_under_data_root)]
FolderName = Annotated[str, AfterValidator(_usable_as_folder)]


@contextmanager
def option_errors(source: object) -> Iterator[None]:
    """Report what pydantic finds as lines of file, key path and reason."""
    try:
        yield
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "missing":
                reason = "this key is required"
            elif problem["type"] in ("model_type", "dict_type"):
                reason = f"expected indented 'key: value' lines, got {problem['input']!r}"
            elif problem["type"] not in ("option", "value_error"):
                reason += f", got {problem['input']!r}"
            lines.append(": ".join(filter(None, [str(source), ":".join(map(str, problem["loc"])), reason])))
        raise UserError("\n".join(lines)) from None


def check_options(schema: type[S], options: dict[str, Any], source: object) -> S:
    root = options.get("data_root") or "."
    with option_errors(source):
        return schema.model_validate(options, context={"data_root": getattr(root, "text", str(root))})
