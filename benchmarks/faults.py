"""Run mixed traffic on loopback while killing each process of an installation in turn, then check these invariants:

Every acknowledged write is stored once, credits balance, no job or deletion is stuck, no revoked key is accepted,
an outage gives prompt 503 responses with Retry-After, and service resumes without a restart.
"""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.installation import Installation, list_descendant_pids, wait_until
from benchmarks.library import EMAIL, RATE_LIMIT_SETTINGS
from benchmarks.services import PostgresServer, RedisServer, TemporaryServer
from benchmarks.traffic import Traffic

CLIENT_COUNT = 3
PLAN_MINUTES = 100_000
MAX_503_SECONDS = 8
MAX_DISK_BYTES = 2**30


class StubModelHandler(BaseHTTPRequestHandler):
    """A language model endpoint with a fixed response. Only a model's summaries are charged for."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        summary = {"summary": "A plan.", "topics": [], "decisions": [], "open_questions": [], "action_items": []}
        choice = {"message": {"role": "assistant", "content": json.dumps(summary)}, "finish_reason": "stop"}
        body = json.dumps({"choices": [choice]}).encode()
        with suppress(ConnectionError):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n" + body)


@contextmanager
def kill_server(install: Installation) -> Iterator[None]:
    install.server.kill()
    install.server.wait()
    yield
    install.start_server(port=install.port)


@contextmanager
def kill_workers(install: Installation) -> Iterator[None]:
    """Kill the child processes, which their supervisors then restart."""
    for parent_pid in install.list_running_pids():
        for pid in list_descendant_pids(parent_pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    yield


@contextmanager
def kill_service(service: TemporaryServer) -> Iterator[None]:
    service.stop()
    yield
    service.start()


@contextmanager
def fill_disk(disk: Path) -> Iterator[None]:
    with tempfile.TemporaryFile(dir=disk, buffering=0) as filler:
        with suppress(OSError):
            for _ in range(MAX_DISK_BYTES // 2**16):
                filler.write(bytes(2**16))
        yield


def find_violations(install: Installation, traffic: Traffic) -> Iterator[str]:
    def check_stored_once(label: str, acknowledged: set[str], stored: list[str]) -> Iterator[str]:
        if lost := acknowledged - set(stored):
            yield f"{len(lost)} acknowledged {label} are missing"
        if duplicates := [word for word, count in Counter(stored).items() if count > 1]:
            yield f"{len(duplicates)} {label} are duplicated"

    def query_column(sql: str) -> list[str]:
        return [row[0] for row in install.run_query(sql)]

    yield from set(traffic.violations)
    if traffic.slowest_503_seconds > MAX_503_SECONDS:
        yield f"A 503 took {traffic.slowest_503_seconds:.1f} s"
    titles = query_column("SELECT title FROM meetings_meeting")
    yield from check_stored_once("meetings", traffic.live_titles, titles)
    note_words = " ".join(query_column("SELECT text FROM meetings_notes")).split()
    yield from check_stored_once("notes", traffic.notes, note_words)
    yield from check_stored_once("to-dos", traffic.todos, query_column("SELECT description FROM summaries_todo"))
    unfinished_ids = query_column("SELECT id FROM meetings_meeting WHERE status NOT IN ('ready', 'draft')")
    if unfinished_ids or traffic.deleted_titles & set(titles):
        yield "A deletion or an import is stuck"
    search_result = traffic.call_tool("list_meetings", query='"agreed by all"')
    uploaded_ids = query_column("SELECT id FROM meetings_meeting WHERE snippet LIKE '%agreed by all.'")
    if not search_result or search_result["total"] != len(uploaded_ids):
        yield "Search disagrees with the library"
    # Each summary by the model costs one minute, which is refunded if its job fails.
    states = Counter(query_column("SELECT state FROM meetings_job WHERE kind = 'summary' AND queue = 'network'"))
    balance = traffic.call_tool("get_credits")
    spent_minutes = balance and PLAN_MINUTES - balance["balance_minutes"]
    if spent_minutes != states["done"] or states.total() < traffic.summary_count:
        yield f"Credits don't balance: {balance}, with summaries {dict(states)}"
    if not states["done"]:
        yield f"No summary was charged for: the jobs are {dict(states)}"


def start_traffic(install: Installation) -> Traffic:
    install.run_command("member", "add", EMAIL)
    install.run_command("plan", "set", "Metered", "--minutes", PLAN_MINUTES)
    install.run_command("plan", "assign", EMAIL, "Metered")
    meeting_id = install.run_command("import", "--sample").split()[1]
    revoked_key = install.run_command("key", "create", EMAIL)
    install.run_command("key", "revoke", EMAIL, install.run_query("SELECT id FROM apikeys_apikey")[0][0])
    key = install.run_command("key", "create", EMAIL, "--access", "write", "--upload")
    install.start_server()
    traffic = Traffic(install.port, key, revoked_key, meeting_id)
    # One summary finishes before any fault, so that the credit check always has a charge to verify.
    traffic.request_summary("")
    install.wait_for_jobs()
    return traffic


def run_fault_injection(*, team: bool, rounds: int, seconds: float, disk: Path | None = None) -> list[str]:
    """Return a description of each violated invariant."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=disk)))
        # The log stays in `scratch`, because `disk` is filled.
        install = Installation(scratch / "home", AUDINOTE_SEARCH_MODEL="off", AUDINOTE_RATE_INVALID="100000/minute")
        install.home = data / "home"
        install.environment |= RATE_LIMIT_SETTINGS | {"AUDINOTE_HOME": str(install.home)}
        model = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), StubModelHandler))
        threading.Thread(target=model.serve_forever, daemon=True).start()
        stack.callback(model.shutdown)
        install.environment.update(AUDINOTE_LLM_URL=f"http://127.0.0.1:{model.server_port}", AUDINOTE_LLM_MODEL="stub")
        faults: dict[str, Callable[[], AbstractContextManager[None]]] = {
            "the server killed": partial(kill_server, install),
            "the workers killed": partial(kill_workers, install),
        }
        if team:
            postgres = stack.enter_context(PostgresServer(durable=True, parent=disk))
            redis = stack.enter_context(RedisServer())
            install.environment |= {"DATABASE_URL": postgres.create_database(), "REDIS_URL": redis.url}
            faults["Redis killed"] = partial(kill_service, redis)
            faults["PostgreSQL killed"] = partial(kill_service, postgres)
            install.start_process("worker")
        if disk:
            faults["the disk full"] = partial(fill_disk, disk)
        stack.enter_context(install)
        traffic = start_traffic(install)
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            clients = [pool.submit(traffic.run_client, seed) for seed in range(CLIENT_COUNT)]
            try:
                for name, fault in [*faults.items()] * rounds:
                    time.sleep(seconds)
                    with fault():
                        time.sleep(seconds)
                    if team:
                        postgres.restart_if_exited()
                    started = time.monotonic()
                    wait_until(lambda: traffic.call_tool("create_action_item", description=f"Back at {time.time()}"))
                    print(f"With {name}: service was back {time.monotonic() - started:.1f} s after the fault ended")
            finally:
                traffic.stop_event.set()
            for client in clients:
                client.result()
        install.wait_for_jobs()
        words = traffic.notes | traffic.todos | traffic.live_titles | traffic.deleted_titles
        write_count = len(words) + traffic.summary_count
        print(f"{write_count} acknowledged writes. Statuses, with 0 for no connection: {dict(traffic.status_counts)}")
        print(f"The slowest 503 took {traffic.slowest_503_seconds:.1f} s")
        return list(find_violations(install, traffic))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--team", action="store_true", help="on PostgreSQL, Redis and a Celery worker")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of traffic before and during each fault")
    parser.add_argument("--disk", type=Path, help="a scratch file system of at most 1 GiB for the data; it is filled")
    options = parser.parse_args()
    if options.disk and shutil.disk_usage(options.disk).total > MAX_DISK_BYTES:
        parser.error("--disk will be filled completely, so it must be a separate file system of at most 1 GiB.")
    violations = run_fault_injection(**vars(options))
    print(*violations or ["All invariants held."], sep="\n")
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
