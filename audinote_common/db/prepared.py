"""Querysets compiled once and run many times.

Building and compiling a queryset takes several times as long as executing it. Only the SQL is cached: every
`fetch_*` call queries the database, and takes the values of the query's `Param`s as keyword arguments.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, cast

from django.core.exceptions import EmptyResultSet
from django.db import connections, models
from django.db.models import Expression, Func, Q, QuerySet, Subquery, Value
from django.db.models.lookups import IsNull


class Param(Expression):
    """A named placeholder in a filter, whose value is bound when the query runs."""

    def __init__(self, field: type[models.Field[Any, Any]], name: str) -> None:
        super().__init__(output_field=field())
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


# These return Any, so that a placeholder type-checks wherever a value does.
text_param: Callable[[str], Any] = partial(Param, models.TextField)
int_param: Callable[[str], Any] = partial(Param, models.BigIntegerField)
date_param: Callable[[str], Any] = partial(Param, models.DateField)
time_param: Callable[[str], Any] = partial(Param, models.DateTimeField)


def build_id_params(count: int, param: Any = text_param) -> list[Any]:
    """Return `count` placeholders for an `__in` filter. Bind them with `bind_id_params`."""
    return [param(str(index)) for index in range(count)]


def bind_id_params(ids: Iterable[object]) -> dict[str, object]:
    return {str(index): pk for index, pk in enumerate(ids)}


def build_exists_filter(rows: QuerySet[Any, Any]) -> Q:
    """Return `(SELECT 1 FROM rows LIMIT 1) IS NOT NULL`, which is equivalent to `Exists(rows)`.

    PostgreSQL runs this form once per outer row. It may plan EXISTS as a full scan, even for one page of results.
    """
    return Q(IsNull(Subquery(rows.values_list(Value(1))[:1]), False))


class Prepared:
    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        self._model, self._alias = queryset.model, queryset.db
        if not queryset.query.selected:
            queryset = queryset.values(*(field.attname for field in self._model._meta.concrete_fields))
        self._names = list(queryset.query.selected or ())
        self._compiler = queryset.query.get_compiler(self._alias)
        try:
            self._sql, self._params = self._compiler.as_sql()
        except EmptyResultSet:
            self._sql, self._params = "", ()
        self._converters = self._compiler.get_converters([column[0] for column in self._compiler.select])

    @classmethod
    def for_count(cls, queryset: QuerySet[Any, Any]) -> Prepared:
        """Prepare a query for `fetch_count`."""
        return cls(queryset.order_by().values(count=Func(template="COUNT(*)", output_field=models.IntegerField())))

    def fetch_rows(self, **values: object) -> list[Any]:
        if not self._sql:
            return []
        connection = connections[self._alias]
        params = [
            param.output_field.get_db_prep_value(values[param.name], connection) if isinstance(param, Param) else param
            for param in cast(tuple[Any, ...], self._params)
        ]
        with connection.cursor() as cursor:
            cursor.execute(self._sql, params)
            rows: list[Any] = cursor.fetchall()
        return list(self._compiler.apply_converters(rows, self._converters)) if self._converters else rows

    def fetch_dicts(self, **values: object) -> list[dict[str, Any]]:
        return [dict(zip(self._names, row, strict=True)) for row in self.fetch_rows(**values)]

    def fetch_first(self, **values: object) -> dict[str, Any] | None:
        return next(iter(self.fetch_dicts(**values)), None)

    def fetch_column(self, **values: object) -> list[Any]:
        return [row[0] for row in self.fetch_rows(**values)]

    def fetch_count(self, **values: object) -> int:
        return sum(self.fetch_column(**values))

    def fetch_instances(self, **values: object) -> list[Any]:
        return [self._model.from_db(self._alias, self._names, row) for row in self.fetch_rows(**values)]


def prepared[**P, T](build: Callable[P, T]) -> Callable[P, T]:
    """Cache the result of `build`, which must depend only on its arguments and must not query the database."""
    return cast(Callable[P, T], lru_cache(maxsize=512)(build))
