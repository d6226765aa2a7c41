"""The data directories of past releases, as written by `freeze.py`."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

RELEASES_DIRECTORY = Path(__file__).parent
RELEASES = sorted(path.parent for path in RELEASES_DIRECTORY.glob("*/database.sql"))


def restore_release(release, install, extra_sql=""):
    """Copy `release` into `install` without migrating it, run `extra_sql`, and return the table names."""
    shutil.copytree(release / "home", install.home)
    with closing(sqlite3.connect(install.home / "audinote.sqlite3")) as database:
        database.executescript((release / "database.sql").read_text() + extra_sql)
    return [name for (name,) in install.run_query("SELECT name FROM sqlite_master WHERE type = 'table'")]
