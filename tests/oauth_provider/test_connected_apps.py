"""The Connected Apps page and the activity page of a connection."""

from accounts.access import Level
from accounts.services import activity
from audinote_common.db.write_buffer import flush_write_buffers
from benchmarks.fixtures import create_connection
from meetings.constants import Status
from meetings.models import Meeting
from tests.support.library import add_meeting, build_key_access
from tests.support.oauth import HttpBrowser, is_access_token_valid

PAGE_PATH = "/account/connections"


def test_page_lists_level_folder_scope_and_last_use(owner, owner_browser):
    add_meeting(owner, folder="Clients/Acme")
    _, tokens = create_connection(owner, Level.APPEND, folders=["Acme"], name="<i>Helper</i>")
    page = owner_browser.get(PAGE_PATH).text
    for text in ("&lt;i&gt;Helper", "Unverified", "Read and add", "Clients / Acme", "on your device", "Never"):
        assert text in page
    assert is_access_token_valid(tokens)
    flush_write_buffers()
    assert "Never" not in owner_browser.get(PAGE_PATH).text


def test_activity_page_names_only_visible_meetings_and_works_after_revocation(owner, outsider, owner_browser, connect):
    kept, deleted = add_meeting(owner, "Kept <plans>"), add_meeting(owner, "Deleted plans")
    foreign = add_meeting(outsider, "Foreign plans")
    connection, tokens = create_connection(owner)
    assistant = connect(tokens["access_token"])
    for meeting in (kept, deleted, foreign):
        assistant.try_call("get_meeting", meeting_id=meeting.pk)
    activity.record_activity(
        build_key_access(owner.pk, credential=connection.credential), "get_summary", [foreign.pk], "ok"
    )
    flush_write_buffers()
    Meeting.objects.filter(pk=deleted.pk).update(status=Status.DELETING)
    assert {owner_browser.post(f"{PAGE_PATH}/{connection.pk}/disconnect").status_code for _ in range(2)} == {302}

    assert f"{PAGE_PATH}/{connection.pk}" in owner_browser.get(PAGE_PATH).text
    page = owner_browser.get(f"{PAGE_PATH}/{connection.pk}").text
    assert (page.count("get_meeting"), page.count("Missing or out of scope")) == (3, 1)
    assert "Kept &lt;plans&gt;" in page
    assert "Deleted plans" not in page
    assert "Foreign plans" not in page


def test_activity_is_paginated(owner, owner_browser):
    connection, _ = create_connection(owner)
    for _ in range(51):
        activity.record_activity(build_key_access(owner.pk, credential=connection.credential), "get_credits", [], "ok")
    flush_write_buffers()
    pages = [
        owner_browser.get(f"{PAGE_PATH}/{connection.pk}", params={"page": number}) for number in (1, 2, "x", 10**30)
    ]
    assert [page.text.count("get_credits") for page in pages] == [50, 1, 50, 1]


def test_only_the_owner_can_see_or_revoke_a_connection(owner, owner_browser, outsider_browser):
    connection, tokens = create_connection(owner, name="Helper")
    path = f"{PAGE_PATH}/{connection.pk}"
    assert "Helper" not in outsider_browser.get(PAGE_PATH).text
    assert outsider_browser.get(path).status_code == outsider_browser.post(f"{path}/disconnect").status_code == 404
    assert HttpBrowser().get(path).status_code == 302
    assert owner_browser.get(f"{path}/disconnect").status_code == 405
    assert owner_browser.http.post(f"{path}/disconnect").status_code == 403
    assert is_access_token_valid(tokens)
