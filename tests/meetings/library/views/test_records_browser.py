"""The pages for people, to-dos, the recap, summary templates and account data, in Chromium."""

from datetime import date
from zipfile import ZipFile

from playwright.sync_api import expect

from accounts import credits
from meetings.people.services import PersonFields, import_people, save_person
from meetings.summaries.models import Todo
from meetings.summaries.services import create_template
from meetings.summaries.todos import create_todo
from tests.support.browser import list_accessibility_violations, sign_in
from tests.support.library import add_meeting, assign_plan, run_jobs
from tests.support.summaries import write_summary

MARKUP = '"><img src=x class=planted>'


def check_both_schemes(page):
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert list_accessibility_violations(page) == [], (page.url, scheme)


def test_todo_is_added_completed_edited_and_deleted_by_keyboard(page, owner):
    sign_in(page, owner)
    page.goto("/todos")
    page.get_by_label("What needs doing").fill("Book the room")
    page.keyboard.press("Enter")
    page.wait_for_selector(".todo")
    page.wait_for_load_state()
    checkbox = page.get_by_role("checkbox", name="Book the room")
    checkbox.press("Space")
    expect(checkbox).to_be_checked()
    expect(checkbox).to_be_focused()
    expect(page.locator("#count-done")).to_have_text("1")

    edit_link, description = page.get_by_role("link", name="Edit"), page.locator(".editing [name=description]")
    page.keyboard.press("Tab")
    for text, key in (("Never mind", "Escape"), ("Book the hall", "Enter")):
        expect(edit_link).to_be_focused()
        page.keyboard.press("Enter")
        expect(description).to_be_focused()
        expect(description).to_have_value("Book the room")
        description.fill(text)
        page.keyboard.press(key)
    expect(edit_link).to_be_focused()
    assert Todo.objects.values_list("description", "status").get() == ("Book the hall", "done")

    page.keyboard.press("Enter")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").press("Enter")
    expect(page.get_by_text("To-do deleted.")).to_be_visible()
    assert not Todo.objects.exists()


def test_people_are_filtered_while_typing(page, owner, access):
    import_people(access, [PersonFields(name="Ana Ruiz"), PersonFields(name="Ben Cho")])
    sign_in(page, owner)
    page.goto("/people")
    page.get_by_role("searchbox").press_sequentially("ben")
    expect(page.locator("#people-results li a")).to_have_text(["Ben Cho"])
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_markup_is_escaped_and_axe_finds_no_violations(page, owner, access, settings):
    settings.AUDINOTE_LLM_URL, settings.AUDINOTE_LLM_MODEL = "https://llm.example.com/v1", MARKUP
    assign_plan(owner, monthly_minutes=60)
    meeting = add_meeting(owner, MARKUP, [(MARKUP, f"We will send {MARKUP} today."), (f"{MARKUP} Jr", "Good.")])
    credits.charge_minutes(owner.pk, 1, meeting.jobs.first().reference)
    findings = [{"text": MARKUP, "quote": f"will send {MARKUP} today"}]
    summary = f"{MARKUP} ![chart](https://example.com/pixel.png)"
    write_summary(
        access, meeting, summary, [MARKUP], decisions=findings, open_questions=findings, action_items=findings
    )
    todo, _ = create_todo(access, MARKUP, assignee=MARKUP, due_on=date(2020, 1, 1))
    fields = dict.fromkeys(["name", "title", "company", "phone", "notes"], MARKUP)
    person = save_person(access, None, PersonFields(**fields, tags=[MARKUP]))
    template = create_template(access, MARKUP, MARKUP, MARKUP)
    sign_in(page, owner)
    for url in (
        "/people",
        f"/people/{person.pk}",
        f"/people/{person.pk}/edit",
        "/todos",
        f"/todos/{todo.pk}/edit",
        "/recap?day=2026-09-18",
        "/templates",
        f"/templates/{template.pk}/edit",
        "/account/credits/",
    ):
        page.goto(url)
        assert "class=planted" in page.content(), url
        assert page.locator(".planted, main img").count() == 0, url
        check_both_schemes(page)


def test_account_is_exported_then_deleted(page, owner, meeting):
    owner.set_password("seven quiet herons")
    owner.save()
    sign_in(page, owner)
    page.goto("/account/data/")
    check_both_schemes(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the zip").press("Enter")
    assert any("Budget review" in name for name in ZipFile(download.value.path()).namelist())
    page.get_by_role("link", name="Erase my account").press("Enter")
    page.get_by_label("Password").fill("seven quiet herons")
    page.keyboard.press("Enter")
    page.get_by_label("Type your email address").fill(owner.email)
    page.wait_for_load_state()
    check_both_schemes(page)
    page.keyboard.press("Enter")
    expect(page.get_by_text("is being erased")).to_be_visible()
    run_jobs()
