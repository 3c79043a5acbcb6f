"""Run a subcommand, and convert errors to a one-line message and an exit status."""

import logging
import re
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from functools import cache
from importlib import import_module

from ._parser import make_parser

_USER_ERRORS = (ValueError, KeyError, OSError, ModuleNotFoundError, MemoryError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    options = make_parser().parse_args(arguments)
    if options.verbose:
        logging.getLogger("scmingle").addHandler(logging.StreamHandler())
        logging.getLogger("scmingle").setLevel(logging.INFO)
    # SystemExit unwinds the stack, so that a scheduler's SIGTERM also removes the temporary files.
    previous_handler = signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # These are addressed to developers.
            print_warning_once = cache(lambda text: _print_message("warning", text, options))
            warnings.showwarning = lambda message, *_, **__: print_warning_once(str(message))
            # Import only the selected subcommand, to avoid the import time of the others' dependencies.
            import_module(f"._{options.command}", __package__).run_command(options)
    except _USER_ERRORS as error:
        if options.verbose:
            raise
        _print_message("error", error.args[0] if isinstance(error, KeyError) else error, options)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _print_message(level: str, message: object, options: Namespace) -> None:
    """Print a message on one line of stderr, with keyword arguments rewritten as command-line flags."""

    def format_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in options:
            return match[0]
        flag = name.replace("_", "-")
        return {"True": f"--{flag}", "False": f"--no-{flag}"}.get(value, f"--{flag} {value}")

    text = re.sub(r"\b(\w+)=(True|False|'[^']*')", format_flag, " ".join(str(message).split()))
    text = text.replace("columns=(set, genes)", "--columns SET GENES")
    print(f"scmingle: {level}: {text}", file=sys.stderr)
