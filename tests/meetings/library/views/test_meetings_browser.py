"""The meeting page in Chromium."""

import re
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from meetings.library.services.documents import attach_file
from meetings.library.views import meetings
from meetings.services.meetings import append_notes, create_draft, organize_meeting
from meetings.summaries.content import UnverifiedFinding
from meetings.summaries.services import save_summary
from meetings.transcripts.services import correct_transcript
from tests.support.browser import list_accessibility_violations, sign_in
from tests.support.fake_model import build_summary_response, serve_fake_model
from tests.support.fake_speech import encode_wav, generate_tone, serve_fake_speech_endpoint
from tests.support.imports import import_one_file
from tests.support.library import add_meeting, run_jobs

XSS_PAYLOAD = '<img src=x id=injected>"{{7}}'
LONG_TIMEOUT = {"timeout": 20_000}


@pytest.fixture
def page(page, owner):
    sign_in(page, owner)
    return page


def press_enter(page, role, name):
    page.get_by_role(role, name=name, exact=True).press("Enter")


def test_time_link_opens_a_long_meeting_at_its_turn(page, owner, access, monkeypatch):
    monkeypatch.setattr(meetings, "MAX_INLINE_TIMELINE_TURNS", 500)
    lines = [(f"Guest {n % 3}x", f"Remark number {n} is made.") for n in range(1000)]
    lines[900] = ("Ana", "We go round again. " * 400 + "The hangar is sold. " + "And on we go. " * 100)
    meeting = add_meeting(owner, lines=lines)
    save_summary(
        access, meeting.pk, 0, "Long.", [], {"decisions": [UnverifiedFinding("Sell it", "The hangar is sold")]}
    )
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    # Turns start 5 seconds apart, so this time is inside turn 500.
    page.goto(f"/meetings/{meeting.pk}?t=2502")
    highlighted = page.locator(".highlighted")
    expect(highlighted).to_contain_text("number 500 is")
    expect(highlighted).to_be_in_viewport(ratio=1)
    expect(page.locator(".timeline li")).to_have_count(4, **LONG_TIMEOUT)

    highlighted.get_by_role("button").press("Enter")
    expect(highlighted).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").endswith(f"/meetings/{meeting.pk}?t=2500.0")

    # Loading earlier turns doesn't move the visible ones.
    page.locator("#turns").evaluate("turns => turns.scrollTo(0, 0)")
    page.get_by_text("number 371 is").wait_for(state="attached")
    expect(page.get_by_text("number 471 is")).to_be_in_viewport()
    page.locator("#turns").evaluate("turns => turns.scrollTo(0, turns.scrollHeight)")
    page.get_by_text("number 699 is").wait_for(state="attached")

    page.locator(".evidence").press("Enter")
    expect(highlighted.locator("mark")).to_have_text("The hangar is sold", **LONG_TIMEOUT)
    expect(highlighted.locator("mark")).to_be_in_viewport()
    expect(page).to_have_url(re.compile(r"\?t=4500.0$"))

    page.get_by_role("slider").press("Home")
    expect(highlighted).to_contain_text("number 0 is", **LONG_TIMEOUT)
    page.get_by_role("slider").press("ArrowRight")
    expect(highlighted).to_contain_text("number 2 is", **LONG_TIMEOUT)
    page.get_by_role("searchbox").fill("NUMBER 777")
    expect(page.locator(".turn")).to_have_count(1, **LONG_TIMEOUT)
    page.locator(".timestamp").press("Enter")
    expect(highlighted).to_contain_text("number 777 is", **LONG_TIMEOUT)


def test_transcript_follows_the_player(page, owner, access):
    meeting = add_meeting(owner, lines=[("Ana", f"Remark number {n} is made.") for n in range(130)])
    import_one_file(access, "call.wav", encode_wav(generate_tone(650, rate=8000), 8000), into=meeting.pk)
    page.goto(f"/meetings/{meeting.pk}")
    player, playing = page.locator("audio"), page.locator(".playing")
    page.get_by_role("link", name="00:10").click()
    expect(playing).to_contain_text("number 2 is", **LONG_TIMEOUT)
    # Seek beyond the loaded turns.
    player.evaluate("player => { player.playbackRate = 0.1; player.currentTime = 600 }")
    expect(playing).to_contain_text("number 120 is", **LONG_TIMEOUT)
    expect(playing).to_be_in_viewport()
    page.mouse.wheel(0, -900)
    expect(playing).not_to_be_in_viewport()
    press_enter(page, "button", "Follow the recording")
    expect(playing).to_be_in_viewport()


def test_keyboard_edits_keep_the_transcript_position_and_the_input(page, access, meeting, settings):
    run_jobs()
    page.goto(f"/meetings/{meeting.pk}?t=15")
    press_enter(page, "link", "Name speakers")
    page.get_by_label("Speaker 3").fill("Dao")
    page.keyboard.press("Enter")
    expect(page.locator(".highlighted .speaker-name")).to_have_text("Dao", **LONG_TIMEOUT)

    press_enter(page, "link", "Write notes")
    page.get_by_role("textbox", name="Notes", exact=True).fill("Typed at length")
    append_notes(access, meeting.pk, "From the assistant")
    press_enter(page, "button", "Save")
    expect(page.get_by_label("The notes as they are now")).to_have_value("From the assistant", **LONG_TIMEOUT)
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.keyboard.press("Escape")
    press_enter(page, "button", "Save")
    expect(page.locator(".prose").last).to_have_text("Typed at length", **LONG_TIMEOUT)

    with serve_fake_model(settings) as model:
        item = {"text": "Send the forecast", "quote": "I can send the revised forecast"}
        model.set_responses(build_summary_response("Travel is capped.", action_items=[item]))
        page.reload()
        press_enter(page, "link", "New summary")
        page.get_by_role("radio", name="Stand-up").check()
        press_enter(page, "button", "Write the summary")
        page.get_by_text("A summary is being written").wait_for()
        run_jobs()
        expect(page.locator("#insights")).to_contain_text("Written by fake · Stand-up", **LONG_TIMEOUT)
    checkbox = page.get_by_role("checkbox", name="Send the forecast")
    checkbox.press("Space")
    expect(checkbox).to_be_checked(**LONG_TIMEOUT)
    expect(checkbox).to_be_focused()


def test_recording_uploaded_to_a_draft_is_transcribed(page, access, settings):
    page.goto(f"/meetings/{create_draft(access, uuid4(), 'Monday')}")
    assert list_accessibility_violations(page) == []
    with serve_fake_speech_endpoint(settings):
        press_enter(page, "link", "Add a transcript or recording")
        # Larger than the body limit of paths outside /upload/.
        file = {"name": "call.wav", "mimeType": "audio/wav", "buffer": encode_wav(generate_tone(40))}
        page.get_by_label("File", exact=True).set_input_files(file)
        press_enter(page, "button", "Add")
        page.get_by_text("being transcribed").wait_for()
        run_jobs()
    page.locator(".turn", has_text="zebrafish").wait_for()


def test_markup_is_escaped_and_axe_finds_no_violations(page, owner, access):
    lines = [(XSS_PAYLOAD, f"Said {XSS_PAYLOAD} twice"), *((f"Guest {n}x", "Hello") for n in range(11))]
    meeting = add_meeting(owner, XSS_PAYLOAD, lines, folder=XSS_PAYLOAD)
    run_jobs()
    image = f"{XSS_PAYLOAD}\n\n![chart](/static/injected.png)"
    findings = dict.fromkeys(
        ["decisions", "open_questions", "action_items"],
        (UnverifiedFinding(XSS_PAYLOAD, "twice", assignee=XSS_PAYLOAD),),
    )
    save_summary(access, meeting.pk, 0, image, [XSS_PAYLOAD], findings)
    correct_transcript(access, meeting.pk, 1, "Said", XSS_PAYLOAD)
    append_notes(access, meeting.pk, image)
    organize_meeting(access, meeting.pk, add_tags=[XSS_PAYLOAD])
    attach_file(access, meeting.pk, f"{XSS_PAYLOAD}.md", XSS_PAYLOAD.encode())
    run_jobs()
    page.goto(f"/meetings/{meeting.pk}?t=0")
    for selector in (
        "h1",
        ".breadcrumbs",
        ".tag",
        ".timeline",
        ".highlighted",
        ".prose",
        ".topics",
        ".decisions",
        ".todos",
    ):
        expect(page.locator(selector).first).to_contain_text(XSS_PAYLOAD)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert list_accessibility_violations(page) == []
    for link in ("Name speakers", "Correct text", "Versions", f"{XSS_PAYLOAD}.md"):
        press_enter(page, "link", link)
        expect(page.get_by_role("dialog")).to_contain_text(XSS_PAYLOAD, **LONG_TIMEOUT)
        assert page.locator("main img, #injected").count() == 0
        assert list_accessibility_violations(page) == []
        page.keyboard.press("Escape")
        expect(page.get_by_role("link", name=link, exact=True)).to_be_focused()
