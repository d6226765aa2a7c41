"""One member's path from a new install to a revoked key. The `page` fixture fails on any console error."""

from playwright.sync_api import expect

from accounts.services import links
from audinote_common.db.write_buffer import flush_write_buffers
from meetings.models import Meeting
from tests.accounts.conftest import PASSWORD
from tests.support.clients import post_rpc, post_tool_call

# Enough turns that the search match is far down the page.
FILLER_LINES = [(f"Speaker {number % 2 + 1}", f"Item {number} on the list is unchanged.") for number in range(100)]
LINES = [*FILLER_LINES, ("Speaker 2", "The lighthouse project ships in March."), *FILLER_LINES[:20]]
CUES = (
    f"{index // 6:02}:{index % 6}0.000 --> {index // 6:02}:{index % 6}8.000\n<v {speaker}>{text}"
    for index, (speaker, text) in enumerate(LINES)
)
FILE = {"name": "Planning.vtt", "mimeType": "text/vtt", "buffer": "\n\n".join(["WEBVTT", *CUES]).encode()}


def test_first_run_import_search_speaker_naming_and_key_lifecycle(page, server):
    def click_control(role, name):
        page.get_by_role(role, name=name, exact=True).click()

    page.goto(links.issue_first_run_url())
    page.get_by_label("Email").fill("mina@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    click_control("button", "Create account")
    page.wait_for_url("/")

    with page.expect_file_chooser() as chooser:
        click_control("link", "Choose files")
    chooser.value.set_files(FILE)
    page.locator("#import").get_by_role("button", name="Import", exact=True).press("Enter")
    page.get_by_text("121 turns").wait_for()
    with page.expect_event("load"):
        click_control("button", "Done")

    page.get_by_role("searchbox").press_sequentially("lighth")
    page.locator(".passage", has=page.locator("mark", has_text="lighthouse")).click()
    meeting = Meeting.objects.get()
    page.wait_for_url(f"/meetings/{meeting.pk}?t=1000")
    turn = page.locator(".turn.highlighted")
    expect(turn).to_contain_text("lighthouse")
    expect(turn).to_be_in_viewport()

    click_control("link", "Name speakers")
    page.get_by_role("dialog").get_by_label("Speaker 2").fill("Ben Cho")
    click_control("button", "Save")
    page.locator(".turn .speaker-name", has_text="Ben Cho").first.wait_for()

    click_control("link", "Account")
    click_control("link", "API keys")
    page.get_by_label("Name", exact=True).fill("My assistant")
    click_control("button", "Create key")
    secret = page.locator("#secret").inner_text()
    assert "Ben Cho" in post_tool_call(server, secret, "search_meetings", query="lighthouse").text
    flush_write_buffers()

    click_control("link", "API keys")
    click_control("link", "Activity")
    page.get_by_role("row").filter(has_text="search_meetings").get_by_role("link", name="Planning").wait_for()
    page.once("dialog", lambda dialog: dialog.accept())
    click_control("button", "Revoke")
    page.get_by_text("The key is revoked").wait_for()
    assert post_rpc(server, secret).status_code == 401
