"""Django's `migrate`, with each migration and its row in `django_migrations` in one transaction.

Django inserts that row after the commit if the migration has deferred SQL, such as a new table's indexes. On both
databases, a kill between the two leaves a migration that is applied but unrecorded, and fails on every later run.
"""

from contextlib import ExitStack
from copy import copy
from typing import Any

from django.core.management.commands import migrate
from django.db import DatabaseError, connections, transaction
from django.db.migrations import Migration
from django.db.migrations.executor import MigrationExecutor

# PostgreSQL's duplicate_table and duplicate_column. SQLite has only its messages.
DUPLICATE_SQLSTATES = ("42P07", "42701")
DUPLICATE_MESSAGES = ("already exists", "duplicate column name")


class Command(migrate.Command):
    migration_in_progress: Migration | None

    def handle(self, *args: Any, **options: Any) -> None:
        self.connection, self.migration_in_progress = connections[options["database"]], None
        try:
            with ExitStack() as self.open_transaction:
                super().handle(*args, **options)
        except DatabaseError as error:
            if not self.record_if_applied(error):
                raise
            self.handle(*args, **options)

    def migration_progress_callback(self, action: str, migration: Any = None, fake: bool = False) -> None:
        if action in ("apply_start", "unapply_start"):
            # Committed when the next one starts, so that the last transaction also covers `post_migrate`.
            self.open_transaction.close()
            if migration.atomic:
                # SQLite's schema editor needs foreign key checks off, which a transaction can't change.
                self.open_transaction.enter_context(self.connection.constraint_checks_disabled())
                self.open_transaction.enter_context(transaction.atomic(self.connection.alias))
        self.migration_in_progress = migration if action == "apply_start" else None
        super().migration_progress_callback(action, migration, fake)

    def record_if_applied(self, error: DatabaseError) -> bool:
        """Record the migration that raised `error` if version 0.2.0 or earlier applied it and was then killed."""
        sqlstate = getattr(error.__cause__, "sqlstate", None)
        is_duplicate = sqlstate in DUPLICATE_SQLSTATES or any(text in str(error) for text in DUPLICATE_MESSAGES)
        if not (self.migration_in_progress and is_duplicate):
            return False
        # `detect_soft_applied` looks for every table and column of a migration, but only of an initial one.
        migration = copy(self.migration_in_progress)
        migration.initial = True  # type: ignore[misc]
        executor = MigrationExecutor(self.connection)
        is_applied, _ = executor.detect_soft_applied(None, migration)
        if is_applied:
            executor.recorder.record_applied(migration.app_label, migration.name)
        return is_applied
