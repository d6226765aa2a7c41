"""Temporary PostgreSQL and Redis servers on loopback. The tests use them too.

    python -m benchmarks.services COMMAND...

runs a command with `TEST_DATABASE_URL` and `TEST_REDIS_URL` pointing at a new pair.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Self

import psycopg

from benchmarks.installation import find_free_port, is_listening, wait_until

# Debian keeps the server's programs off the PATH.
POSTGRES_DIRECTORIES = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def get_postgres_program(name: str) -> str:
    return shutil.which(name, path=os.pathsep.join([*map(str, POSTGRES_DIRECTORIES), os.environ["PATH"]])) or name


class TemporaryServer:
    user: str | None = None
    stop_signal = signal.SIGTERM

    def __init__(self, parent: Path | None = None) -> None:
        self.port = find_free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="audinote-service-", dir=parent))

    def build_command(self) -> list[str]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        return is_listening(self.port)

    def start(self) -> None:
        devnull = subprocess.DEVNULL
        self.process = subprocess.Popen(
            self.build_command(), cwd=self.directory, user=self.user, stdout=devnull, stderr=devnull
        )
        wait_until(self.is_ready)

    def stop(self) -> None:
        """Stop the server as a crash would, with no clean shutdown."""
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def restart_if_exited(self) -> None:
        """Restart the server if it has exited, as an init system would."""
        wait_until(lambda: self.is_ready() or self.process.poll() is not None)
        if self.process.poll() is not None:
            self.start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.directory)


class RedisServer(TemporaryServer):
    stop_signal = signal.SIGKILL

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"

    def build_command(self) -> list[str]:
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--databases", "64"]


class PostgresServer(TemporaryServer):
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    stop_signal = signal.SIGQUIT

    def __init__(self, *, durable: bool = False, parent: Path | None = None) -> None:
        super().__init__(parent)
        self.durable = durable
        if self.user:
            shutil.chown(self.directory, self.user)
        options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        initdb = [get_postgres_program("initdb"), "-D", "data", *options]
        subprocess.run(initdb, cwd=self.directory, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def url(self, database: str = "postgres") -> str:
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def build_command(self) -> list[str]:
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-N", "300", *([] if self.durable else ["-F"])]
        return [get_postgres_program("postgres"), "-D", "data", *options]

    def is_ready(self) -> bool:
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def create_database(self) -> str:
        name = f"audinote_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


if __name__ == "__main__":
    with PostgresServer() as postgres, RedisServer() as redis:
        urls = {"TEST_DATABASE_URL": postgres.url(), "TEST_REDIS_URL": redis.url}
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | urls))
