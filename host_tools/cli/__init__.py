"""The `micronn` command and its reports. Nothing else imports this folder."""

import sys
from collections.abc import Sequence

from host_tools import interrupts


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        with interrupts.watching():
            from host_tools.cli.commands import run  # here, as an import can swallow a Ctrl-C

            return run(arguments)
    except KeyboardInterrupt:
        print("micronn: interrupted", file=sys.stderr)
        return 130
