"""The `audinote` command, as separate processes on a real data directory."""

import getpass
import socket
import stat

import pytest
from django.core.management import CommandError, call_command

from benchmarks.fixtures import create_connection
from benchmarks.installation import find_free_port, wait_until
from tests.support.clients import http, post_rpc
from tests.support.imports import ZOOM_CHAT, build_vtt, write_files

EMAIL = "mina@example.com"


def test_import_read_edit_and_delete_from_an_empty_data_directory(install, connect_to):
    url = install.start_server()
    install.run_command(
        "member", "add", EMAIL, "--timezone", "Europe/London", "--password-stdin", stdin="tidal ox lantern\n"
    )
    assert "1 imported" in install.run_command("import", "--sample", "--folder", "Product/Pricing")
    secret = install.run_command("key", "create", EMAIL, "--access", "write", "--folder", "Product")
    assistant = connect_to(url, secret, version="2026-07-28")

    (row,) = assistant.call("list_meetings")["meetings"]
    target = {"meeting_id": row["id"]}
    assert "Fernway" in assistant.call("get_transcript", **target, format="lines")["transcript"]
    wait_until(lambda: assistant.call("get_summary", **target)["summary"])
    assistant.call("update_meeting", **target, expected_title=row["title"], expected_revision=0, title="Fernway")
    token = assistant.call("preview_delete_meeting", **target)["confirmation_token"]
    assistant.call("delete_meeting", **target, confirmation_token=token, confirm=True)
    assert install.run_command("jobs", "--wait") == "0 jobs pending, 0 failed."

    assistant.call("get_credits")
    install.stop_processes()
    assert install.server.returncode == 0
    assert install.run_query("SELECT outcome FROM accounts_activity WHERE tool = 'get_credits'") == [("ok",)]
    assert stat.S_IMODE(install.home.stat().st_mode) == 0o700
    for path in [install.log_path, *filter(lambda path: path.is_file(), install.home.rglob("*"))]:
        assert b"fernway" not in path.read_bytes().lower(), path
        assert secret.encode() not in path.read_bytes(), path


def test_import_previews_excludes_and_shows_progress_and_a_summary(install, tmp_path):
    install.run_command("member", "add", EMAIL)
    for number in range(1, 28):
        files = {"transcript.vtt": build_vtt(f"Point {number}."), "chat.txt": ZOOM_CHAT}
        write_files(tmp_path / "in" / "kiln" / f"2026-02-{number:02}_{number}", files)
    preview = install.run_command("import", "in", "--dry-run", "--exclude", "*_26", "--exclude", "*_27")
    assert "kiln 25  (vtt, 1 turn, 1 speaker, 2026-02-25, date_source: name, folder: kiln, with chat.txt)" in preview
    assert "25 would be imported" in preview
    result = install.try_command("import", "in")
    assert (result.returncode, result.stderr.strip()) == (0, "progress   25 of 27")
    assert result.stdout.splitlines()[-2:] == [
        "27 imported, 0 already there, 0 failed.",
        "27 chats attached, without 27 reactions and 0 direct messages.",
    ]


def test_invalid_file_does_not_stop_an_import_and_an_export_restores(install, tmp_path):
    assert "member add" in install.try_command("import", "--sample").stderr
    install.run_command("member", "add", EMAIL)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.vtt").write_bytes(bytes(range(32)) * 10)
    (tmp_path / "in" / "b [bold].srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nZebrafish.\n")
    result = install.try_command("import", "in", "missing.vtt", "--private", "--date", "2026-09-18")
    assert result.returncode == 1
    assert "b [bold]" in result.stdout
    assert "1 imported, 0 already there, 2 failed." in result.stdout
    assert "No such file" in result.stderr

    assert install.run_command("export", "out") == "Exported 1 meeting to out."
    assert "isn't empty" in install.try_command("export", "out").stderr
    install.run_command("member", "add", "kai@example.com")
    assert "--member" in install.try_command("import", "out").stderr
    assert "key list EMAIL" in install.try_command("key", "list").stderr
    install.run_command("import", "out", "--member", "kai@example.com")
    assert install.run_query("SELECT private, date_source FROM meetings_meeting") == [(1, "given")] * 2

    assert install.try_command("member", "erase", EMAIL, stdin="n\n").returncode == 1
    install.run_command("member", "erase", EMAIL, "--yes")
    assert EMAIL not in install.run_command("member", "list")
    assert all(EMAIL.encode() not in path.read_bytes() for path in install.home.glob("audinote.sqlite3*"))


def test_keys_and_plans_change_while_the_server_runs(install, connect_to):
    url = install.start_server(AUDINOTE_ALLOWED_ORIGINS="https://Tools.example:443")
    install.run_command("member", "add", EMAIL)
    secret = install.run_command("key", "create", EMAIL, "--name", "Laptop")
    install.run_command("plan", "set", "Team", "--minutes", "30")
    install.run_command("plan", "assign", EMAIL, "Team")
    install.run_command("plan", "credit", EMAIL, "5")
    assert "Team" in install.run_command("plan", "list")
    assert connect_to(url, secret).call("get_credits")["balance_minutes"] == 35
    listed = post_rpc(url, secret, headers={"Origin": "https://tools.example"})
    assert listed.headers["access-control-allow-origin"] == "https://tools.example"

    key_id, name, *_ = install.run_command("key", "list").splitlines()[1].split()
    install.run_command("key", "revoke", EMAIL, key_id)
    assert (name, post_rpc(url, secret).status_code) == ("Laptop", 401)


def test_mcp_can_be_turned_off(install):
    url = install.start_server(MCP_ENABLED="false")
    for path in ("mcp", "mcp/sse", "mcp/actions/get_credits", "mcp-actions.openapi.json", "mcp/oauth/token"):
        assert {http.request(method, f"{url}/{path}").status_code for method in ("GET", "POST")} == {404}
    assert http.get(f"{url}/.well-known/oauth-authorization-server").status_code == 404
    assert http.get(url, follow_redirects=True).status_code == 200


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MCP_ENABLED", "flase"),
        ("AUDINOTE_URL", "notes.example.com"),
        ("AUDINOTE_RATE_KEY", "lots"),
        ("AUDINOTE_SECRET_KEY_FILE", "missing"),
    ],
)
def test_invalid_setting_stops_start_up_and_is_named(install, name, value):
    result = install.try_command("jobs", **{name: value})
    assert result.returncode == 1
    assert result.stderr.startswith(f"audinote: {name} must be")


def test_port_in_use_is_reported(install):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "already in use" in install.try_command("serve", "--port", listener.getsockname()[1]).stderr


def test_database_connection_error_is_reported_in_one_line(install):
    database_url = f"postgres://audinote:hunter2@127.0.0.1:{find_free_port()}/audinote"
    (line,) = install.try_command("jobs", DATABASE_URL=database_url).stderr.splitlines()
    assert "Connection refused" in line
    assert "hunter2" not in line
    (install.home / "audinote.sqlite3").write_text("Something else. " * 100)
    (line,) = install.try_command("jobs").stderr.splitlines()
    assert "file is not a database" in line


def test_command_checkpoints_the_write_ahead_log_at_exit(install):
    install.run_command("member", "add", "mina@example.com")
    assert [path.name for path in install.home.glob("*.sqlite3*")] == ["audinote.sqlite3"]


def test_createsuperuser_refers_to_member_add():
    with pytest.raises(CommandError, match="audinote member add"):
        call_command("createsuperuser")


def test_changepassword_revokes_connections(owner, monkeypatch):
    connection, _ = create_connection(owner)
    monkeypatch.setattr(getpass, "getpass", lambda prompt: "tidal ox lantern")
    call_command("changepassword", owner.email)
    owner.refresh_from_db(), connection.refresh_from_db()
    assert owner.check_password("tidal ox lantern")
    assert connection.revoked_at


def test_the_migrations_match_the_models(install):
    assert install.run_command("manage", "makemigrations", "--check", "--dry-run") == "No changes detected"
