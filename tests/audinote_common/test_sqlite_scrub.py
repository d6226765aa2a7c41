"""The scrub on seeded, churned databases. Each row repeats a unique marker, which is searched for in the raw files."""

import random
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from audinote_common.db import sqlite_scrub

MARKER = re.compile(rb"<(\d{7})>")


class ChurnedDatabase:
    def __init__(self, path, seed, pragma="page_size=4096"):
        self.path, self.random, self.rows, self.next_marker = path, random.Random(seed), {}, 0
        self.connection = sqlite3.connect(path, timeout=30, autocommit=True, check_same_thread=False)
        self.connection.executescript(
            f"PRAGMA {pragma}; PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON; PRAGMA synchronous=OFF;"
            "PRAGMA wal_autocheckpoint=20; CREATE TABLE row (id INTEGER PRIMARY KEY, name, text);"
            "CREATE INDEX row_name ON row (name)"
        )

    def write_rows(self, count, *, replace=True):
        self.connection.execute("BEGIN IMMEDIATE")
        for _ in range(count):
            row_id = self.random.randrange(4000)
            if replace or row_id not in self.rows:
                self.next_marker += 1
                marker = f"<{self.next_marker:07}>"
                name = f"{self.random.random()}{marker}"
                self.rows[row_id] = (name, marker * self.random.choice([1, 3, 8, 20, 40, 40, 700]))
                self.connection.execute("REPLACE INTO row VALUES (?, ?, ?)", (row_id, *self.rows[row_id]))
        self.connection.execute("COMMIT")

    def delete_rows(self, count):
        for row_id in self.random.sample(sorted(self.rows), count):
            self.connection.execute("DELETE FROM row WHERE id = ?", (row_id,))
            del self.rows[row_id]

    def churn_rows(self):
        """Return the markers of all rows deleted or replaced so far."""
        self.write_rows(2500)
        self.delete_rows(len(self.rows) // 2)
        return set(range(self.next_marker + 1)) - {int(text[1:8]) for _, text in self.rows.values()}

    def read_markers_on_disk(self):
        # By a child process, since closing the file here would release this process's locks.
        content = subprocess.check_output(["cat", self.path, f"{self.path}-wal"])
        return set(map(int, MARKER.findall(content)))

    def run_scrub(self):
        command = [sys.executable, "-I", "-S", sqlite_scrub.__file__, self.path]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def assert_intact(self):
        with closing(sqlite3.connect(self.path)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert {row[0]: row[1:] for row in connection.execute("SELECT * FROM row")} == self.rows


@pytest.fixture
def create_database(tmp_path):
    databases = []

    def create(*arguments):
        databases.append(ChurnedDatabase(tmp_path / "churned #1?.sqlite3", *arguments))
        return databases[-1]

    yield create
    for database in databases:
        database.connection.close()


@pytest.mark.parametrize(
    ("seed", "pragma"), list(enumerate(["page_size=4096", "page_size=512", "page_size=65536", "auto_vacuum=FULL"]))
)
def test_scrub_removes_the_copies_that_secure_delete_leaves(create_database, seed, pragma):
    database = create_database(seed, pragma)
    database.churn_rows()
    deleted = database.churn_rows()
    database.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert deleted & database.read_markers_on_disk()
    assert database.run_scrub().returncode == 0
    assert not deleted & database.read_markers_on_disk()
    # This connection had cached the pages before the scrub, and must not write those copies back.
    database.write_rows(500, replace=False)
    assert not deleted & database.read_markers_on_disk()
    database.assert_intact()


@pytest.mark.parametrize("seed", range(3))
def test_scrub_is_complete_and_safe_with_a_concurrent_writer(create_database, seed):
    database = create_database(seed)
    for _ in range(3):
        deleted, stop = database.churn_rows(), threading.Event()

        def write_until_stopped(stop=stop):
            while not stop.wait(0.002):
                database.write_rows(5)

        writer = threading.Thread(target=write_until_stopped)
        writer.start()
        try:
            assert any(database.run_scrub().returncode == 0 for _ in range(5))
        finally:
            stop.set()
            writer.join()
        assert not deleted & database.read_markers_on_disk()
    database.assert_intact()


def test_the_write_lock_is_free_during_the_scan_and_then_covers_only_pages_written_meanwhile(
    create_database, monkeypatch
):
    database = create_database(0)
    deleted = database.churn_rows() | database.churn_rows()
    database.connection.execute("PRAGMA busy_timeout=0")
    zero_regions, page_counts = sqlite_scrub.zero_unallocated_regions, []

    def write_then_zero(file, page_size, page_numbers):
        if not page_counts:
            database.write_rows(100, replace=False)
        page_counts.append(len(page_numbers))
        zero_regions(file, page_size, page_numbers)

    monkeypatch.setattr(sqlite_scrub, "zero_unallocated_regions", write_then_zero)
    sqlite_scrub.scrub_database(database.path)
    assert 0 < page_counts[1] < page_counts[0] / 2
    assert not deleted & database.read_markers_on_disk()
    database.assert_intact()


def test_a_long_reader_fails_the_attempt_and_keeps_its_snapshot(create_database):
    database = create_database(0)
    database.churn_rows()
    expected_count = len(database.rows)
    with closing(sqlite3.connect(database.path, autocommit=True)) as reader:
        reader.execute("BEGIN")
        reader.execute("PRAGMA page_count").fetchall()
        deleted = database.churn_rows()
        result = database.run_scrub()
        assert (result.returncode, "long transaction" in result.stderr) == (1, True)
        assert reader.execute("SELECT count(text) FROM row").fetchall() == [(expected_count,)]
    assert database.run_scrub().returncode == 0
    assert not deleted & database.read_markers_on_disk()
    database.assert_intact()
