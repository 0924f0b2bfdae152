import argparse

from wresvlm.cli.arguments import Subcommands, accept_launcher_flags, add_command


def test(arguments: argparse.Namespace) -> None:
    """Restore and score the data sets of an option file. Work that is already done is not repeated."""
    from wresvlm.evaluation.options import read_test_options
    from wresvlm.evaluation.testing import run_test

    run_test(read_test_options(arguments.opt, arguments.force_yml))


def add_commands(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "test", test, option_file=True)
    accept_launcher_flags(parser)
