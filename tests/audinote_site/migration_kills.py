"""Run as a script: migrate an install through a chain of SIGKILLs, and print their number.

Django is set up once and each attempt is a fork, so a kill costs no start-up.
"""

import gc
import itertools
import os
import select
import signal
import sys
import traceback
from importlib import import_module

from django.core.management import call_command
from django.core.management.commands import migrate
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from audinote_site import startup

RECORD_SQL = 'INSERT INTO "django_migrations"'


def run_in_fork(action, should_kill=lambda sql: False):
    """Run `action` in a fork until `should_kill` accepts a statement. Return whether the fork was killed."""
    if pid := os.fork():
        exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert exit_code in (0, -signal.SIGKILL), exit_code
        return exit_code != 0

    def intercept(execute, sql, params, many, context):
        if should_kill(sql):
            os.kill(os.getpid(), signal.SIGKILL)
        return execute(sql, params, many, context)

    try:
        with connection.execute_wrapper(intercept):
            action()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def kill_before_record(record_number):
    """Return a `should_kill` predicate that accepts the `record_number`th insert into `django_migrations`."""
    record_counter = itertools.count(1)
    return lambda sql: sql.startswith(RECORD_SQL) and next(record_counter) == record_number


def kill_current_release():
    """Kill every migration just before it is recorded, and then `post_migrate`."""
    kill_count = run_in_fork(startup.apply_migrations, lambda sql: sql.startswith("CREATE TABLE"))
    kill_count += run_in_fork(startup.apply_migrations, kill_before_record(1))
    is_second_record = kill_before_record(2)
    reader, writer = os.pipe()

    def should_kill(sql):
        if sql.startswith('INSERT INTO "auth_permission"'):
            # Tell the parent process that `post_migrate` was reached.
            os.write(writer, b"x")
            return True
        return is_second_record(sql)

    while run_in_fork(startup.apply_migrations, should_kill):
        kill_count += 1
        if select.select([reader], [], [], 0)[0]:
            return kill_count
    raise AssertionError("post_migrate was never reached")


def kill_previous_release():
    """Kill Django's own command, as version 0.2.0 ran it, before each record. The current command then resumes."""
    kill_count = 0
    while run_in_fork(lambda: call_command(migrate.Command(), verbosity=0, skip_checks=True), kill_before_record(1)):
        kill_count += 1
        if not run_in_fork(startup.apply_migrations, kill_before_record(2)):
            break
    return kill_count


if __name__ == "__main__":
    startup.set_up_django()
    # Imported here once, and not in every fork.
    MigrationLoader(None)
    import_module("accounts.management.commands.migrate")
    gc.disable()
    print({"current": kill_current_release, "previous": kill_previous_release}[sys.argv[1]]())
    run_in_fork(startup.apply_migrations)
