"""Installations with several processes, and other ASGI servers."""

import pytest

from benchmarks.installation import find_free_port, is_listening, wait_until
from tests.support.clients import SseStream, build_tool_call, post_rpc

EMAIL = "mina@example.com"


def test_web_processes_and_a_worker_share_jobs_streams_and_rate_limits(team, connect_to):
    team.environment |= {"AUDINOTE_RATE_LIMITS": "true", "AUDINOTE_RATE_KEY": "500/minute"}
    team.environment |= {"AUDINOTE_RATE_MEMBER": "1000/minute", "AUDINOTE_RATE_SSE": "2/minute"}
    team.run_command("member", "add", EMAIL)
    team.run_command("import", "--sample")
    key = team.run_command("key", "create", EMAIL, "--access", "write")
    first_url, second_url = team.start_server(), team.start_server("--workers", 2)
    assert "No worker has been seen" in team.try_command("doctor", AUDINOTE_URL=second_url).stdout

    team.start_process("worker")
    assert team.run_command("jobs", "--wait") == "0 jobs pending, 0 failed."
    (meeting,) = connect_to(second_url, key, transport="sse").call("list_meetings")["meetings"]
    assert meeting["hasSummary"]

    with SseStream(first_url, key) as stream:
        assert stream.call("request_summary", url=second_url, meeting_id=meeting["id"])["ok"]
        arguments = {"url": second_url, "meeting_id": meeting["id"]}
        wait_until(lambda: stream.call("get_meeting", **arguments)["meeting"]["job"]["state"] == "done")
        assert "FAIL" not in team.run_command("doctor", AUDINOTE_URL=second_url)

        other_key = team.run_command("key", "create", EMAIL)
        statuses = [post_rpc((first_url, second_url)[index % 2], other_key).status_code for index in range(502)]
        assert statuses == [200] * 500 + [429] * 2

        team.run_command("key", "revoke", EMAIL, team.run_command("key", "list").splitlines()[1].split()[0])
        assert [
            stream.post(build_tool_call("get_credits"), url=url).status_code for url in (first_url, second_url)
        ] == [401, 401]
        assert stream.read_message() is None


@pytest.mark.parametrize("command", [("serve", "--workers", 2), ("worker",)])
def test_multi_process_commands_report_a_missing_redis_url(install, command):
    result = install.try_command(*command)
    assert result.returncode == 1
    assert "need" in result.stderr
    assert "REDIS_URL" in result.stderr


@pytest.mark.parametrize("launcher", ["daphne", "runserver"])
def test_daphne_serves_the_application(install, connect_to, launcher):
    install.run_command("member", "add", EMAIL)
    port = find_free_port()
    if launcher == "daphne":
        install.start_process("-p", port, "audinote_site.asgi:application", program=install.program.with_name("daphne"))
    else:
        install.start_process("manage", "runserver", "--noreload", port)
    key = install.run_command("key", "create", EMAIL)
    wait_until(lambda: is_listening(port))
    assert connect_to(f"http://localhost:{port}", key).get_outcome("get_credits") == "ok"
