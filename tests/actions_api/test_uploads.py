"""The upload endpoints for API keys and for browser sessions."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from httpx2 import ASGITransport, AsyncClient

from accounts.access import Level
from accounts.models import Activity
from apikeys.services import revoke_all_keys
from audinote_common.db.write_buffer import flush_write_buffers
from audinote_site.routing import build_application
from benchmarks.installation import wait_until
from meetings.library.exports.serializers import serialize_meeting
from meetings.models import Meeting
from meetings.recordings.storage import get_spool_directory
from meetings.selectors.folders import FolderTree
from meetings.services.deletion import trash_meeting
from meetings.services.folders import ensure_folder
from tests.support.clients import build_auth_headers, http
from tests.support.fake_model import build_error_response
from tests.support.fake_speech import encode_wav, generate_tone
from tests.support.imports import build_session_headers, build_vtt, build_zip, import_one_file
from tests.support.library import add_key, add_meeting, assign_plan, run_jobs, snapshot_database
from tests.support.oauth import HttpBrowser, OAuthClient
from tests.support.whisper import compute_word_error_rate, get_whisper_model, synthesize_speech

FORM_HEADERS = {"Content-Type": "multipart/form-data; boundary=cut"}
FORM_PREFIX = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="a.vtt"\r\n\r\n'
FORM_SUFFIX = b"\r\n--cut--\r\n"


def list_spool_files():
    return list(get_spool_directory().iterdir())


@pytest.fixture(autouse=True)
def empty_spool_check():
    yield
    wait_until(lambda: not list_spool_files(), 10)


@pytest.fixture
def key(owner):
    return build_auth_headers(add_key(owner, can_upload=True))


@pytest.fixture
def upload(server, key):
    def post_file(data=None, name="a.vtt", headers=key, **fields):
        return http.post(
            f"{server}/api/meetings", files={"file": (name, data or build_vtt())}, data=fields, headers=headers
        )

    return post_file


@contextmanager
def start_upload(server, headers, length, start=b"", path="/api/meetings"):
    """Start a request that declares `length` bytes but sends only `start`."""
    with closing(HTTPConnection(server.removeprefix("http://"), timeout=20)) as connection:
        connection.request("POST", path, start, FORM_HEADERS | headers | {"Content-Length": length})
        yield connection


def get_status_and_code(response):
    return response.status_code, response.json()["error"]["code"]


def test_transcript_is_imported_once_and_then_reported_as_a_duplicate(upload, server, key, access):
    folder_id = ensure_folder(access, ["Clients", "Acme"])
    data = build_vtt() + b"\n00:0x:03.000 --> 00:00:04.000\nKept.\n"
    response = upload(data, title="ราคา", folder="acme", date="2026-09-18T14:30", language="th")
    created = response.json()
    assert (response.status_code, response.headers["cache-control"]) == (201, "no-store")
    assert (created["outcome"], created["format"], created["turn_count"], created["warnings"][0]["line"]) == (
        "imported",
        "vtt",
        2,
        6,
    )
    assert (created["title"], created["recorded_at"], created["language"]) == (
        "ราคา",
        "2026-09-18T14:30:00+07:00",
        "th",
    )
    assert Meeting.objects.get().folder_id == folder_id
    progress = http.get(f"{server}/api/meetings/{created['id']}", headers=key).json()
    assert (progress["status"], progress["progress"], progress["failure"]) == ("ready", 100, None)
    duplicate = http.post(
        f"{server}/api/meetings", content=iter([FORM_PREFIX, data, FORM_SUFFIX]), headers=FORM_HEADERS | key
    )
    assert (duplicate.status_code, duplicate.json()["outcome"], duplicate.json()["id"]) == (
        200,
        "duplicate",
        created["id"],
    )
    flush_write_buffers()
    assert list(Activity.objects.order_by("created_at").values_list("tool", "meeting_ids", "outcome")) == [
        (tool, [created["id"]], "ok") for tool in ("upload_meeting", "upload_progress", "upload_meeting")
    ]


@pytest.mark.parametrize("data", [build_vtt(), encode_wav(generate_tone(2))], ids=["transcript", "recording"])
def test_duplicate_of_a_private_meeting_looks_new_and_is_not_stored(upload, server, key, access, endpoint, data):
    first = upload(data, date="2026-09-18")
    import_one_file(access, "secret", data, private=True, title="Secret")
    second = upload(data, date="2026-09-18")
    ids = dict.fromkeys(("id", "url"))
    assert (second.status_code, second.json() | ids) == (first.status_code, first.json() | ids)
    assert second.json()["id"] != first.json()["id"]
    assert get_status_and_code(http.get(f"{server}/api/meetings/{second.json()['id']}", headers=key)) == (
        404,
        "not_found",
    )
    assert Meeting.objects.get().private


def test_synthesized_speech_becomes_a_searchable_meeting(upload, server, key, reader, settings, tmp_path):
    spoken_text = (
        "Good morning everyone. Today we will talk about the new office. Please send me your questions before Friday."
    )
    settings.AUDINOTE_SPEECH_MODEL = str(get_whisper_model())
    response = upload(synthesize_speech(spoken_text, tmp_path / "speech.wav").read_bytes(), "Monday.wav")
    assert (response.status_code, response.json()["status"]) == (202, "processing")
    run_jobs()
    progress = http.get(f"{server}/api/meetings/{response.json()['id']}", headers=key).json()
    assert (progress["status"], progress["language"], progress["speaker_count"]) == ("ready", "en", 0)
    turns = reader.call("get_transcript", meeting_id=progress["id"])["turns"]
    assert compute_word_error_rate(spoken_text, " ".join(turn["text"] for turn in turns)) < 0.2
    assert [hit["id"] for hit in reader.call("search_meetings", query="office")["meetings"]] == [progress["id"]]


def test_failed_transcription_is_reported_and_a_second_upload_retries(upload, server, key, endpoint):
    endpoint.set_responses(build_error_response(401))
    url = f"{server}/api/meetings/{upload(encode_wav(generate_tone(1))).json()['id']}"
    run_jobs()
    progress = http.get(url, headers=key).json()
    assert (progress["status"], progress["failure"]["code"]) == ("failed", "engine_failed")
    assert upload(encode_wav(generate_tone(1))).json()["status"] == "processing"


def test_client_without_an_upload_key_is_rejected_before_its_body_is_read(server, owner, meeting, key):
    token = OAuthClient.register().obtain_tokens(HttpBrowser(owner))["access_token"]
    callers = [
        ({}, 401),
        (build_auth_headers("aud_wrong"), 401),
        (build_auth_headers(token), 401),
        (build_session_headers(owner), 401),
    ]
    callers += [
        (build_auth_headers(add_key(owner, Level.WRITE)), 403),
        (key | {"Origin": "https://other.example"}, 403),
    ]
    for headers, status in callers:
        with start_upload(server, headers, 10**9) as connection:
            assert connection.getresponse().status == status
        assert http.get(f"{server}/api/meetings/{meeting.pk}", headers=headers).status_code == status
    assign_plan(owner, allows_assistants=False)
    with start_upload(server, key, 10**9) as connection:
        assert json.load(connection.getresponse())["error"]["code"] == "plan_required"


@pytest.mark.parametrize(
    ("length", "start", "status", "cause"),
    [
        (5 * 10**9, b"", 413, "4 GB"),
        (51 * 10**6, FORM_PREFIX + build_vtt() * 5000, 413, "50 MB"),
        (10**8, FORM_PREFIX + encode_wav(generate_tone(9)), 409, "Transcription is off"),
    ],
    ids=["recording", "transcript", "no engine"],
)
def test_rejection_does_not_wait_for_the_rest_of_the_body(server, key, settings, length, start, status, cause):
    settings.AUDINOTE_SPEECH_MODEL = "off"
    with start_upload(server, key, length, start) as connection:
        response = connection.getresponse()
        assert (response.status, cause in response.read().decode()) == (status, True)


def test_disconnect_or_revocation_during_an_upload_stores_nothing(server, owner, key):
    body = FORM_PREFIX + build_vtt() * 5000
    with start_upload(server, key, len(body + FORM_SUFFIX), body):
        wait_until(list_spool_files)
    wait_until(lambda: not list_spool_files())
    with start_upload(server, key, len(body + FORM_SUFFIX), body) as connection:
        wait_until(list_spool_files)
        revoke_all_keys(owner)
        connection.send(FORM_SUFFIX)
        assert connection.getresponse().status == 401
    assert not Meeting.objects.exists()


def test_upload_counts_once_against_the_rate_limit(upload, rate_limits, settings):
    settings.AUDINOTE_RATES = settings.AUDINOTE_RATES | {"key": "2/minute"}
    responses = [upload() for _ in range(3)]
    assert [response.status_code for response in responses] == [201, 200, 429]
    assert "retry-after" in responses[2].headers


def test_invalid_requests_are_rejected_and_change_nothing(upload, server, key, access):
    before = snapshot_database()
    for fields in ({"date": "soon"}, {"language": "English!"}, {"title": "x" * 201}, {"private": "true"}):
        assert get_status_and_code(upload(**fields)) == (400, "invalid_arguments")
    assert get_status_and_code(upload(folder="Missing")) == (404, "not_found")
    library = b'{"format": "audinote-library", "tags": ["new"]}'
    for data in (b"\x89PNG", build_zip({"a.vtt": build_vtt()}), library):
        assert get_status_and_code(upload(data)) == (400, "invalid_file")
    url = f"{server}/api/meetings"
    for request in ({"json": {}}, {"files": [("file", build_vtt()), ("file", build_vtt("Two."))]}, {}):
        assert get_status_and_code(http.post(url, headers=key, **request)) == (400, "invalid_arguments")
    for body in (FORM_PREFIX + build_vtt(), b"--cut\r\n" + b"x" * 5000, b"--cut\r\n" * 5000):
        assert get_status_and_code(http.post(url, headers=FORM_HEADERS | key, content=body)) == (
            400,
            "invalid_arguments",
        )
    assert snapshot_database() == before


def test_invalid_recording_that_retitles_its_meeting_returns_the_recordings_error(upload, owner, endpoint):
    headers = build_auth_headers(add_key(owner, Level.WRITE, can_upload=True))
    assert upload(name="GMT20260918-073000_Recording.transcript.vtt", headers=headers).status_code == 201
    corrupt_wav = b"RIFF\0\0\0\0WAVE" + bytes(5000)
    response = upload(corrupt_wav, "GMT20260918-073000_Recording.wav", headers=headers, title="Budget")
    assert get_status_and_code(response) == (400, "invalid_file")
    # The updated title shows that the import returned a report for the meeting as well as the failure.
    assert Meeting.objects.get().title == "Budget"


def test_scoped_key_uploads_only_into_its_folders(upload, server, owner, access):
    hidden = upload().json()["id"]
    shared = ensure_folder(access, ["Shared"])
    ensure_folder(access, ["Board"])
    scoped_headers = build_auth_headers(add_key(owner, can_upload=True, folders=["Shared"]))
    assert (
        upload(headers=scoped_headers, folder="Board").json() == upload(headers=scoped_headers, folder="Missing").json()
    )
    assert get_status_and_code(http.get(f"{server}/api/meetings/{hidden}", headers=scoped_headers)) == (
        404,
        "not_found",
    )
    created = upload(headers=scoped_headers).json()
    assert (created["outcome"], Meeting.objects.get(pk=created["id"]).folder_id) == ("imported", shared)


def test_uploaded_export_adds_only_its_transcript(upload, owner, access):
    source = add_meeting(owner, folder="Board", tags=["secret"], notes="Mine.")
    run_jobs()
    exported = serialize_meeting(access, source.pk)
    exported["turns"][0]["text"] = "Other words, under the id of a meeting in the trash."
    exported["folder"] = ["Elsewhere"]
    trash_meeting(access, source.pk)
    before = snapshot_database()
    created = upload(json.dumps(exported).encode(), "a.json").json()
    assert created["outcome"] == "imported"
    assert all(part in created["warnings"][0]["reason"] for part in ("folder", "tags", "notes", "summaries"))
    changed = {table for table, rows in snapshot_database().items() if rows != before[table]}
    assert {table for table in changed if not table.startswith("search.")} == {
        "meetings.Meeting",
        "meetings.ImportKey",
        "meetings.Job",
        "transcripts.Speaker",
        "transcripts.Turn",
    }
    assert Meeting.objects.get(pk=source.pk).trashed_at
    assert len(FolderTree.load_visible(access).nodes) == 1
    assert Meeting.objects.get(
        pk=upload(json.dumps(exported | {"private": True, "turns": []}).encode()).json()["id"]
    ).private


def test_uploads_work_with_mcp_disabled(settings, portal, key):
    async def post_file():
        async with AsyncClient(transport=ASGITransport(build_application()), base_url="http://localhost") as client:
            return await client.post("/api/meetings", files={"file": build_vtt()}, headers=key)

    settings.MCP_ENABLED = False
    assert portal.call(post_file).status_code == 201


def test_browser_upload_requires_a_valid_session(server, owner, key, settings):
    settings.ROOT_URLCONF = "tests.actions_api.urls"
    session, token = build_session_headers(owner), "t" * 32
    headers = {"Cookie": f"{session['Cookie']}; csrftoken={token}"}
    files = [
        ("files", pair)
        for pair in {
            "a.vtt": build_vtt(),
            "a.wav": encode_wav(generate_tone(60)),
            "big.txt": b"a " * 26_000_000,
        }.items()
    ]
    assert http.post(f"{server}/upload/test", files=files[:2], headers=headers).status_code == 403
    reports = http.post(
        f"{server}/upload/test", files=files, data={"csrfmiddlewaretoken": token}, headers=headers
    ).json()
    assert reports == {"a.vtt": ["a.wav"], "big.txt": "The transcript is over the limit of 50 MB."}

    with start_upload(server, session, 10**7, path="/elsewhere") as connection:
        assert connection.getresponse().status == 413
    owner.set_password("a new password ends the session")
    owner.save()
    for credentials in ({}, key, session):
        with start_upload(server, credentials, 10**9, path="/upload/test") as connection:
            assert connection.getresponse().status == 403
