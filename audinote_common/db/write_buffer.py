"""Buffers for the writes that reads cause, such as activity records, so that a read never waits for a commit."""

import atexit
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from django.db import DatabaseError, close_old_connections, transaction

logger = logging.getLogger(__name__)

FLUSH_INTERVAL_SECONDS = 1.0
# Bounds memory use during a database outage. The oldest items are dropped first.
MAX_BUFFERED_ITEMS = 100_000


class WriteBuffer[T]:
    """Items that are passed to `write` in one transaction at each flush, and retained if it fails."""

    def __init__(self, write: Callable[[list[T]], None]) -> None:
        self._write = write
        self._items: deque[T] = deque(maxlen=MAX_BUFFERED_ITEMS)
        _buffers.append(self)

    def add(self, item: T) -> None:
        self._items.append(item)

    def flush(self) -> None:
        if not (items := [self._items.popleft() for _ in range(len(self._items))]):
            return
        try:
            with transaction.atomic():
                self._write(items)
        except DatabaseError:
            logger.warning("Could not write %d buffered rows; retrying at the next flush", len(items), exc_info=True)
            self._items.extendleft(reversed(items))


_buffers: list[WriteBuffer[Any]] = []
_flush_lock = threading.Lock()


def flush_write_buffers() -> None:
    with _flush_lock:
        for buffer in _buffers:
            buffer.flush()


def start_flush_thread() -> None:
    """Flush every buffer periodically and at exit. Call this once in each web process."""

    def flush_periodically() -> None:
        while True:
            time.sleep(FLUSH_INTERVAL_SECONDS)
            flush_write_buffers()
            close_old_connections()

    threading.Thread(target=flush_periodically, name="write-buffers", daemon=True).start()
    atexit.register(flush_write_buffers)
