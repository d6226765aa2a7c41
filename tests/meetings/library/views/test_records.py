"""The pages for people, to-dos, the recap and summary templates, without JavaScript."""

import re
from datetime import UTC, date, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from accounts import credits
from accounts.access import Access
from meetings.library.selectors import overviews
from meetings.library.urls import record_patterns
from meetings.library.views import common, people, summaries, todos
from meetings.people.models import Person
from meetings.people.services import PersonFields, import_people, save_person, set_speaker_name
from meetings.services.deletion import trash_meeting
from meetings.summaries.models import Template, Todo
from meetings.summaries.selectors import get_summary_preference
from meetings.summaries.services import create_template, set_summary_preference, update_template
from meetings.summaries.todos import create_todo, update_todo
from tests.support.library import add_meeting, assign_plan, snapshot_database
from tests.support.summaries import FORECAST_TASK, PRICING_QUESTION, TRAVEL_DECISION, write_summary


def create_records(access, meeting, name="Ana Ruiz"):
    """Create a person, a to-do and a template, and return their ids by URL parameter name."""
    write_summary(
        access,
        meeting,
        decisions=[TRAVEL_DECISION],
        open_questions=[PRICING_QUESTION],
        action_items=[FORECAST_TASK | {"assignee": "Ana Ruiz"}],
    )
    credits.grant_minutes(access.owner_id, 5)
    return {
        "person_id": save_person(access, None, PersonFields(name=name)).pk,
        "todo_id": meeting.todos.get().pk,
        "template_id": create_template(access, "Board minutes", "", "Be brief.").pk,
    }


def iter_urls(ids):
    for route in record_patterns:
        names = route.pattern.converters
        yield reverse(route.name, kwargs={name: ids[name] for name in names}), bool(names)


def get_form_values(owner_client, url):
    """Return the initial value of each field of the form at `url`."""
    return {field.name: field.value() or "" for field in owner_client.get(url).context["form"]}


def test_another_member_cannot_read_or_change_the_records(owner_client, access, meeting, outsider):
    ids = create_records(access, meeting)
    forms = {url: get_form_values(owner_client, url) for url, _ in iter_urls(ids) if url.endswith("/edit")}
    owner_client.force_login(outsider)
    before = snapshot_database()
    for url, has_id in iter_urls(ids):
        response = owner_client.get(url)
        assert not re.search("Ana Ruiz|Ben Cho|Budget review|forecast|Board minutes", response.text), url
        if has_id:
            assert response.status_code in (404, 405), url
            for headers in ({}, {"HX-Request": "true"}):
                owner_client.post(
                    url, forms.get(url, {}) | {"name": "X", "description": "X", "status": "done"}, headers=headers
                )
    owner_client.post("/templates/preference", {"template_id": ids["template_id"]})
    assert "Be brief" not in owner_client.get("/templates/new", {"copy": ids["template_id"]}).text
    after = snapshot_database()
    assert {name for name in before if before[name] != after[name]} <= {"sessions.Session"}
    owner_client.logout()
    assert all(owner_client.post(url).url.startswith("/account/login/") for url, _ in iter_urls(ids))


@pytest.mark.parametrize("value", ["\0", "9" * 5000, "0001-01-01", "9999-12-31", "a " * 3000, "%_\\'", "\x01"], ids=len)
def test_malformed_input_returns_the_expected_status(owner_client, access, meeting, value):
    params = dict.fromkeys(["q", "page", "day", "status", "assignee", "name", "copy"], value)
    data = dict.fromkeys(["description", "due_on", "email", "tags", "instructions", "template_id", "revision"], value)
    ids = create_records(access, meeting)
    # By URL name: the statuses of a GET with `params`, a GET with a cursor, and a POST.
    expected = {pattern.name: (200, 200, 200) for pattern in record_patterns}
    expected |= dict.fromkeys(["people", "person"], (200, 302, 200))
    expected["account_erase"] = (302, 302, 302)
    expected["account_export"] = (405, 405, 200)
    actions = "person_from_speaker person_delete todo_status todo_delete summary_preference template_delete"
    expected |= dict.fromkeys(actions.split(), (405, 405, 302))
    if value in ("0001-01-01", "9999-12-31", "%_\\'"):
        # The value is a valid name, description and instructions.
        expected["template_new"] = (200, 200, 302)
    statuses = {}
    for name, (url, _) in zip(expected, iter_urls(ids), strict=True):
        responses = (
            owner_client.get(url, params),
            owner_client.get(url, {"cursor": value}),
            owner_client.post(url, params | data),
        )
        statuses[name] = tuple(response.status_code for response in responses)
    assert statuses == expected


def test_query_count_does_not_grow_with_the_records(owner_client, owner, access, meeting):
    assign_plan(owner, monthly_minutes=100)
    ids = create_records(access, meeting)

    def count_queries():
        query_counts = {}
        for url, _ in iter_urls(ids):
            with CaptureQueriesContext(connection) as queries:
                owner_client.get(url)
            query_counts[url] = len(queries)
        return query_counts

    initial_counts = count_queries()
    for number in range(4):
        create_records(access, add_meeting(owner), f"Guest {number}")
    assert count_queries() == initial_counts
    assert max(initial_counts.values()) <= 12


def test_adding_a_speaker_twice_creates_one_person(owner_client, owner, meeting):
    add_meeting(owner, "Pricing", [("ana ruiz", "Hello.")])
    speakers = owner_client.get("/people").context["unlinked_speakers"]
    assert [(row["name_key"], row["meeting_count"]) for row in speakers] == [("ana ruiz", 2), ("ben cho", 1)]
    for _ in range(2):
        owner_client.post("/people/from-speaker", {"name": "Ana Ruiz"})
    context = owner_client.get("/people").context
    assert [(row["name"], row["meeting_count"]) for row in context["people"]] == [("Ana Ruiz", 2)]
    assert [row["display_name"] for row in context["unlinked_speakers"]] == ["Ben Cho"]


def test_people_are_searched_and_paginated(owner_client, access, monkeypatch):
    monkeypatch.setattr(people, "PAGE_SIZE", 2)
    import_people(access, [PersonFields(name=name, company="" if name == "B" else "Acme") for name in "ABCD"])
    first = owner_client.get("/people", {"q": "acme"}).context
    second = owner_client.get("/people", {"q": "acme", "cursor": first["next_cursor"]}).context
    assert [row["name"] for row in first["people"] + second["people"]] == ["A", "C", "D"]
    assert second["next_cursor"] is None


def test_a_person_is_added_edited_and_deleted(owner_client, meeting):
    data = {"name": "Ana Ruiz", "email": "nowhere", "tags": "vip, finance", "notes": "Likes\r\nlong walks"}
    rejected = owner_client.post("/people/new", data)
    assert list(rejected.context["form"].errors) == ["email"]
    assert "long walks" in rejected.text
    url = owner_client.post("/people/new", data | {"email": "ana@example.com"}).url
    assert "Budget review" in owner_client.get(url).text
    owner_client.post(f"{url}/edit", get_form_values(owner_client, f"{url}/edit") | {"name": "Ana Ruiz-Lee"})
    assert Person.objects.values_list("tags", "notes").get() == (["vip", "finance"], "Likes\nlong walks")
    owner_client.post(f"{url}/delete")
    assert owner_client.get(url).status_code == 404
    assert meeting.speakers.filter(name="Ana Ruiz-Lee").exists()


def test_forms_do_not_overwrite_a_concurrent_change(owner_client, access, meeting):
    ids = create_records(access, meeting)
    person, todo, template = ids.values()
    for url, model, field, change_concurrently in [
        (
            f"/people/{person}/edit",
            Person,
            "notes",
            lambda: import_people(access, [PersonFields(name="Ana Ruiz", notes="Theirs")]),
        ),
        (f"/todos/{todo}/edit", Todo, "description", lambda: update_todo(access, todo, description="Theirs")),
        (
            f"/templates/{template}/edit",
            Template,
            "instructions",
            lambda: update_template(access, template, "A", "", "Theirs"),
        ),
    ]:
        data = get_form_values(owner_client, url) | {field: "Mine alone"}
        change_concurrently()
        rejected = owner_client.post(url, data)
        assert all(text in rejected.text for text in ("Theirs", "Mine alone", "nothing was saved"))
        assert getattr(model.objects.get(), field) == "Theirs"
        owner_client.post(url, data | {"revision": rejected.context["form"]["revision"].value()})
        assert getattr(model.objects.get(), field) == "Mine alone"


def test_person_todos_match_by_speaker_link_then_by_name(owner_client, access, meeting):
    ana, namesake = (save_person(access, None, PersonFields(name="Ana")) for _ in range(2))
    write_summary(access, meeting, action_items=[FORECAST_TASK])
    set_speaker_name(access, meeting.pk, "Speaker 3", None, ana.pk)
    create_todo(access, "By name", assignee="ana")
    create_todo(access, "Another's", assignee="Diana")
    update_todo(access, create_todo(access, "Finished", assignee="Ana")[0].pk, status="done")
    for person, expected in ((ana, [FORECAST_TASK["text"], "By name"]), (namesake, ["By name"])):
        assert [todo["description"] for todo in owner_client.get(f"/people/{person.pk}").context["todos"]] == expected


def test_open_todos_are_grouped_by_due_date(owner_client, access, monkeypatch):
    today = common.get_today(access)
    for days in (30, None, 7, -1, 0, -9):
        owner_client.post(
            "/todos", {"description": str(days), "due_on": "" if days is None else today + timedelta(days)}
        )
    groups = owner_client.get("/todos").context["groups"]
    assert [(heading, [todo["description"] for todo in rows]) for heading, rows in groups] == [
        ("Overdue", ["-9", "-1"]),
        ("Today", ["0"]),
        ("Next 7 days", ["7"]),
        ("Later", ["30"]),
        ("No due date", ["None"]),
    ]
    monkeypatch.setattr(todos, "PAGE_SIZE", 4)
    assert [heading for heading, _ in owner_client.get("/todos?page=2").context["groups"]] == ["Later", "No due date"]
    rejected = owner_client.post("/todos", {"description": "Keep these words", "due_on": "2569-01-01"}).text
    assert "Use 2026" in rejected
    assert "Keep these words" in rejected


def test_todos_show_their_evidence_and_the_unanalysed_count(owner_client, owner, access, meeting):
    add_meeting(owner)
    assert "2 meetings haven't been analysed" in owner_client.get("/todos").text
    write_summary(access, meeting, action_items=[FORECAST_TASK])
    text = owner_client.get("/todos").text
    assert "1 meeting hasn't been analysed" in text
    assert f'href="/meetings/{meeting.pk}?t=15.0"' in text
    todo = meeting.todos.get()
    for status in ("done", "dismissed", "open"):
        owner_client.post(f"/todos/{todo.pk}/status", {"status": status})
        assert [name for name, _, count in owner_client.get("/todos").context["tabs"] if count] == [status]
        assert FORECAST_TASK["text"] in owner_client.get("/todos", {"status": status}).text
    owner_client.post(f"/todos/{todo.pk}/delete")
    assert FORECAST_TASK["text"] not in owner_client.get("/todos").text
    assert owner_client.get(f"/todos/{todo.pk}/edit", headers={"HX-Request": "true"})["HX-Refresh"] == "true"


def test_recap_links_the_adjacent_days_with_meetings(owner_client, owner, access, outsider):
    def add_meeting_on(day, member=owner):
        # 18:00 UTC is the next day in the owner's time zone, Asia/Bangkok.
        return add_meeting(member, f"Held {day}", recorded_at=datetime(2020, 3, day, 18, tzinfo=UTC))

    add_meeting_on(1), add_meeting_on(20), add_meeting_on(5, outsider)
    write_summary(
        access,
        add_meeting_on(9),
        decisions=[TRAVEL_DECISION],
        open_questions=[PRICING_QUESTION],
        action_items=[FORECAST_TASK],
    )
    trash_meeting(access, add_meeting_on(15).pk)
    latest = owner_client.get("/recap").context
    assert (latest["recap"].day, latest["previous_day"], latest["next_day"]) == (
        date(2020, 3, 21),
        date(2020, 3, 10),
        None,
    )
    middle = owner_client.get("/recap", {"day": "2020-03-10"})
    assert (middle.context["previous_day"], middle.context["next_day"]) == (date(2020, 3, 2), date(2020, 3, 21))
    assert all(
        text in middle.text
        for text in (TRAVEL_DECISION["text"], PRICING_QUESTION["text"], FORECAST_TASK["text"], "We capped travel.")
    )
    assert "No meeting was recorded" in owner_client.get("/recap", {"day": "2020-03-11"}).text
    assert "Use 2020" in owner_client.get("/recap", {"day": "2563-03-10"}).text


def test_recap_of_a_day_with_many_meetings_is_paginated(owner_client, owner, access, monkeypatch):
    monkeypatch.setattr(summaries, "RECAP_PAGE_SIZE", 2)
    meetings = [add_meeting(owner, recorded_at=datetime(2020, 3, 9, hour, tzinfo=UTC)) for hour in range(3)]
    write_summary(access, meetings[2], decisions=[TRAVEL_DECISION], action_items=[FORECAST_TASK])
    first, second = (owner_client.get("/recap", {"page": number}) for number in (1, 2))
    assert [meeting["id"] for meeting in first.context["recap"].meetings] == [meetings[0].pk, meetings[1].pk]
    for text in (TRAVEL_DECISION["text"], FORECAST_TASK["text"]):
        assert (text in first.text, text in second.text) == (False, True)
    assert "2 meetings haven't been analysed" in second.text
    assert re.search(r"3 meetings, \d+ min", second.text)


def test_unlinked_speakers_come_from_recent_meetings_unless_there_is_a_query(
    owner_client, owner, outsider, monkeypatch
):
    def list_speakers(**params):
        return [
            (row["display_name"], row["meeting_count"])
            for row in owner_client.get("/people", params).context["unlinked_speakers"]
        ]

    monkeypatch.setattr(overviews, "RECENT_MEETING_COUNT", 1)
    add_meeting(owner, lines=[("Kai", "Hello."), ("Dao", "Hello.")], recorded_at=datetime(2020, 3, 9, tzinfo=UTC))
    for member in (owner, outsider):
        add_meeting(member, lines=[("Dao", "Again.")])
    assert (list_speakers(), list_speakers(q="kai")) == ([("Dao", 2)], [("Kai", 1)])


def test_a_template_is_copied_edited_and_deleted(owner_client):
    data = get_form_values(owner_client, "/templates/new?copy=stand-up")
    assert "blockers" in data["instructions"]
    assert "x" * 2001 in owner_client.post("/templates/new", data | {"instructions": "x" * 2001}).text
    owner_client.post("/templates/new", data | {"instructions": "x\r\n" * 1000})
    url = f"/templates/{Template.objects.get().pk}"
    owner_client.post(f"{url}/edit", get_form_values(owner_client, f"{url}/edit") | {"name": "Morning call"})
    assert "Morning call" in owner_client.get("/templates").text
    owner_client.post(f"{url}/delete")
    assert not Template.objects.exists()
    assert owner_client.get("/templates/general/edit").status_code == 404


def test_preference_page_names_the_model_and_its_host(owner_client, owner, settings):
    turn_on = {"automatic": "on", "template_id": "interview"}
    assert "has no language model" in owner_client.get("/templates").text
    owner_client.post("/templates/preference", turn_on)
    assert not get_summary_preference(owner.pk).automatic
    set_summary_preference(Access.for_owner(owner), automatic=True)
    assert "Turn them off" in owner_client.get("/templates").text
    owner_client.post("/templates/preference", {"template_id": "general"})
    assert not get_summary_preference(owner.pk).automatic

    settings.AUDINOTE_LLM_URL, settings.AUDINOTE_LLM_MODEL = "https://me:hush@llm.example.com/hush/v1", "tiny-1"
    text = owner_client.get("/templates").text
    assert "<strong>tiny-1</strong> at <strong>llm.example.com</strong>" in text
    assert "hush" not in text
    owner_client.post("/templates/preference", turn_on)
    assert (get_summary_preference(owner.pk).automatic, get_summary_preference(owner.pk).template_id) == (
        True,
        "interview",
    )
