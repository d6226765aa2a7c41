"""Measure start-up, memory, concurrent clients, reads during an import, the token endpoint, pages and export."""

import asyncio
import json
import random
import time
import timeit
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles
from typing import Any
from urllib.parse import urlencode

from benchmarks import library
from benchmarks.clients import HttpClient, HttpConnection, SseClient
from benchmarks.installation import Installation, list_descendant_pids

CLIENT_COUNT, CALLS_PER_CLIENT, STREAM_COUNT = 64, 60, 500
READ_TOOLS = ("get_meeting", "get_summary", "get_meeting_notes", "get_transcript")


def measure_memory_mb(install: Installation) -> float:
    """Return the resident memory of the server and the workers."""
    pids = [pid for parent in install.list_running_pids() for pid in (parent, *list_descendant_pids(parent))]
    return sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids) * 4096 / 1e6


def measure_median_ms(action: Callable[[], object]) -> float:
    return median(timeit.repeat(action, number=1, repeat=30)) * 1000


async def _run_client(port: int, key: str, ids: list[str], seed: int) -> list[float]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    choose, timings_ms = random.Random(seed).choice, []
    head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {key}\r\nContent-Type: application/json\r\n"
    for _ in range(CALLS_PER_CLIENT):
        params = {"name": choose(READ_TOOLS), "arguments": {"meeting_id": choose(ids)}}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        started = time.perf_counter()
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        length = int((await reader.readuntil(b"\r\n\r\n")).split(b"content-length:")[1].split()[0])
        if b'"isError":false' not in await reader.readexactly(length):
            raise RuntimeError(f"The call {params} failed.")
        timings_ms.append((time.perf_counter() - started) * 1000)
    writer.close()
    return timings_ms


async def benchmark_concurrency(port: int, key: str, ids: list[str]) -> None:
    started = time.perf_counter()
    clients = await asyncio.gather(*(_run_client(port, key, ids, seed) for seed in range(CLIENT_COUNT)))
    timings_ms = [ms for client_timings in clients for ms in client_timings]
    rate = len(timings_ms) / (time.perf_counter() - started)
    p50, p99 = median(timings_ms), quantiles(timings_ms, n=100)[98]
    print(f"{CLIENT_COUNT} clients: median {p50:.0f} ms, p99 {p99:.0f} ms ({p99 / p50:.1f}×), {rate:.0f} calls/s")


def benchmark_sse_streams(install: Installation, key: str) -> None:
    memory_mb = [measure_memory_mb(install)]
    for _ in range(3):
        with ExitStack() as stack:
            for _ in range(STREAM_COUNT):
                client = stack.enter_context(SseClient(install.port, key))
                client.call("get_credits")
            memory_mb.append(measure_memory_mb(install))
        time.sleep(2)
        memory_mb.append(measure_memory_mb(install))
    print(f"MB before {STREAM_COUNT} SSE streams, then open and closed three times:", *map(round, memory_mb))


def benchmark_token_endpoint(install: Installation) -> None:
    _, refresh, client_id = library.run_fixture(install, "create_tokens").split()
    form = {"grant_type": "refresh_token", "refresh_token": refresh, "client_id": client_id}
    with HttpConnection(install.port) as connection:
        connection.headers["Content-Type"] = "application/x-www-form-urlencoded"

        def refresh_tokens() -> None:
            response = connection.request("POST", "/api/auth/oauth2/token", urlencode(form).encode())
            form["refresh_token"] = json.loads(response.body)["refresh_token"]

        print(f"Token refresh: {measure_median_ms(refresh_tokens):.1f} ms")


def benchmark_pages(install: Installation, meetings: list[dict[str, Any]]) -> None:
    longest_id = max(meetings, key=lambda meeting: meeting["durationMs"])["id"]
    with HttpConnection(install.port) as connection:
        connection.headers["Cookie"] = library.run_fixture(install, "create_session_cookie")

        def load_page(path: str) -> None:
            if (status := connection.request("GET", path).status) != 200:
                raise RuntimeError(f"GET {path} returned status {status}.")

        for path in ("/", "/?q=battery+life", f"/meetings/{longest_id}", "/people", "/todos", "/recap", "/account/api"):
            print(f"Page {path}: {measure_median_ms(lambda: load_page(path)):.1f} ms")  # noqa: B023


def benchmark_reads_during_import(install: Installation, key: str, ids: list[str], directory: Path) -> None:
    choose = random.Random(1).choice
    with HttpClient(install.port, key) as client:

        def measure_reads(should_continue: Callable[[float], bool]) -> float:
            started, timings_ms = time.monotonic(), []
            while should_continue(time.monotonic() - started):
                timings_ms.append(client.time_call(choose(READ_TOOLS), {"meeting_id": choose(ids)})[0])
                time.sleep(0.01)
            return median(timings_ms)

        idle_ms = measure_reads(lambda elapsed_seconds: elapsed_seconds < 5)
        install.run_command("member", "add", "second@example.com")
        started = time.perf_counter()
        importer = install.start_process("import", directory, "--member", "second@example.com")
        importing_ms = measure_reads(lambda _: importer.poll() is None)
        print(f"audinote import, concurrent with those reads and the worker: {time.perf_counter() - started:.1f} s")
        background_ms = measure_reads(lambda elapsed_seconds: elapsed_seconds < 20)
    print(
        f"Reads: {idle_ms:.1f} ms when idle, {importing_ms / idle_ms:.1f}× during an import, "
        f"{background_ms / idle_ms:.1f}× during its summaries and embedding"
    )


def main() -> None:
    options = library.build_argument_parser(__doc__).parse_args()
    with library.create_installation(options) as install:
        key = install.run_command("key", "create", library.EMAIL)
        library.run_timed_command(install, "export", "exported")
        started = time.perf_counter()
        install.start_server()
        print(f"audinote serve: ready in {time.perf_counter() - started:.1f} s")
        time.sleep(5)
        print(f"Idle, with its worker: {measure_memory_mb(install):.0f} MB")
        with HttpClient(install.port, key) as client:
            print(f"First search: {client.time_call('search_meetings', {'query': 'battery life'})[0]:.0f} ms")
            meetings = library.list_all_meetings(client)
        time.sleep(3)
        print(f"Idle after a search: {measure_memory_mb(install):.0f} MB")
        ids = [meeting["id"] for meeting in meetings]
        asyncio.run(benchmark_concurrency(install.port, key, ids))
        benchmark_sse_streams(install, key)
        benchmark_token_endpoint(install)
        benchmark_pages(install, meetings)
        benchmark_reads_during_import(install, key, ids, library.get_transcript_directory(options.corpus))


if __name__ == "__main__":
    main()
