"""INSERT and UPDATE without the ORM's compiler, `save()` or signals, for bulk writes and hot paths."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import Model

Rows = Iterable[Sequence[object]]


def _format_sql(template: str, model: type[Model], names: Sequence[str]) -> str:
    """Fill the braces in `template` with the quoted table name, then the quoted `names`."""
    return template.format(*map(connection.ops.quote_name, (model._meta.db_table, *names)))


def _execute_many(sql: str, rows: Rows) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(sql, cast(Any, list(rows)))


def _repeat_placeholder(placeholder: str, columns: Sequence[str]) -> str:
    return ", ".join([placeholder] * len(columns))


def _execute_insert(model: type[Model], columns: Sequence[str], rows: Rows) -> None:
    names, values = _repeat_placeholder("{}", columns), _repeat_placeholder("%s", columns)
    _execute_many(_format_sql(f"INSERT INTO {{}} ({names}) VALUES ({values})", model, columns), rows)


def insert_rows(model: type[Model], columns: Sequence[str], rows: Rows) -> None:
    """Insert `rows` of database-ready values, with COPY on PostgreSQL."""
    if connection.vendor != "postgresql":
        _execute_insert(model, columns, rows)
        return
    sql = _format_sql(f"COPY {{}} ({_repeat_placeholder('{}', columns)}) FROM STDIN", model, columns)
    with connection.wrap_database_errors, connection.cursor() as cursor, cursor.copy(sql) as copy:
        for row in rows:
            copy.write_row(row)


def update_rows(model: type[Model], columns: Sequence[str], rows: Rows) -> None:
    """Set `columns` from `rows` of database-ready values. The last value of a row is its primary key."""
    template = f"UPDATE {{}} SET {_repeat_placeholder('{} = %s', columns)} WHERE {{}} = %s"
    _execute_many(_format_sql(template, model, (*columns, str(model._meta.pk.column))), rows)


def _get_database_values(instance: Model, fields: Sequence[Any]) -> list[object]:
    database = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(getattr(instance, field.attname), database) for field in fields]


def insert_instances(*instances: Model) -> None:
    """Insert `instances` of one model. Auto-incremented primary keys are not read back."""
    if instances:
        model = type(instances[0])
        fields = [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]
        rows = (_get_database_values(instance, fields) for instance in instances)
        _execute_insert(model, [str(field.column) for field in fields], rows)


def update_instance(instance: Model, *names: str) -> None:
    """Save the fields `names` of `instance`. The caller must hold the row's lock."""
    fields: list[Any] = [instance._meta.get_field(name) for name in names]
    row = [*_get_database_values(instance, fields), instance.pk]
    update_rows(type(instance), [field.column for field in fields], [row])
