"""The `doctor`, `backup`, `move-to-postgresql` and `manage` commands."""

from pathlib import Path
from typing import Annotated

import typer
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from audinote_common.exceptions import ServiceError
from audinote_site import environment, startup
from audinote_site.cli.helpers import exit_if_files_missing, format_count, load_install, stdout

app = typer.Typer()


@app.command("doctor")
def check_install(url: Annotated[str | None, typer.Argument(show_default="AUDINOTE_URL")] = None) -> None:
    """Check the install and, from outside, discovery, the 401 challenge and the proxy's routing."""
    startup.set_up_django()
    from audinote_site.doctor import CheckError, list_checks

    try:
        origin = environment.parse_origin("URL", url.rstrip("/").removesuffix("/mcp")) if url else settings.AUDINOTE_URL
    except ImproperlyConfigured as error:
        raise ServiceError("invalid_arguments", str(error)) from None
    exit_code = 0
    for check in list_checks(origin):
        try:
            check.run()
            stdout.print(f"ok    {check.name}")
        except CheckError as error:
            stdout.print(f"FAIL  {check.name}: {error}")
            exit_code = 1
            if check.is_prerequisite:
                break
    raise typer.Exit(exit_code)


@app.command("backup")
def back_up_install(directory: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Copy an embedded install to a new directory, which can serve as AUDINOTE_HOME. The server may be running."""
    load_install()
    from audinote_site.backups import create_backup

    try:
        missing_files = create_backup(directory.resolve())
    except OSError as error:
        raise ServiceError("operation_unavailable", f"The backup failed: {error}") from None
    stdout.print(f"Backed up to {directory}{', except for the missing files' if missing_files else ''}.")
    exit_if_files_missing(missing_files, "backup")


@app.command("move-to-postgresql")
def move_to_postgresql() -> None:
    """Copy the whole SQLite database into the empty one at DATABASE_URL. Stop the server first."""
    load_install()
    from audinote_site.database_transfer import copy_to_postgresql

    row_count = copy_to_postgresql()
    stdout.print(f"Copied {format_count(row_count, 'row')}. After verifying them, delete {environment.SQLITE_FILE}.")


@app.command(
    "manage", context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False
)
def run_django_command(context: typer.Context) -> None:
    """Run any Django management command."""
    startup.run_management_command(context.args)
