"""The command line. `skytile NAME` and `jobs/NAME.py` both end up in `NAME.command`."""

import sys
from collections.abc import Sequence
from importlib import import_module

import click

from skytile import __version__
from skytile.commands.output import echo, escape_what_cannot_be_encoded
from skytile.core.errors import SkytileError, UsageError

JOBS = (
    "tile",
    "verify",
    "prune",
    "log",
    "diff",
    "tag",
    "report",
    "audit",
    "export",
    "untile",
    "train",
    "predict",
    "evaluate",
    "demo",
)


class _Jobs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(JOBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in JOBS else None


@click.group(cls=_Jobs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def _skytile() -> None:
    """Cut drone flights into training tiles, and train on them."""


def main(arguments: Sequence[str] | None = None, recipe_file: str | None = None) -> None:
    """`recipe_file` is what `tile` reads when nothing names a SOURCE."""
    escape_what_cannot_be_encoded()
    try:
        _skytile.main(arguments, "skytile", obj=recipe_file)
    except SkytileError as error:
        echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
