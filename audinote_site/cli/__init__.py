"""The `audinote` command. A subcommand imports the apps inside its function, after Django is set up."""

import os
import sys
from typing import Annotated

import typer

from audinote_common.exceptions import ServiceError
from audinote_site import __version__
from audinote_site.cli import accounts, library, maintenance, server

app = typer.Typer(
    help="A self-hosted meeting library that AI assistants can use safely.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(server.app)
app.add_typer(library.app)
app.add_typer(maintenance.app)
app.add_typer(accounts.member_app, name="member")
app.add_typer(accounts.key_app, name="key")
app.add_typer(accounts.plan_app, name="plan")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "audinote_site.settings"
    try:
        app()
    except ServiceError as error:
        sys.exit(f"audinote: {error.message}")
