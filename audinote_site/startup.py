"""Process start-up: setting up Django, checking the data directory and applying migrations."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, connection, connections

from audinote_site import environment

MIGRATION_COMMANDS = {"makemigrations", "migrate", "showmigrations", "sqlmigrate"}


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Pause the collector, then freeze what was allocated. Scanning imported objects only slows start-up and exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@suspend_garbage_collection()
def set_up_django() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "audinote_site.settings")
    # Every file that this process writes holds meeting content or a secret.
    os.umask(0o077)
    try:
        django.setup()
    except ImproperlyConfigured as error:
        sys.exit(f"audinote: {error}")
    # SQLite checkpoints its write-ahead log when the last connection closes.
    atexit.register(connections.close_all)
    if settings.REDIS_URL:
        # Jobs are dispatched through this Celery app.
        import audinote_site.celery  # noqa: F401


def require_install() -> None:
    """Exit unless AUDINOTE_HOME holds an install. Call it before `set_up_django`, which creates the data directory."""
    try:
        home = environment.get_path("AUDINOTE_HOME", environment.DEFAULT_HOME)
        if environment.get_string("DATABASE_URL"):
            exists = home.is_dir() or bool(environment.get_string("AUDINOTE_MEDIA"))
        else:
            exists = (home / environment.SQLITE_FILE).exists()
    except ImproperlyConfigured as error:
        sys.exit(f"audinote: {error}")
    if not exists:
        sys.exit(
            f"audinote: There is no Audinote data in {home}. "
            "Check AUDINOTE_HOME, or start a new install with `audinote member add EMAIL`."
        )


def find_database_error() -> str | None:
    try:
        # Bypass the connection pool, which would time out without reporting the cause.
        with connection.wrap_database_errors:
            connection.Database.connect(**connection.get_connection_params()).close()  # type: ignore[attr-defined]
        connection.ensure_connection()
    except DatabaseError as error:
        cause = str(error).partition("\n")[0]
        return f"Can't open the database: {cause}. Check that it is intact and running, or correct DATABASE_URL."
    return None


def apply_migrations() -> None:
    from django.core.management import call_command
    from django.db.migrations.executor import MigrationExecutor
    from filelock import FileLock

    with FileLock(settings.AUDINOTE_HOME / "migrate.lock"):
        if message := find_database_error():
            sys.exit(f"audinote: {message}")
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)


def run_management_command(arguments: Sequence[str]) -> None:
    from django.core.management import execute_from_command_line

    set_up_django()
    if MIGRATION_COMMANDS.isdisjoint(arguments[:1]):
        apply_migrations()
    execute_from_command_line(["audinote manage", *arguments])
