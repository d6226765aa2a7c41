"""The API keys page and `/api/keys`."""

from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from accounts.access import Level
from apikeys.models import ApiKey
from apikeys.selectors import authenticate_key, filter_active_keys
from apikeys.services import create_key, revoke_key
from apikeys.tasks import purge_revoked_keys
from audinote_common.db.write_buffer import flush_write_buffers
from tests.support.browser import sign_in
from tests.support.clients import build_auth_headers, http, post_rpc, post_tool_call
from tests.support.library import add_key, add_meeting
from tests.support.oauth import HttpBrowser, parse_inputs

API_PATH, PAGE_PATH = "/api/keys", "/account/api"


@pytest.fixture
def owner_browser(server, owner):
    return HttpBrowser(owner)


def test_a_member_creates_reviews_and_revokes_a_key_in_the_browser(server, page, owner):
    inside = add_meeting(owner, "Acme kick-off", folder="Clients")
    add_meeting(owner, folder="Board")
    sign_in(page, owner)
    page.goto(PAGE_PATH)
    page.get_by_label("Name", exact=True).fill("Nightly sync")
    page.get_by_label("Only chosen folders").check()
    page.get_by_label("Clients").check()
    page.get_by_role("button", name="Create key").click()
    secret = page.locator("#secret").inner_text()
    access = authenticate_key(secret)
    assert (access.level, access.folder_ids, access.can_upload) == (Level.READ, {inside.folder_id}, False)

    post_tool_call(server, secret, "get_meeting", meeting_id=inside.pk)
    flush_write_buffers()
    page.goto(PAGE_PATH)
    assert secret not in page.content()
    page.get_by_role("link", name="Activity").click()
    expect(page.get_by_role("link", name="Acme kick-off")).to_be_visible()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("The key is revoked")).to_be_visible()
    assert post_rpc(server, secret).status_code == 401


def test_form_defaults_to_read_only_and_reports_the_key_limit(owner, owner_browser):
    form = owner_browser.get(PAGE_PATH)
    assert (parse_inputs(form, "level")["read"], parse_inputs(form, "can_upload")) == (True, {"on": False})
    assert (
        "no-store"
        in owner_browser.post(PAGE_PATH, level="write", folder_scope="all", can_upload="on").headers["cache-control"]
    )
    assert ApiKey.objects.values_list("scopes", "can_upload").get() == ("mcp:read mcp:write", True)
    for _ in range(9):
        add_key(owner)
    assert "at most 10" in owner_browser.post(PAGE_PATH, level="read", folder_scope="all").text
    assert owner_browser.send("POST", API_PATH, json={}).status_code == 409


def test_json_api_creates_lists_and_revokes_keys(server, owner, owner_browser):
    folder_id = add_meeting(owner, folder="Clients").folder_id
    default_key = owner_browser.send("POST", API_PATH, json={}).json()
    assert (default_key["mcpScopes"], default_key["upload"], default_key["allMeetings"]) == (["mcp:read"], False, True)
    body = {"name": "Sync", "mcpScopes": ["mcp:read", "mcp:append"], "folders": ["clients"], "upload": True}
    created = owner_browser.send("POST", API_PATH, json=body)
    key = created.json()
    secret = key.pop("secret")
    assert (created.status_code, key) == (201, key | body | {"folders": [folder_id], "allMeetings": False})

    listed = owner_browser.get(API_PATH)
    assert listed.json()["keys"][1] == key
    assert secret not in listed.text
    assert "csrftoken" in listed.headers["set-cookie"]
    assert post_rpc(server, secret).status_code == 200
    assert [owner_browser.send("DELETE", f"{API_PATH}/{key['id']}").status_code for _ in range(2)] == [200, 404]
    assert post_rpc(server, secret).status_code == 401


def test_invalid_json_body_creates_no_key(owner_browser):
    invalid_cases = [{"mcpScopes": scopes} for scopes in ([], ["mcp:write"], ["mcp:read", "admin"], "mcp:read", None)]
    for overrides in [*invalid_cases, {"name": "n" * 101}, {"folders": []}, {"upload": "yes"}, {"scopes": []}]:
        response = owner_browser.send("POST", API_PATH, json=overrides)
        assert (response.status_code, response.json()["error"]["field"]) == (400, *overrides), overrides
    assert owner_browser.send("POST", API_PATH, json={"folders": ["Nowhere\0"]}).status_code == 404
    for body in (b"[]", b"{", b"\xff", b'{"name": "\\ud800"}'):
        assert owner_browser.send("POST", API_PATH, content=body).json()["error"]["code"] == "invalid_json"
    assert not ApiKey.objects.exists()


def test_only_the_signed_in_owner_manages_keys(server, owner, outsider, owner_browser):
    key, secret = create_key(owner, name="Sync", level=Level.WRITE)
    outsider_browser = HttpBrowser(outsider)
    assert http.get(server + API_PATH, headers=build_auth_headers(secret)).status_code == 401
    assert HttpBrowser().send("POST", API_PATH, json={}).status_code == 401
    assert (
        owner_browser.http.post(API_PATH, json={}).status_code
        == owner_browser.http.delete(f"{API_PATH}/{key.pk}").status_code
        == 403
    )
    assert outsider_browser.get(API_PATH).json() == {"keys": []}
    assert "Sync" not in outsider_browser.get(PAGE_PATH).text
    for method, path in (
        ("DELETE", f"{API_PATH}/{key.pk}"),
        ("GET", f"{PAGE_PATH}/{key.pk}"),
        ("POST", f"{PAGE_PATH}/{key.pk}/revoke"),
    ):
        assert outsider_browser.send(method, path).status_code == 404
    assert list(filter_active_keys(owner)) == [key]


def test_revoked_key_is_purged_after_the_activity_retention_period(owner):
    retained = [create_key(owner)[0] for _ in range(2)]
    revoke_key(owner, retained[1].pk)
    ApiKey.objects.filter(pk=create_key(owner)[0].pk).update(revoked_at=timezone.now() - timedelta(days=91))
    purge_revoked_keys()
    assert set(ApiKey.objects.all()) == set(retained)
