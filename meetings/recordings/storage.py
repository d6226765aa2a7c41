"""Spool files for incoming uploads. They are on the media file system, so that storing one is a rename."""

import hashlib
import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from django.conf import settings

from accounts.ids import new_id


def get_spool_directory() -> Path:
    directory = Path(settings.AUDINOTE_MEDIA, "incoming")
    directory.mkdir(parents=True, exist_ok=True)
    return directory


class SpoolFile(AbstractContextManager["SpoolFile", None]):
    def __init__(self) -> None:
        self.path = get_spool_directory() / new_id()
        self.file = self.path.open("x+b")
        self.size = 0
        self._hash = hashlib.sha256()

    def __exit__(self, *_: object) -> None:
        self.discard()

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    def write(self, chunk: bytes) -> None:
        self.file.write(chunk)
        self._hash.update(chunk)
        self.size += len(chunk)

    def sync(self) -> None:
        """Flush the file to disk before a row refers to it. This is slow, so call it outside the transaction."""
        self.file.flush()
        os.fsync(self.file.fileno())

    def move_to(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path.replace(path)

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        # On a full disk, `close` fails too, because it flushes the buffer.
        with suppress(OSError):
            self.file.close()
