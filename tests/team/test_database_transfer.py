"""Backup, restore and transfer to PostgreSQL, following the steps in the manual."""

import shutil
import subprocess

from benchmarks.installation import Installation
from benchmarks.services import get_postgres_program

EMAIL = "mina@example.com"


def export_library(install, name):
    """Export to the directory `name`, and return the content of each file by relative path."""
    install.run_command("export", name, "--member", EMAIL)
    directory = install.home.parent / name
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_library_is_unchanged_by_backup_transfer_to_postgresql_and_pg_dump(install, postgres, tmp_path, connect_to):
    install.run_command("member", "add", EMAIL)
    install.run_command("import", "--sample", "--folder", "งาน/Pricing")
    key = install.run_command("key", "create", EMAIL, "--folder", "Pricing", "--access", "write")
    install.start_server()
    install.run_command("jobs", "--wait")
    before = export_library(install, "before")
    install.run_command("backup", "restored")
    install.stop_processes()
    shutil.rmtree(install.home)

    with Installation(tmp_path / "restored", AUDINOTE_SEARCH_MODEL="off") as restored:
        assert export_library(restored, "from-backup") == before
        transfer_url, restore_url = postgres.create_database(), postgres.create_database()
        assert "Copied" in restored.run_command("move-to-postgresql", DATABASE_URL=transfer_url)
        assert "has members already" in restored.try_command("move-to-postgresql", DATABASE_URL=transfer_url).stderr
        (restored.home / "audinote.sqlite3").unlink()

        dump = tmp_path / "audinote.dump"
        subprocess.run([get_postgres_program("pg_dump"), "--format=custom", f"--file={dump}", transfer_url], check=True)
        subprocess.run([get_postgres_program("pg_restore"), "--no-owner", f"--dbname={restore_url}", dump], check=True)
        restored.environment["DATABASE_URL"] = restore_url
        assert export_library(restored, "from-dump") == before
        restored.run_command("member", "add", "kai@example.com")
        assistant = connect_to(restored.start_server(), key)
        assert assistant.call("list_meetings", query="Fernway")["total"] == 1
