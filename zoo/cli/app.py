"""The command's entry point."""

import sys

import typer

from movezoo.cli.tracks import tracks
from movezoo.models.parts.errors import InputError

app = typer.Typer(
    help="Behavioural states from animal tracks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(tracks)


@app.callback()
def _options() -> None:
    """Behavioural states from animal tracks."""


def main() -> None:
    """Run the command. Bad input ends with one message and status 2."""
    try:
        app()
    except InputError as error:
        print(f"movezoo: {error}", file=sys.stderr)
        sys.exit(2)
