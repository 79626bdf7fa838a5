"""The ``sparsepe`` command: parse, call, show."""

import re
import sys
from collections.abc import Sequence

from sparsepe._core.errors import ConvergenceError
from sparsepe.cli.commands import app

KEYWORDS = (
    "cost|terminal|start|normalize|transpose|dead_ends|format|sheet|decimal|encoding"
    "|never_terminates"
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. A failure is one message, and exit status 1."""
    try:
        app(arguments, prog_name="sparsepe")
    except (ValueError, OSError, ConvergenceError, MemoryError) as error:
        sys.exit(f"error: {_with_flags(str(error)) or 'out of memory.'}")


def _with_flags(message: str) -> str:
    """The library's messages suggest keywords, where the command has flags."""
    message = re.sub(r'columns=(?:\{"(\w+)": "?([\w.]+)"?\})?', r"--column \1=\2", message)
    message = message.replace("--column =", "--column").partition("\nThe error's .result")[0]

    def flag(match: re.Match[str]) -> str:
        return f"--{match[1].replace('_', '-')}{'' if match[2] is None else ' '}"

    return re.sub(rf'\b({KEYWORDS})=(?:True|(np\.|(?=")))?', flag, message)
