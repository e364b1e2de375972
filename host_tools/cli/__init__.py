"""The `micronn` command and its reports. Nothing else imports this folder."""

from host_tools.cli.commands import main

__all__ = ["main"]
