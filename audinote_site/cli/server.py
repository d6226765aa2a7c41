"""The commands that run processes: `serve`, `worker` and `jobs`."""

import os
import socket
import time
from contextlib import ExitStack
from typing import Annotated

import typer
from django.conf import settings

from audinote_common.exceptions import ServiceError
from audinote_site.cli.helpers import (
    exit_on_sigterm,
    format_count,
    format_local_time,
    load_install,
    print_table,
    stderr,
    stdout,
)
from audinote_site.workers import supervise_embedded_worker, supervise_worker

app = typer.Typer()


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise ServiceError("conflict", f"Can't listen on {host}:{port}: {reason}. Try --port or --host.") from None


@app.command("serve")
def run_server(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, envvar="AUDINOTE_PORT")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Web processes. More than one needs REDIS_URL.")] = 1,
) -> None:
    """Serve the web app, MCP and OAuth. Without REDIS_URL, also run the jobs."""
    os.environ["AUDINOTE_PORT"] = str(port)
    load_install(create=True)
    import uvicorn

    from accounts.services.links import issue_first_run_url

    if workers > 1 and not settings.REDIS_URL:
        raise ServiceError(
            "invalid_arguments", "Several workers need REDIS_URL, to share rate limits and SSE streams between them."
        )
    _check_port(host, port)
    exit_on_sigterm()
    stderr.print(f"Audinote is at {settings.AUDINOTE_URL}, with its data in {settings.AUDINOTE_HOME}")
    if link := issue_first_run_url():
        stderr.print(f"Create the first administrator with this one-time link: {link}")
    with supervise_embedded_worker():
        uvicorn.run(
            "audinote_site.asgi:application",
            host=host,
            port=port,
            workers=workers,
            ws="none",
            log_config=None,
            # A URL may hold search terms or the secret of a one-time link.
            access_log=False,
            server_header=False,
            proxy_headers=False,
            # Longer than a proxy's idle timeout, so that the proxy never reuses a connection that is closing.
            timeout_keep_alive=130,
            timeout_graceful_shutdown=3,
        )


@app.command("worker")
def run_worker() -> None:
    """Run jobs and the schedule on Celery, for an install with REDIS_URL. Several may run at once."""
    load_install(create=True)
    if not settings.REDIS_URL:
        raise ServiceError("invalid_arguments", "A worker needs REDIS_URL. Without it, `audinote serve` runs the jobs.")
    from celery.beat import Scheduler, Service

    from audinote_common.periodic import BEAT_SCHEDULE
    from audinote_site.celery import app as celery
    from meetings.jobs.queue import JobQueue

    celery.loader.import_default_modules()
    celery.conf.beat_schedule = BEAT_SCHEDULE
    exit_on_sigterm()
    with ExitStack() as workers:
        for queue in JobQueue:
            workers.enter_context(supervise_worker(queue))
        stderr.print("The worker is running.")
        Service(celery, scheduler_cls=Scheduler).start()


@app.command("jobs")
def list_jobs(wait: Annotated[bool, typer.Option("--wait", help="Return once no job is pending.")] = False) -> None:
    """Show pending and failed background jobs."""
    load_install(create=True)
    from meetings.constants import JobState
    from meetings.models import IS_PENDING, Job

    pending = Job.objects.filter(IS_PENDING)
    if wait and pending.exists():
        with supervise_embedded_worker():
            while pending.exists():
                time.sleep(0.1)
    unfinished = Job.objects.exclude(state=JobState.DONE).order_by("created_at")
    rows = [
        (job.pk, job.kind, job.meeting_id or "", job.state, job.attempts, format_local_time(job.created_at), job.error)
        for job in unfinished
    ]
    if rows:
        print_table(("Job", "Kind", "Meeting", "State", "Attempts", "Queued", "Error"), rows)
    failed_count = unfinished.filter(state=JobState.FAILED).count()
    stdout.print(f"{format_count(pending.count(), 'job')} pending, {failed_count} failed.")
