"""Remove the copies of deleted rows from a live SQLite database, without a long write lock.

`secure_delete=ON` zeroes deleted cells and freed pages. Two kinds of copy remain:

- old page images in the write-ahead log (WAL);
- cells that a b-tree rebalance left in a live page's unallocated region, between the cell pointer array and the
  cell content area (https://sqlite.org/fileformat2.html#b_tree_pages).

The only SQL that clears the second kind is VACUUM, which holds the write lock while it rewrites the whole file. This
module zeroes those regions in the file instead. SQLite never interprets them, so a concurrent read or an interrupted
write is harmless, provided that no checkpoint replaces a page between our read of it and our write.

Run it as a script, in its own process: closing any descriptor of the database file releases all of the process's
POSIX locks on it. It imports only the standard library.
"""

import os
import sqlite3
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from io import FileIO
from pathlib import Path

# The longest that one checkpoint holds the write lock while it waits for readers.
READER_TIMEOUT_SECONDS = 0.1
WRITE_LOCK_TIMEOUT_SECONDS = 30
TRUNCATE_ATTEMPTS = 10

# By a b-tree page's first byte: interior index, interior table, leaf index, leaf table.
BTREE_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
# Overflow and freelist trunk pages start with a 4-byte page number. Below this count, its first byte is 0 or 1.
MAX_PAGE_COUNT = 2 << 24
WAL_HEADER_BYTES, WAL_FRAME_HEADER_BYTES = 32, 24


def zero_unallocated_regions(file: FileIO, page_size: int, page_numbers: Iterable[int]) -> None:
    """The caller must prevent checkpoints from writing to `file`."""
    for page_number in page_numbers:
        page_offset = file.seek((page_number - 1) * page_size)
        page = file.read(page_size)
        # Page 1 starts with the file header, so it is skipped. It holds only the schema.
        if len(page) == page_size and (header_bytes := BTREE_HEADER_BYTES.get(page[0])):
            cell_count, content_offset = struct.unpack_from(">HH", page, 3)
            start = header_bytes + 2 * cell_count
            region = page[start : content_offset or 65536]
            if region != (zeros := bytes(len(region))):
                file.seek(page_offset + start)
                file.write(zeros)


def read_wal_page_numbers(path: Path, page_size: int) -> set[int]:
    """Return the page number of every frame in the WAL of the database at `path`, obsolete frames included."""
    page_numbers = set()
    with FileIO(f"{path}-wal") as wal:
        for offset in range(WAL_HEADER_BYTES, wal.seek(0, os.SEEK_END), WAL_FRAME_HEADER_BYTES + page_size):
            wal.seek(offset)
            page_numbers.add(int.from_bytes(wal.read(4)))
    return page_numbers - {0}


def _connect(path: Path, timeout: float) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=timeout, autocommit=True, uri=True))


def _get_pragma(connection: sqlite3.Connection, name: str) -> int | str:
    value: int | str = connection.execute(f"PRAGMA {name}").fetchone()[0]
    return value


def _checkpoint(connection: sqlite3.Connection, mode: str = "PASSIVE") -> bool:
    """Return whether every frame of the WAL is now in the database file."""
    busy, frame_count, copied_count = connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
    return not busy and frame_count == copied_count


def _drain_wal(connection: sqlite3.Connection) -> None:
    """With the write lock held, checkpoint every frame. No checkpoint can then write until the lock is released."""
    deadline = time.monotonic() + READER_TIMEOUT_SECONDS
    while not _checkpoint(connection):
        if time.monotonic() > deadline:
            raise TimeoutError("A long read transaction prevents a complete checkpoint.")
        time.sleep(0.002)


def _truncate_wal(connection: sqlite3.Connection) -> None:
    for _ in range(TRUNCATE_ATTEMPTS):
        # PASSIVE copies most frames without the write lock, which TRUNCATE holds.
        _checkpoint(connection)
        if _checkpoint(connection, "TRUNCATE"):
            return
        time.sleep(2 * READER_TIMEOUT_SECONDS)
    raise TimeoutError("A long transaction prevents truncating the write-ahead log.")


@contextmanager
def _lock_writes(connection: sqlite3.Connection) -> Iterator[None]:
    """Commit a write at the end, so that other connections discard cached pages that they could write back."""
    connection.execute("BEGIN IMMEDIATE")
    yield
    connection.execute(f"PRAGMA user_version = {_get_pragma(connection, 'user_version')}")
    connection.execute("COMMIT")


def scrub_database(path: Path) -> None:
    """Remove every copy of the rows that were deleted before this call. After an error, call it again."""
    with (
        # First, so that it is closed after the connections.
        FileIO(path, "r+") as file,
        _connect(path, WRITE_LOCK_TIMEOUT_SECONDS) as writer,
        _connect(path, READER_TIMEOUT_SECONDS) as checkpointer,
        _connect(path, WRITE_LOCK_TIMEOUT_SECONDS) as reader,
    ):
        page_size = int(_get_pragma(reader, "page_size"))
        # With auto_vacuum, a pointer map page can start with the same byte as a b-tree page.
        if (
            _get_pragma(reader, "journal_mode") != "wal"
            or _get_pragma(reader, "auto_vacuum")
            or int(_get_pragma(reader, "page_count")) > MAX_PAGE_COUNT // 2
        ):
            writer.execute("VACUUM")
            _truncate_wal(checkpointer)
            return

        # An empty WAL bounds the number of pages that the second pass reads under the write lock.
        _truncate_wal(checkpointer)
        with _lock_writes(writer):
            _drain_wal(checkpointer)
            # No checkpoint passes an open snapshot, so the file is frozen while writers append to the WAL.
            reader.execute("BEGIN")
            page_count = int(_get_pragma(reader, "page_count"))
        zero_unallocated_regions(file, page_size, range(1, page_count + 1))
        os.fsync(file.fileno())

        # A page that was written meanwhile can hold an old region, even another page's: a rebalance renumbers pages.
        with _lock_writes(writer):
            page_numbers = read_wal_page_numbers(path, page_size)
            reader.execute("ROLLBACK")
            _drain_wal(checkpointer)
            zero_unallocated_regions(file, page_size, sorted(page_numbers))
        os.fsync(file.fileno())
        _truncate_wal(checkpointer)


if __name__ == "__main__":
    try:
        scrub_database(Path(sys.argv[1]).absolute())
    except (OSError, sqlite3.Error) as error:
        sys.exit(str(error))
