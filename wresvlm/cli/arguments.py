"""What several subcommands have in common."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

Subcommands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def add_command(
    subcommands: Subcommands, name: str, run: Callable[[argparse.Namespace], None], *, option_file: bool = False
) -> argparse.ArgumentParser:
    """The docstring of `run` is the command's help."""
    parser = subcommands.add_parser(name, help=(run.__doc__ or "").partition("\n")[0], description=run.__doc__)
    parser.set_defaults(run=run)
    if option_file:
        parser.add_argument("-opt", type=user_path, required=True, metavar="FILE", help="the option file")
        parser.add_argument(
            "--force_yml",
            nargs="+",
            action="extend",
            default=[],
            metavar="KEY=VALUE",
            help="override options, with colons between levels: train:total_iter=100",
        )
    return parser


def accept_launcher_flags(parser: argparse.ArgumentParser) -> None:
    """BasicSR's users type these. The launcher's environment already says the same."""
    parser.add_argument("--launcher", choices=["none", "pytorch"], help=argparse.SUPPRESS)
    parser.add_argument("--local_rank", "--local-rank", help=argparse.SUPPRESS)
