"""The promises in docs/security.md that span the whole product. The others are tested with their features."""

import logging
import random
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from accounts.constants import LinkKind
from accounts.models import Activity
from accounts.services import links
from audinote_common.db.bulk import update_rows
from audinote_common.db.write_buffer import flush_write_buffers
from audinote_common.exceptions import ServiceError
from audinote_site.logs import RedactingFormatter
from benchmarks.installation import find_free_port, is_listening, wait_until
from mcp_gateway.dispatch import call_tool
from mcp_gateway.tools import TOOLS
from meetings.constants import JobState
from meetings.library.services.documents import attach_file
from meetings.models import Job, Meeting
from meetings.search.indexing import maintenance
from meetings.services import purge
from meetings.services.deletion import delete_meeting_as_owner
from meetings.transcripts.models import Turn
from tests.support.clients import http
from tests.support.examples import EXAMPLE_ARGUMENTS, call_as_owner
from tests.support.library import LINES, add_meeting, run_jobs, snapshot_database
from tests.support.programs import require_program

CADDYFILE = Path(__file__).parents[2] / "docs" / "examples" / "Caddyfile"
PAGES = ["/", "/?q=budget", "/trash", "/people", "/todos", "/recap", "/account/api", "/account/connections"]
# PostgreSQL manages its own files, so `make test-team` deselects these.
sqlite_only = pytest.mark.standalone


def call_every_tool(access, owner):
    for name in TOOLS:
        meeting = add_meeting(owner, "Zebrafish", [("Zebrafish", f"Zebrafish {text}") for _, text in LINES])
        arguments = EXAMPLE_ARGUMENTS[name](meeting)
        assert call_tool(access, name, arguments).error is None
        for field in [*TOOLS[name].input_schema["properties"], "Zebrafish"]:
            call_tool(access, name, arguments | {field: "Zebrafish"})
    run_jobs()


def test_no_tool_job_or_page_connects_to_another_machine(access, owner, client, monkeypatch):
    hosts = set()

    def record_host(function, get_host):
        def call_if_loopback(*arguments, **options):
            hosts.add(host := get_host(*arguments))
            assert host in ("127.0.0.1", "localhost")
            return function(*arguments, **options)

        return call_if_loopback

    monkeypatch.setattr(socket, "getaddrinfo", record_host(socket.getaddrinfo, lambda host, *_: host))
    monkeypatch.setattr(socket.socket, "connect", record_host(socket.socket.connect, lambda _, address: address[0]))
    call_every_tool(access, owner)
    client.force_login(owner)
    for path in [*PAGES, f"/meetings/{Meeting.objects.first().pk}"]:
        response = client.get(path, follow=True)
        policy = response["Content-Security-Policy"]
        assert (response.status_code, "default-src" in policy) == (200, True), path
        assert not any(source in policy for source in ("unsafe", "http", "*")), path
    # The test run's own PostgreSQL and Redis are on loopback.
    assert hosts <= {"127.0.0.1", "localhost"}


def test_no_tool_logs_or_records_content_or_arguments(access, owner, caplog):
    caplog.handler.setFormatter(RedactingFormatter())
    caplog.set_level(logging.INFO, "mcp_gateway")
    call_every_tool(access, owner)
    flush_write_buffers()
    records = repr([list(model.objects.values()) for model in (Activity, Job)])
    assert all(name in caplog.text and name in records for name in TOOLS)
    assert "zebrafish" not in (caplog.text + records).lower()


@pytest.mark.parametrize(("error_type", "is_logged"), [(KeyError, False), (OSError, True), (OperationalError, True)])
def test_a_traceback_has_only_the_messages_of_infrastructure_errors(error_type, is_logged):
    error = RuntimeError("outer message")
    error.__cause__ = error_type("inner message")
    text = RedactingFormatter().formatException((RuntimeError, error, None))
    assert ("outer message" in text, "inner message" in text, error_type.__name__ in text) == (False, is_logged, True)


@pytest.mark.parametrize("kind", LinkKind)
def test_a_one_time_link_is_stored_only_as_a_digest(transactional_db, kind):
    secret = links.issue_link(kind, "kai@example.com").url.rstrip("/").rpartition("/")[2]
    assert (len(secret) > 30, secret in repr(snapshot_database())) == (True, False)


@sqlite_only
def test_deleted_meetings_leave_no_text_in_a_churned_data_directory(owner, access, settings):
    generator, meetings = random.Random(14), {}

    def search_data_directory():
        # By a child process, since closing the database file here would release this process's locks.
        command = ["grep", "-rahoiE", "marker[0-9]{3}", settings.AUDINOTE_HOME]
        return set(subprocess.run(command, capture_output=True, text=True, check=False).stdout.lower().split())

    for number in range(16):
        marker = f"marker{number:03}"
        lines = [(f"Ana {marker}", f"{marker} said. " * generator.randint(1, 40)) for _ in range(100)]
        meeting = meetings[marker] = add_meeting(owner, marker, lines, tags=[marker])
        attach_file(access, meeting.pk, f"{marker}.txt", f"{marker} is attached. ".encode() * 500)
        call_as_owner(owner, "append_meeting_notes", meeting_id=meeting.pk, text=marker)
        call_as_owner(owner, "create_action_item", meeting_id=meeting.pk, description=marker)
        call_as_owner(
            owner, "correct_transcript", **EXAMPLE_ARGUMENTS["correct_transcript"](meeting) | {"find": "said"}
        )
    run_jobs()
    maintenance.refresh_indexes(build=True)
    # Interleaving the meetings' rows rebalances their pages, which leaves copies that `secure_delete` doesn't clear.
    turn_ids = list(Turn.objects.order_by("pk").values_list("pk", flat=True))
    new_ids = generator.sample(range(turn_ids[-1] + 1, turn_ids[-1] + 10**6), len(turn_ids))
    update_rows(Turn, ["id"], zip(new_ids, turn_ids, strict=True))
    for _ in range(2):
        for marker in generator.sample(sorted(meetings), 5):
            delete_meeting_as_owner(access, meetings.pop(marker).pk)
        assert search_data_directory() > meetings.keys()
        with CaptureQueriesContext(connection) as queries:
            run_jobs()
        assert not any("VACUUM" in query["sql"] for query in queries)
        assert search_data_directory() == meetings.keys()
    with connection.cursor() as cursor:
        assert cursor.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_long_meeting_is_deleted_in_bounded_transactions(owner, access, monkeypatch):
    monkeypatch.setattr(purge, "DELETE_BATCH_ROWS", 10)
    meeting, other, turn_counts = add_meeting(owner, lines=LINES * 9), add_meeting(owner), []

    def count_committed_turns(seconds):
        assert not connection.in_atomic_block
        turn_counts.append(meeting.turns.count())

    monkeypatch.setattr(purge, "time", SimpleNamespace(sleep=count_committed_turns))
    delete_meeting_as_owner(access, meeting.pk)
    assert turn_counts == [26, 16, 6]
    assert (Meeting.objects.get(), Turn.objects.count()) == (other, len(LINES))


@sqlite_only
def test_a_command_reports_a_failed_scrub_and_leaves_it_queued(transactional_db, monkeypatch):
    monkeypatch.setattr(sys, "executable", require_program("false"))
    purge.schedule_scrub()
    with pytest.raises(ServiceError, match="copies may remain"):
        purge.run_pending_scrubs()
    assert Job.objects.get().state == JobState.QUEUED


def test_the_example_caddyfile_logs_no_url_while_audinote_is_down(install, tmp_path):
    port, config = find_free_port(), tmp_path / "Caddyfile"
    config.write_text(CADDYFILE.read_text().replace("reverse_proxy", "bind 127.0.0.1\nreverse_proxy"))
    with socket.socket() as upstream:
        # It is bound but not listening, so it refuses connections.
        upstream.bind(("127.0.0.1", 0))
        environment = {"DOMAIN": f"http://127.0.0.1:{port}", "UPSTREAM": f"127.0.0.1:{upstream.getsockname()[1]}"}
        environment |= dict.fromkeys(("XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(tmp_path))
        install.start_process("run", "--config", config, program=require_program("caddy"), **environment)
        wait_until(lambda: is_listening(port))
        assert http.get(f"http://127.0.0.1:{port}/?q=zebrafish", headers={"Referer": "/zebrafish"}).status_code == 502
    assert wait_until(lambda: "refused" in install.log_path.read_text())
    assert "zebrafish" not in install.log_path.read_text()
