"""The Actions (REST) transport: statuses, headers and size limits."""

import pytest

from accounts.access import Level
from meetings.signals import meeting_purge_started
from tests.support.clients import build_auth_headers, http
from tests.support.examples import EXAMPLE_ARGUMENTS
from tests.support.library import add_key, add_meeting, assign_plan


@pytest.fixture
def post_action(server, owner):
    key = add_key(owner, Level.WRITE)

    def send_request(name, headers=None, **options):
        return http.post(
            f"{server}/mcp/actions/{name}", headers=build_auth_headers(key) if headers is None else headers, **options
        )

    return send_request


def get_status_and_code(response):
    assert response.headers["cache-control"] == "no-store"
    assert response.json()["isError"] is True
    return response.status_code, response.json()["structuredContent"]["error"]["code"]


def test_request_may_have_no_body_or_any_content_type(post_action, owner, meeting):
    assert post_action("list_meetings").json()["structuredContent"]["total"] == 1
    curl_headers = {
        "X-API-Key": add_key(owner),
        "Content-Type": "application/x-www-form-urlencoded",
        "Accept": "text/html",
    }
    response = post_action("list_meetings", curl_headers, content='{"limit": 1}')
    assert (response.status_code, response.headers["content-type"]) == (200, "application/json")
    assert response.headers["cache-control"] == "no-store"


def test_each_error_code_has_its_http_status(post_action, owner, meeting, monkeypatch, connect_receiver):
    assert get_status_and_code(post_action("get_credits", content="{")) == (400, "invalid_json")
    assert get_status_and_code(post_action("get_credits", json=[])) == (400, "invalid_arguments")
    assert get_status_and_code(post_action("list_meetings", json={"cursor": "x"})) == (400, "invalid_cursor")
    assert get_status_and_code(post_action("get_credits", {})) == (401, "unauthorized")
    assert get_status_and_code(post_action("create_draft", build_auth_headers(add_key(owner)))) == (
        403,
        "insufficient_scope",
    )
    assert get_status_and_code(
        post_action("get_credits", build_auth_headers(add_key(owner)) | {"Origin": "https://a.example"})
    ) == (
        403,
        "forbidden",
    )
    assert get_status_and_code(post_action("get_meeting", json={"meeting_id": "x"})) == (404, "not_found")
    assert get_status_and_code(post_action("nothing/here")) == (404, "unknown_tool")
    stale = EXAMPLE_ARGUMENTS["update_meeting"](meeting) | {"expected_revision": 5}
    assert get_status_and_code(post_action("update_meeting", json=stale)) == (409, "conflict")
    assert get_status_and_code(post_action("get_credits", content=iter([b" " * 2**20, b"{}"]))) == (
        413,
        "request_too_large",
    )
    connect_receiver(meeting_purge_started, lambda **kwargs: 1 / 0)
    assert get_status_and_code(post_action("delete_meeting", json=EXAMPLE_ARGUMENTS["delete_meeting"](meeting))) == (
        503,
        "cleanup_failed",
    )
    assign_plan(owner, allows_assistants=False)
    assert get_status_and_code(post_action("get_credits")) == (403, "plan_required")


def test_error_responses_have_challenge_allow_and_retry_headers(post_action, server, owner, rate_limits, settings):
    assert "resource_metadata" in post_action("get_credits", {}).headers["www-authenticate"]
    assert (
        "insufficient_scope"
        in post_action("create_draft", build_auth_headers(add_key(owner))).headers["www-authenticate"]
    )
    response = http.get(f"{server}/mcp/actions/get_credits", headers=build_auth_headers(add_key(owner)))
    assert (response.status_code, response.headers["allow"]) == (405, "POST")
    settings.AUDINOTE_RATES = settings.AUDINOTE_RATES | {"key": "1/minute"}
    _, rejected = post_action("get_credits"), post_action("get_credits")
    assert (get_status_and_code(rejected), int(rejected.headers["retry-after"]) > 0) == ((429, "rate_limited"), True)


def test_page_ends_early_to_fit_the_response_limit(post_action, owner):
    meeting = add_meeting(owner, lines=[("Kai", 'say "yes" ' * 80 + "end")] * 90)
    arguments, turn_count = {"meeting_id": meeting.pk, "max_chars": 80_000}, 0
    while True:
        response = post_action("get_transcript", json=arguments)
        page = response.json()["structuredContent"]
        assert len(response.text) <= 100_000
        turn_count += len(page["turns"])
        if not page["next_cursor"]:
            break
        arguments["cursor"] = page["next_cursor"]
    assert turn_count == 90
    assert get_status_and_code(post_action("export_meeting", json={"meeting_id": meeting.pk})) == (
        400,
        "result_too_large",
    )
