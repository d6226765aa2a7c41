import time
from contextlib import suppress
from datetime import timedelta

from audinote_common.periodic import periodic_task
from meetings.recordings.storage import get_spool_directory

# Longer than the delay between receiving a file and storing it in any import.
ABANDONED_AFTER = timedelta(hours=6)


@periodic_task(timedelta(hours=1), name="meetings.recordings.tasks.tidy")
def delete_abandoned_spool_files() -> None:
    """Delete spool files older than `ABANDONED_AFTER`, which a killed process left behind."""
    for path in get_spool_directory().iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - ABANDONED_AFTER.total_seconds():
                path.unlink()
