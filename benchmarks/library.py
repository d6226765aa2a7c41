"""The library that the benchmarks run on. It is built once, and copied for each installation."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks import baseline_server
from benchmarks.clients import HttpClient
from benchmarks.installation import Installation, find_free_port, is_listening, wait_until
from benchmarks.services import PostgresServer, RedisServer

EMAIL = "benchmark@example.com"
# The limits are raised rather than disabled, so that their accounting is timed.
RATE_LIMIT_SETTINGS = {f"AUDINOTE_RATE_{name}": "10000000/minute" for name in ("KEY", "MEMBER", "SSE", "TOKEN")}
ROOT = Path(__file__).parents[1]


def build_argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a directory of transcripts, or one that holds `meetings`")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the imported library here, for the next run")
    parser.add_argument("--team", action="store_true", help="on PostgreSQL, Redis and a Celery worker")
    parser.add_argument("--tenfold", action="store_true", help="with ten copies of each meeting")
    return parser


def get_transcript_directory(corpus: Path) -> Path:
    return (corpus / "meetings" if (corpus / "meetings").is_dir() else corpus).resolve()


def run_fixture(install: Installation, function_name: str) -> str:
    """Call a function of `benchmarks.fixtures` in `install`, and return its result as text."""
    code = f"from benchmarks import fixtures; print(fixtures.{function_name}())"
    return install.run_command("manage", "shell", "--no-imports", "--command", code, PYTHONPATH=str(ROOT))


def run_timed_command(install: Installation, *command: object) -> None:
    started = time.perf_counter()
    last_line = install.run_command(*command).splitlines()[-1]
    print(f"audinote {command[0]}: {time.perf_counter() - started:.1f} s. {last_line}", flush=True)


def _get_or_build_home(corpus: Path, cache_directory: Path, tenfold: bool) -> Path:
    home = cache_directory / ("tenfold" if tenfold else "once")
    if not home.exists():
        install = Installation(cache_directory / "incomplete")
        shutil.rmtree(install.home, ignore_errors=True)
        if tenfold:
            shutil.copytree(_get_or_build_home(corpus, cache_directory, tenfold=False), install.home, symlinks=True)
            run_fixture(install, "multiply_library")
        else:
            install.run_command("member", "add", EMAIL)
            run_timed_command(install, "import", get_transcript_directory(corpus))
            run_fixture(install, "populate_library")
        run_timed_command(install, "jobs", "--wait")
        install.home.rename(home)
    return home


@contextmanager
def create_installation(options: argparse.Namespace) -> Iterator[Installation]:
    """Yield an installation with a copy of the library. Its server isn't started."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cache_directory = (options.keep or scratch).resolve()
        cache_directory.mkdir(parents=True, exist_ok=True)
        cached_home = _get_or_build_home(options.corpus, cache_directory, options.tenfold)
        shutil.copytree(cached_home, scratch / "home", symlinks=True)
        os.sync()
        install = Installation(scratch / "home")
        # Tokens are bound to the server's URL, so fix the port before issuing any.
        install.environment |= RATE_LIMIT_SETTINGS | {"AUDINOTE_PORT": str(find_free_port())}
        if options.team:
            postgres, redis = stack.enter_context(PostgresServer(durable=True)), stack.enter_context(RedisServer())
            install.environment |= {"DATABASE_URL": postgres.create_database(), "REDIS_URL": redis.url}
            run_timed_command(install, "move-to-postgresql")
            install.run_query("ANALYZE")
            install.start_process("worker")
        yield stack.enter_context(install)


def start_baseline_server(install: Installation) -> int:
    port = find_free_port()
    install.start_process(baseline_server.__file__, port, program=Path(sys.executable))
    wait_until(lambda: is_listening(port))
    return port


def list_all_meetings(client: HttpClient) -> list[dict[str, Any]]:
    page = client.call("list_meetings", filter="ready")
    meetings: list[dict[str, Any]] = page["meetings"]
    while page["nextCursor"]:
        page = client.call("list_meetings", filter="ready", cursor=page["nextCursor"])
        meetings += page["meetings"]
    return meetings
