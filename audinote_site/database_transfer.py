from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import Model

from accounts.models import Member
from audinote_common.db.bulk import insert_rows
from audinote_common.exceptions import ServiceError
from audinote_site.environment import SQLITE_FILE

SOURCE_ALIAS = "sqlite"


def _copy_table(model: type[Model]) -> int:
    fields = model._meta.local_concrete_fields
    rows = model._base_manager.using(SOURCE_ALIAS).values_list(*(field.attname for field in fields))
    target = connections[DEFAULT_DB_ALIAS]
    database_rows = (
        [field.get_db_prep_save(value, target) for field, value in zip(fields, row, strict=True)]
        for row in rows.iterator()
    )
    insert_rows(model, [str(field.column) for field in fields], database_rows)
    return rows.count()


def copy_to_postgresql() -> int:
    """Copy every row of the SQLite database to the empty PostgreSQL one, atomically. Return the row count."""
    path = settings.AUDINOTE_HOME / SQLITE_FILE
    if connection.vendor != "postgresql":
        raise ServiceError("invalid_arguments", "Set DATABASE_URL to the new, empty PostgreSQL database.")
    if not path.exists():
        raise ServiceError("not_found", f"There is no {path}. Set AUDINOTE_HOME to the install's data directory.")
    if Member.objects.exists():
        raise ServiceError("conflict", "The PostgreSQL database has members already. Use an empty one.")
    source = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": path}}
    connections.settings[SOURCE_ALIAS] = connections.configure_settings(source)["default"]
    call_command("migrate", database=SOURCE_ALIAS, verbosity=0, skip_checks=True)
    models = [
        model for model in apps.get_models(include_auto_created=True) if model._meta.managed and not model._meta.proxy
    ]
    with transaction.atomic(), transaction.atomic(SOURCE_ALIAS), connection.cursor() as cursor:
        # `migrate` has filled the content type and permission tables, with ids that differ from the source's.
        for sql in connection.ops.sql_flush(no_style(), [model._meta.db_table for model in models]):
            cursor.execute(sql)
        row_count = sum(map(_copy_table, models))
        for sql in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(sql)
    return row_count
