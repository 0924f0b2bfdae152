import argparse

from wresvlm.cli.arguments import Subcommands, add_command


def check(arguments: argparse.Namespace) -> None:
    """Count an option file's images, and list unmatched or unreadable files and test scenes in the training data."""
    from wresvlm.engine.data_check import check_data

    check_data(arguments.opt, arguments.force_yml)


def add_commands(subcommands: Subcommands) -> None:
    add_command(subcommands, "check", check, option_file=True)
