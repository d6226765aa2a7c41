"""A credential reads only current content. The owner's export keeps the history."""

import json
from importlib import import_module

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import QuerySet
from django.test.utils import CaptureQueriesContext

from meetings.library.exports.serializers import serialize_meeting
from meetings.models import Job, Meeting
from meetings.people.services import set_speaker_name
from meetings.summaries import tasks as summary_tasks
from meetings.summaries.content import Finding, QuoteIndex, SummaryDraft
from meetings.summaries.models import Summary, Todo
from meetings.summaries.selectors import list_meeting_todos
from meetings.summaries.services import request_summary, restore_summary_version
from meetings.summaries.todos import update_todo
from meetings.transcripts.services import undo_correction
from tests.meetings.library.exports.conftest import correct_words
from tests.support.imports import import_one_file
from tests.support.library import add_key, run_jobs
from tests.support.summaries import FORECAST_TASK, TRAVEL_DECISION, get_revision, write_summary

SUPERSEDED = ("forecast", "outlook", "Superseded", "Misworded", "Abandoned")


def dump_read_tool_results(assistant, meeting):
    arguments = {"meeting_id": meeting.pk}
    results = [
        *(
            assistant.call(name, **arguments)
            for name in ("get_meeting", "get_summary", "get_transcript", "get_speakers")
        ),
        *(assistant.call("export_meeting", **arguments, format=name) for name in ("md", "txt", "srt", "vtt", "json")),
        *(assistant.call(name) for name in ("list_meetings", "list_action_items")),
        assistant.call("get_recap", date="2026-09-18"),
        *(assistant.call("search_meetings", query=word)["meetings"] for word in (*SUPERSEDED, "task", "late")),
    ]
    return json.dumps(results, ensure_ascii=False)


def get_wording():
    summaries = Summary.objects.exclude(engine="extractive").order_by("pk")
    return list(summaries.values()), list(
        Todo.objects.order_by("pk").values("description", "original", "quote", "assignee")
    )


def test_no_tool_returns_superseded_text(access, edited_meeting, reader):
    visible = dump_read_tool_results(reader, edited_meeting)
    assert [word for word in SUPERSEDED if word in visible] == []
    assert edited_meeting.fingerprint not in visible
    summary = reader.call("get_summary", meeting_id=edited_meeting.pk)
    assert (summary["summary"], summary["topics"]) == ("The projection is late.", ["projection"])
    assert [item["text"] for item in summary["action_items"]] == ["Send the revised projection", "Reworded task"]
    assert summary["action_items"][0]["evidence"]["quote"] == "I can send the revised projection"
    assert len(reader.call("search_meetings", query="Reworded")["meetings"]) == 1
    complete = json.dumps(serialize_meeting(access, edited_meeting.pk))
    assert all(word in complete for word in SUPERSEDED)


@pytest.mark.parametrize("is_owner", [True, False], ids=["owner", "credential"])
def test_an_export_imports_with_the_same_current_content(
    access, edited_meeting, reader, target_access, outsider, connect, is_owner
):
    current = reader.call("export_meeting", meeting_id=edited_meeting.pk, format="json")["data"]
    data = serialize_meeting(access, edited_meeting.pk) if is_owner else current
    copy = import_one_file(target_access, "a.json", json.dumps(data).encode()).meeting
    restored = connect(add_key(outsider)).call("export_meeting", meeting_id=copy.pk, format="json")["data"]
    assert restored == current
    if is_owner:
        assert serialize_meeting(target_access, copy.pk) == data


def test_the_built_in_summary_is_current_before_its_refresh_job_runs(access, meeting, reader):
    run_jobs()
    before = reader.call("get_summary", meeting_id=meeting.pk)
    assert "forecast" in json.dumps(before)
    correct_words(access, meeting, "forecast", "projection")
    assert "forecast" not in dump_read_tool_results(reader, meeting)
    run_jobs()
    speaker = next(name for name in ("Ana Ruiz", "Ben Cho") if name in Summary.objects.get().text)
    set_speaker_name(access, meeting.pk, speaker, "Kai Moana")
    assert speaker not in reader.call("get_summary", meeting_id=meeting.pk)["summary"]


def test_undo_restores_the_wording_exactly(access, meeting):
    write_summary(
        access,
        meeting,
        "Cap it:\n\n  - twelve,  not ten",
        ["twelve"],
        action_items=[TRAVEL_DECISION | {"assignee": "twelve"}, FORECAST_TASK],
    )
    before = get_wording()
    correct_words(access, meeting, "twelve", "ten")
    correct_words(access, meeting, "revised", "")
    assert Summary.objects.last().text == "Cap it:\n\n  - ten, not ten"
    assert [(row["description"], row["assignee"]) for row in list_meeting_todos(meeting.pk)] == [
        ("Cap travel at ten thousand", "ten"),
        ("Send the forecast", "Speaker 3"),
    ]
    for correction_id in list(meeting.corrections.order_by("pk").values_list("pk", flat=True)):
        undo_correction(access, meeting.pk, correction_id)
    assert get_wording() == before


def test_a_quote_with_part_of_a_corrected_phrase_becomes_its_turn(access, meeting):
    write_summary(access, meeting, action_items=[{"text": "Cap it", "quote": "the travel budget at twelve"}])
    correct_words(access, meeting, "twelve thousand", "a limit")
    assert Todo.objects.get().quote == "I think we should cap the travel budget at a limit for the spring quarter."


def test_a_correction_reads_only_the_quoted_turns(access, meeting):
    write_summary(access, meeting, action_items=[TRAVEL_DECISION, FORECAST_TASK])
    with CaptureQueriesContext(connection) as queries:
        correct_words(access, meeting, "forecast", "projection")
    turn_reads = [query["sql"] for query in queries if 'FROM "transcripts_turn"' in query["sql"]]
    assert turn_reads
    assert [sql for sql in turn_reads if not any(bound in sql for bound in ("LIMIT", " IN (", "forecast"))] == []


def test_a_correction_skips_later_summaries_and_manual_edits(access, meeting):
    write_summary(access, meeting, "First: pricing.", action_items=[FORECAST_TASK])
    correct_words(access, meeting, "pricing", "pricing plan")
    write_summary(access, meeting, "Second: pricing plan.")
    update_todo(access, Todo.objects.get().pk, description="Check the pricing plan", assignee="pricing plan team")
    correct_words(access, meeting, "Friday", "Monday")
    assert Summary.objects.last().text == "Second: pricing plan."
    assert Todo.objects.values_list("description", "assignee").get() == ("Check the pricing plan", "pricing plan team")
    restore_summary_version(access, meeting.pk, Summary.objects.first().pk, get_revision(meeting))
    assert Meeting.objects.get().summaries.last().searchable.startswith("First: pricing plan.")


def test_a_poll_for_changed_todos_sees_a_correction(access, meeting):
    write_summary(access, meeting, action_items=[FORECAST_TASK])
    updated_at = Todo.objects.get().updated_at
    correct_words(access, meeting, "forecast", "projection")
    assert Todo.objects.get().updated_at > updated_at


def test_correction_during_model_generation_is_applied_to_the_new_summary(access, meeting, settings, monkeypatch):
    def write_summary(turns, *args):
        correct_words(access, meeting, "forecast", "projection")
        finding = Finding(FORECAST_TASK["text"], QuoteIndex(turns).find(FORECAST_TASK["quote"])[0])
        return SummaryDraft("The forecast is late.", findings=SummaryDraft("").findings | {"action_items": [finding]})

    settings.AUDINOTE_LLM_URL = "http://model.invalid/v1"
    monkeypatch.setattr(summary_tasks, "generate_summary", write_summary)
    request_summary(access, meeting.pk)
    run_jobs()
    assert Summary.objects.last().text == "The projection is late."
    assert Todo.objects.get().quote == "I can send the revised projection"


def test_migration_removes_superseded_text_stored_by_version_0_2_0(edited_meeting, reader, monkeypatch):
    for model in (Summary, Todo):
        for row in model.objects.all():
            base = {name: value for name, value in row.uncorrected.items() if value is not None}
            description = {"description": base["original"]} if "original" in base else {}
            model.objects.filter(pk=row.pk).update(**base, **description, uncorrected={})
    Summary.objects.update(searchable="Misworded Abandoned")
    assert "forecast" in Todo.objects.get(assignee_label="Speaker 3").quote
    state = MigrationLoader(connection).project_state(("summaries", "0003_uncorrected"))
    migration = import_module("meetings.summaries.migrations.0003_uncorrected")
    # The migration predates the current job table, so its jobs are intercepted and then enqueued.
    jobs = []
    with monkeypatch.context() as patch:
        patch.setattr(QuerySet, "bulk_create", lambda self, rows: jobs.extend(rows))
        migration.queue_wording_updates(state.apps, connection.schema_editor())
    assert [job.meeting_id for job in jobs] == [edited_meeting.pk]
    Job.objects.create(kind=jobs[0].kind, queue=jobs[0].lane, meeting=edited_meeting, owner_id=edited_meeting.owner_id)
    run_jobs()
    visible = dump_read_tool_results(reader, edited_meeting)
    assert [word for word in SUPERSEDED if word in visible] == []
