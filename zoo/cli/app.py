"""The command's entry point."""

import sys

import typer

from movezoo.cli.compare import compare
from movezoo.cli.fit import decode, demo, fit
from movezoo.cli.flock import leaders, order
from movezoo.cli.models import models, simulate
from movezoo.cli.tracks import tracks
from movezoo.models.parts.errors import InputError

app = typer.Typer(
    help="Behavioural states from animal tracks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, tracks, models, fit, decode, compare, simulate, order, leaders):
    app.command()(command)


def main() -> None:
    """Run the command. Bad input ends with one message and status 2."""
    try:
        app()
    except InputError as error:
        from movezoo.reading.overview import printable

        print("movezoo:", *map(printable, str(error).split("\n")), file=sys.stderr)
        sys.exit(2)
