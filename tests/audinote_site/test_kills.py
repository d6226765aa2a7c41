"""Recovery after a SIGKILL during a job or an import."""

import os
import signal
import threading
from pathlib import Path

import pytest

from benchmarks.installation import list_descendant_pids, wait_until
from meetings.transcripts.content import Transcript
from meetings.transcripts.exporters import format_transcript
from tests.support.fake_model import build_summary_response, serve_fake_model
from tests.support.library import LINES, build_turns

EMAIL = "mina@example.com"


def write_long_transcript(directory, turn_count):
    lines = [(speaker, f"{text} Item {number}.") for number in range(turn_count // 4) for speaker, text in LINES]
    (directory / "long.srt").write_text(format_transcript("srt", Transcript("srt", build_turns(lines, step_ms=1500))))
    return directory / "long.srt"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.fixture
def model(install, settings):
    with serve_fake_model(settings) as model:
        install.environment |= {"AUDINOTE_LLM_URL": model.url, "AUDINOTE_LLM_MODEL": "fake"}
        yield model


@pytest.mark.parametrize("process_name", ["worker", "server"])
def test_kill_during_a_summary_retries_the_job_and_charges_once(install, model, tmp_path, connect_to, process_name):
    killed = threading.Event()
    model.set_responses(lambda request: killed.wait(60) and build_summary_response())
    install.run_command("member", "add", EMAIL)
    install.run_command("import", write_long_transcript(tmp_path, 40))
    install.run_query("DELETE FROM meetings_job")
    install.run_command("plan", "set", "Team", "--minutes", "100")
    install.run_command("plan", "assign", EMAIL, "Team")
    secret = install.run_command("key", "create", EMAIL, "--access", "write")
    assistant = connect_to(install.start_server(), secret)
    target = {"meeting_id": assistant.call("list_meetings")["meetings"][0]["id"]}

    assistant.call("request_summary", **target)
    summary_job = "SELECT state, attempts FROM meetings_job WHERE kind = 'summary'"
    wait_until(lambda: install.run_query(summary_job) == [("running", 1)] and model.requests)
    (worker,) = list_descendant_pids(install.server.pid)
    os.kill(worker if process_name == "worker" else install.server.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(worker))
    killed.set()
    if process_name == "server":
        assistant = connect_to(install.start_server(), secret)

    wait_until(lambda: assistant.call("get_summary", **target)["summary"])
    assert install.run_query(summary_job) == [("done", 2)]
    # The summary of this one-minute meeting costs one credit minute.
    assert assistant.call("get_credits")["balance_minutes"] == 99


def test_kill_during_an_import_leaves_no_partial_meeting(install, tmp_path, connect_to):
    install.run_command("member", "add", EMAIL)
    assistant = connect_to(install.start_server(), install.run_command("key", "create", EMAIL))
    path = write_long_transcript(tmp_path, 60_000)
    importer = install.start_process("import", path)
    wait_until(lambda: install.run_query("SELECT 1 FROM transcripts_turn LIMIT 1"))
    importer.kill()
    install.server.kill()
    importer.wait()
    assert install.run_query("SELECT status FROM meetings_meeting") == [("importing",)]

    assistant = connect_to(install.start_server(), install.run_command("key", "create", EMAIL))
    assert assistant.call("list_meetings")["total"] == 0
    assert "1 imported" in install.run_command("import", path)
    install.run_query("UPDATE meetings_job SET due_at = created_at WHERE kind = 'removal'")
    wait_until(lambda: install.run_query("SELECT status FROM meetings_meeting") == [("ready",)])
    assert install.run_query("SELECT count(*) FROM transcripts_turn") == [(60_000,)]
