"""Background maintenance of this host's index files: purging deleted text, and indexing new text before a search."""

import ctypes
import logging
import platform
import shutil
import sys
import threading
import time
from datetime import timedelta

from django.conf import settings
from django.contrib.auth import get_user_model
from django.db import close_old_connections

from meetings.jobs.queue import JobDefinition, JobQueue, enqueue_job_once
from meetings.search.selectors import filter_indexable_meetings, get_index_directory

logger = logging.getLogger(__name__)

REFRESH_INTERVAL = timedelta(seconds=30)
# Deletions within this delay share one purge.
PURGE_DELAY = timedelta(seconds=3)


def release_memory() -> None:
    """Return freed heap memory to the system. glibc otherwise retains about 100 MB after a rebuild or an unload."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _list_indexed_member_ids() -> set[int]:
    return {int(path.stem) for path in get_index_directory().glob("*") if path.stem.isdecimal()}


def delete_orphaned_indexes(**kwargs: object) -> None:
    """Delete the index files of members who no longer exist."""
    for member_id in _list_indexed_member_ids() - set(get_user_model().objects.values_list("pk", flat=True)):
        shutil.rmtree(get_index_directory() / str(member_id), ignore_errors=True)
        (get_index_directory() / f"{member_id}.lock").unlink(missing_ok=True)


def refresh_indexes(*, build: bool) -> None:
    """Purge deleted and outdated text from every member's files. With `build`, also index new content versions."""
    delete_orphaned_indexes()
    member_ids = _list_indexed_member_ids()
    if build:
        member_ids.update(filter_indexable_meetings().values_list("owner_id", flat=True).distinct())
    for member_id in sorted(member_ids):
        # Imported here, so that numpy is loaded only when there is something to index.
        from meetings.search.indexing.segments import update_segments

        update_segments(member_id, purge=True, build=build)
    release_memory()


def enqueue_index_purge(**kwargs: object) -> None:
    enqueue_job_once(INDEX_PURGE_JOB, delay=PURGE_DELAY)


def start_index_maintenance_thread() -> None:
    """Start a serving process's timer. It evicts idle indexes, and refreshes the files on a host with no worker."""

    def run_maintenance_loop() -> None:
        while True:
            time.sleep(REFRESH_INTERVAL.total_seconds())
            try:
                # Not imported, because a process that hasn't searched has no cache and needn't load numpy.
                if index_module := sys.modules.get("meetings.search.indexing.index"):
                    index_module.evict_indexes()
                if settings.REDIS_URL:
                    refresh_indexes(build=True)
                release_memory()
            except Exception:
                logger.exception("Search index maintenance failed, and will be retried")
            finally:
                close_old_connections()

    threading.Thread(target=run_maintenance_loop, name="index", daemon=True).start()


INDEX_PURGE_JOB = JobDefinition("index_purge", lambda _: refresh_indexes(build=False), JobQueue.QUICK, max_attempts=5)
