"""The meeting list and the import dialog in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from meetings.library.exports.archive import iterate_export_files
from meetings.library.selectors import meeting_list
from meetings.models import Meeting
from meetings.selectors.folders import FolderTree
from meetings.selectors.tags import list_meeting_tags
from meetings.services.deletion import trash_meeting
from meetings.services.meetings import organize_meeting
from tests.support.browser import list_accessibility_violations, sign_in
from tests.support.imports import ZOOM_CHAT, build_vtt, write_files
from tests.support.library import add_meeting

MARKUP = "<img src=x id=planted>\"'&amp;"
expect.set_options(timeout=20_000)


@pytest.fixture
def page(page, owner):
    sign_in(page, owner)
    page.on("dialog", lambda dialog: dialog.accept())
    return page


def press_enter(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).press("Enter")


def build_transcript_file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": f"Ana: {text}\nBen: Agreed.\nAna: Good.\n".encode()}


def test_search_selection_and_bulk_actions_work_by_keyboard(page, owner, monkeypatch):
    monkeypatch.setattr(meeting_list, "LIST_PAGE_SIZE", 2)
    meetings = [add_meeting(owner), add_meeting(owner), add_meeting(owner, "Hiring", [("Dao", "Two engineers.")])]
    page.goto("/")
    page.keyboard.type("/engin")
    expect(page.locator(".passage mark")).to_have_text(["engineers"])
    expect(page.locator(".passage")).to_have_attribute("href", f"/meetings/{meetings[2].pk}?t=0")
    expect(page.locator("#announcer")).to_have_text("1 meeting found")
    expect(page).to_have_url("/?q=engin")
    page.keyboard.press("Escape")

    press_enter(page, "Show more", "link")
    expect(page.locator(".meetings h2 a").nth(2)).to_be_focused()
    page.locator("[name=meeting]").first.press("Space")
    page.locator("[name=meeting]").last.click(modifiers=["Shift"])
    expect(page.get_by_text("3 selected")).to_be_visible()
    page.locator(".bulk-actions summary", has_text="Tag").press("Enter")
    expect(page.get_by_label("Tag name")).to_be_focused()
    page.keyboard.type("Q3\n")
    expect(page.get_by_text("Tagged 3 meetings.")).to_be_visible()
    assert [list_meeting_tags(meeting.pk) for meeting in meetings] == [["Q3"]] * 3

    press_enter(page, "New folder", "link")
    expect(page.get_by_role("textbox", name="Name", exact=True)).to_be_focused()
    page.keyboard.type("a/b\n")
    expect(page.locator("#dialog .errorlist")).to_contain_text("no slash")
    page.get_by_role("textbox", name="Name", exact=True).fill("Board")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Board")

    page.goto("/")
    page.get_by_label("Select all", exact=True).press("Space")
    page.get_by_label("Select all 3").press("Space")
    press_enter(page, "Trash")
    press_enter(page, "Undo")
    expect(page.get_by_text("Restored 3 meetings.")).to_be_visible()


def drop_path(page, path):
    devtools = page.context.new_cdp_session(page)
    drag_data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": event_type, "x": 600, "y": 300, "data": drag_data})


def test_dropped_files_upload_only_on_submit_and_an_export_counts_only_meetings(page, owner, access, tmp_path):
    folder_id = add_meeting(owner, folder="Inbox").folder_id
    call = tmp_path / "2026-05-14 10.00.02 Weekly sync 81234567890"
    write_files(call, {"closed_caption.vtt": build_vtt(), "chat.txt": ZOOM_CHAT, "@eaDir/chat.txt": b"\0"})
    uploads = []
    page.on("request", lambda request: request.method == "POST" and uploads.append(request.url))
    page.goto("/")
    drop_path(page, call)
    expect(page.get_by_text("Files ready to import: 2")).to_be_visible()
    page.get_by_label("Keep from assistants").check()
    page.get_by_label("Into").select_option(folder_id)
    assert uploads == []
    press_enter(page, "Import")
    expect(page.locator(".outcome-counts .badge:visible")).to_have_text(["1 imported"])
    meeting = Meeting.objects.get(title="Weekly sync")
    assert (meeting.private, meeting.folder_id, meeting.chat_messages.count()) == (True, folder_id, 2)

    write_files(tmp_path / "export", {name: file.read() for name, file in iterate_export_files(access)})
    page.goto("/")
    drop_path(page, tmp_path / "export")
    press_enter(page, "Import")
    expect(page.locator(".outcome-counts .badge:visible")).to_have_text(["2 already there"])


def test_dropped_files_and_directories_are_imported_with_a_report(page, owner, access, tmp_path):
    folder_id = add_meeting(owner, folder="Inbox").folder_id
    for number in range(7):
        path = tmp_path / "calls" / ("Sales" if number else "") / f"2026-03-0{number + 1} call.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(build_transcript_file("", f"Point {number}.")["buffer"])
    for ignored_name in (".hidden", "Thumbs.db"):
        (tmp_path / "calls" / ignored_name).write_text("left out")
    (tmp_path / "calls" / "empty.vtt").touch()
    page.goto(f"/?folder={folder_id}")
    drop_path(page, tmp_path / "calls")
    press_enter(page, "Import")
    expect(page.locator(".outcome-counts .badge:visible")).to_have_text(["7 imported", "1 not imported"])
    expect(page.locator(".report > li").first).to_contain_text("empty.vtt")
    expect(page.locator(".report")).to_contain_text("2 Mar 2026, from the file’s name")

    page.route("**/upload/meetings", lambda route: route.fulfill(status=204))
    page.locator("[type=file]").set_input_files(build_transcript_file("lost.txt", "Hello."))
    press_enter(page, "Import")
    expect(page.locator(".report")).to_contain_text("The upload did not finish")
    press_enter(page, "Done")
    expect(page.locator(".total")).to_have_text("8 meetings")
    sales = FolderTree.load_visible(access).get_folder("/Inbox/Sales")
    assert Meeting.objects.filter(folder=sales.id).count() == 6


def test_markup_is_escaped_and_axe_finds_no_violations(page, owner, access):
    def check_page():
        assert page.locator("#planted").count() == 0
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert list_accessibility_violations(page) == [], (page.url, scheme)

    page.goto("/")
    check_page()
    lines = [(MARKUP, f"The budget is {MARKUP} this year."), (f"B {MARKUP}", "A fine budget.")]
    archived, trashed = (add_meeting(owner, f"Budget {MARKUP}", lines, folder=MARKUP) for _ in range(2))
    organize_meeting(access, archived.pk, add_tags=[MARKUP], archived=True)
    trash_meeting(access, trashed.pk)

    page.goto("/?q=budget&sort=newest")
    for selector in (".passage", ".title-row h2", ".meta", ".title-row .chips", ".sidebar"):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
    page.get_by_label("Select all", exact=True).check()
    page.locator(".bulk-actions summary").first.click()
    check_page()

    press_enter(page, "Import", "link")
    files = [
        build_transcript_file("<img src=x id=planted>.txt", "Hello."),
        {**build_transcript_file("<b id=planted>.vtt", ""), "buffer": b""},
    ]
    page.locator("[type=file]").set_input_files(files)
    check_page()
    press_enter(page, "Import")
    expect(page.locator(".report > li")).to_have_text([re.compile("<b id=planted>"), re.compile("<img src=x")])
    check_page()

    page.goto(f"/archive?folder={archived.folder_id}")
    press_enter(page, "Edit folder", "link")
    expect(page.get_by_role("textbox", name="Name", exact=True)).to_have_value(MARKUP)
    check_page()

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/trash")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    press_enter(page, "Folders, tags, archive and trash")
    check_page()
    page.keyboard.press("Escape")
    press_enter(page, "Empty the trash")
    expect(page.get_by_text("Deleted 1 meeting for good.")).to_be_visible()
