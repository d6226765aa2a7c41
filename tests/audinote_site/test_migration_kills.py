"""An interrupted migration resumes."""

import subprocess
import sys

import pytest

from benchmarks.installation import Installation
from tests.audinote_site import migration_kills
from tests.team.conftest import postgres  # noqa: F401

STATE_QUERIES = (
    "SELECT app, name FROM django_migrations",
    "SELECT codename FROM auth_permission",
)
SQLITE_SCHEMA = "SELECT type, name FROM sqlite_master"
POSTGRES_SCHEMA = """
    SELECT table_name::text, column_name::text FROM information_schema.columns WHERE table_schema = 'public'
    UNION ALL SELECT tablename::text, indexname::text FROM pg_indexes WHERE schemaname = 'public'
"""


@pytest.mark.parametrize("release", ["current", "previous"])
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_kill_in_every_migration_leads_to_the_same_database(request, install, tmp_path, database, release):
    reference = Installation(tmp_path / "reference")
    if database == "postgresql":
        for target in (install, reference):
            target.environment["DATABASE_URL"] = request.getfixturevalue("postgres").create_database()
    command = [sys.executable, migration_kills.__file__, release]
    kill_count = int(subprocess.run(command, env=install.environment, stdout=subprocess.PIPE, check=True).stdout)
    reference.run_command("member", "add", "mina@example.com")
    for query in (*STATE_QUERIES, SQLITE_SCHEMA if database == "sqlite" else POSTGRES_SCHEMA):
        assert sorted(install.run_query(query)) == sorted(reference.run_query(query))
    assert kill_count >= len(reference.run_query(STATE_QUERIES[0]))
