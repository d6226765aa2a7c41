"""A temporary Audinote installation, driven through its command line. The tests use it too."""

import os
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psycopg

AUDINOTE_EXECUTABLE = Path(sys.executable).with_name("audinote")
# Environment variables with these prefixes aren't inherited.
SETTING_PREFIXES = ("AUDINOTE_", "DJANGO_", "DATABASE_URL", "REDIS_URL", "EMAIL_URL", "MCP_ENABLED", "PYTHONPATH")


def wait_until[T](condition: Callable[[], T], timeout_seconds: float = 60) -> T:
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition!r} was still false after {timeout_seconds} seconds.")
        time.sleep(0.02)
    return value


def list_descendant_pids(pid: int) -> list[int]:
    """Return the ids of `pid`'s descendants, from Linux's /proc."""
    children: list[int] = []
    for children_file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, children_file.read_text().split())
    return [descendant for child in children for descendant in (child, *list_descendant_pids(child))]


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def is_healthy(port: int, path: str = "/healthz") -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False


class Installation(AbstractContextManager["Installation", None]):
    def __init__(self, home: Path, program: Path = AUDINOTE_EXECUTABLE, **settings: str) -> None:
        self.home, self.program = home, program
        self.log_path = home.with_suffix(".log")
        self.processes: list[subprocess.Popen[bytes]] = []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(SETTING_PREFIXES)}
        self.environment = inherited | {"AUDINOTE_HOME": str(home)} | settings

    def __exit__(self, *_: object) -> None:
        self.stop_processes()

    def list_running_pids(self) -> list[int]:
        return [process.pid for process in self.processes if process.poll() is None]

    def stop_processes(self) -> None:
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.wait(30)

    def try_command(self, *arguments: object, stdin: str = "", **settings: str) -> subprocess.CompletedProcess[str]:
        """Run `audinote ARGUMENTS` with `settings` added to its environment, without checking the exit status."""
        return subprocess.run(
            [self.program, *map(str, arguments)],
            env=self.environment | settings,
            cwd=self.log_path.parent,
            input=stdin,
            capture_output=True,
            text=True,
        )

    def run_command(self, *arguments: object, stdin: str = "", **settings: str) -> str:
        """Run `audinote ARGUMENTS` and return its output. Raise `RuntimeError` if it fails."""
        result = self.try_command(*arguments, stdin=stdin, **settings)
        if result.returncode:
            raise RuntimeError(result.stderr)
        return result.stdout.strip()

    def start_process(
        self, *arguments: object, program: Path | None = None, **settings: str
    ) -> subprocess.Popen[bytes]:
        with self.log_path.open("a") as log:
            process = subprocess.Popen(
                [program or self.program, *map(str, arguments)],
                env=self.environment | settings,
                cwd=self.log_path.parent,
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def start_server(self, *arguments: object, port: int | None = None, **settings: str) -> str:
        self.port = port or int(self.environment.get("AUDINOTE_PORT") or find_free_port())
        self.server = self.start_process("serve", "--port", self.port, *arguments, program=None, **settings)
        wait_until(lambda: self.server.poll() is not None or is_healthy(self.port))
        if self.server.poll() is not None:
            raise RuntimeError(self.log_path.read_text())
        self.url = f"http://localhost:{self.port}"
        return self.url

    def wait_for_jobs(self) -> None:
        wait_until(lambda: not self.run_query("SELECT 1 FROM meetings_job WHERE state IN ('queued', 'running')"), 180)

    def run_query(self, sql: str) -> list[Any]:
        """Run `sql` on the installation's database, and return its rows."""
        if url := self.environment.get("DATABASE_URL"):
            with psycopg.connect(url) as connection:
                cursor = connection.execute(sql)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(self.home / "audinote.sqlite3", timeout=30)) as database, database:
            return database.execute(sql).fetchall()
