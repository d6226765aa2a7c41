"""Worker processes, and their supervisor."""

import faulthandler
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from django.conf import settings

from audinote_site.startup import set_up_django

logger = logging.getLogger(__name__)

EMBEDDED_ROLE = "embedded"


@contextmanager
def supervise_worker(role: str) -> Iterator[None]:
    """Run a worker process and restart it if it exits. `role` is EMBEDDED_ROLE, or a queue for a Celery worker.

    The worker exits when its stdin closes, so it can't outlive this process.
    """
    read_end, write_end = os.pipe()
    stopping = threading.Event()

    def restart_until_stopped() -> None:
        while not stopping.is_set():
            # A new session, so that Ctrl-C signals only the parent.
            command = [sys.executable, "-P", "-m", __name__, role]
            status = subprocess.call(command, stdin=read_end, start_new_session=True)
            if not stopping.is_set():
                logger.warning("The %s worker ended with status %d; starting another", role, status)
                time.sleep(1)

    supervisor = threading.Thread(target=restart_until_stopped, name="supervisor", daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        os.close(write_end)
        supervisor.join(10)


def supervise_embedded_worker() -> AbstractContextManager[None]:
    """Run the embedded worker, unless REDIS_URL is set. A second one waits for the first one's file lock."""
    return nullcontext() if settings.REDIS_URL else supervise_worker(EMBEDDED_ROLE)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    # An interrupted job is safe to run again.
    os._exit(0)


def main(role: str) -> None:
    # Log the Python stack, which holds no values, if a decoder or a model crashes in native code.
    faulthandler.enable()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Web requests have priority over jobs.
    if hasattr(os, "nice"):
        os.nice(10)
    set_up_django()
    from audinote_site.celery import app
    from meetings.jobs.queue import JobQueue
    from meetings.jobs.worker import run_embedded_worker

    if role == EMBEDDED_ROLE:
        run_embedded_worker(app)
    else:
        name = f"{role}-{os.getpid()}@{socket.gethostname()}"
        thread_count = 2 if role == JobQueue.QUICK else 1
        standalone_options = ("--without-gossip", "--without-mingle", "--without-heartbeat")
        app.worker_main(
            ["--quiet", "worker", "-Q", role, "-n", name, "-P", "threads", "-c", str(thread_count), *standalone_options]
        )


if __name__ == "__main__":
    main(sys.argv[1])
