"""get_summary, request_summary, save_summary and get_credits."""

from functools import partial

import pytest

from accounts import credits
from meetings.constants import Status
from meetings.models import Job, Meeting
from meetings.services.deletion import trash_meeting
from meetings.summaries import tasks as summary_tasks
from meetings.summaries.models import Summary
from meetings.summaries.tasks import handle_transcript_changed
from tests.support import fake_model
from tests.support.concurrency import run_concurrently
from tests.support.library import LINES, add_key, add_meeting, assign_plan, build_turns, run_jobs, snapshot_database
from tests.support.summaries import FORECAST_TASK, PRICING_QUESTION, TRAVEL_DECISION, write_summary


@pytest.fixture
def model(settings):
    with fake_model.serve_fake_model(settings) as model:
        yield model


def get_balance_minutes(assistant):
    return assistant.call("get_credits")["balance_minutes"]


def test_reading_a_missing_summary_enqueues_no_job(reader, meeting):
    Job.objects.all().delete()
    result = reader.call("get_summary", meeting_id=meeting.pk)
    assert (result["summary"], result["engine"], result["topics"], result["action_items"]) == (
        None,
        None,
        [],
        [],
    )
    assert not Job.objects.exists()


def test_import_summary_is_free_extractive_and_has_no_findings(reader, owner):
    assign_plan(owner, monthly_minutes=5)
    meeting = add_meeting(owner)
    run_jobs()
    result = reader.call("get_summary", meeting_id=meeting.pk)
    assert result["engine"] == "extractive"
    assert any(text in result["summary"] for _, text in LINES)
    assert result["topics"]
    assert result["decisions"] == result["open_questions"] == result["action_items"] == []
    assert (get_balance_minutes(reader), Meeting.objects.get().revision) == (5, 0)


def test_default_plan_is_unmetered(reader):
    assert reader.call("get_credits") == {
        "balance_minutes": None,
        "subscription_minutes": None,
        "extra_minutes": None,
        "subscription_status": "unmetered",
    }


@pytest.mark.parametrize("monthly_minutes", [0, 5])
def test_request_without_a_model_is_free(writer, owner, meeting, monthly_minutes):
    run_jobs()
    Summary.objects.all().delete()
    assign_plan(owner, monthly_minutes=monthly_minutes)
    assert "alreadyQueued" not in writer.call("request_summary", meeting_id=meeting.pk)
    run_jobs()
    assert writer.call("get_summary", meeting_id=meeting.pk)["engine"] == "extractive"
    assert get_balance_minutes(writer) == monthly_minutes


def test_concurrent_requests_are_charged_once_at_a_tenth_rounded_up(writer, owner, model):
    assign_plan(owner, monthly_minutes=3)
    credits.grant_minutes(owner.pk, 10)
    meeting = add_meeting(owner, turns=build_turns(LINES, step_ms=11 * 60_000))
    run_jobs()
    results = run_concurrently(*[partial(writer.call, "request_summary", meeting_id=meeting.pk)] * 5)
    assert [result.pop("alreadyQueued", False) for result in results].count(False) == 1
    assert results == [{"ok": True, "job": {"kind": "summary", "state": "queued", "progressPct": 0}}] * 5
    run_jobs()
    assert writer.call("get_meeting", meeting_id=meeting.pk)["meeting"]["job"]["state"] == "done"
    assert writer.call("get_credits") == {
        "balance_minutes": 8,
        "subscription_minutes": 0,
        "extra_minutes": 8,
        "subscription_status": "active",
    }
    assert Summary.objects.filter(engine="model:fake").count() == 1


def test_insufficient_credits_enqueue_no_job(writer, owner, meeting, model):
    run_jobs()
    assign_plan(owner, monthly_minutes=0)
    assert writer.get_outcome("request_summary", meeting_id=meeting.pk) == "insufficient_credits"
    assert Job.objects.filter(kind="summary").count() == 1


def test_summary_requires_a_finished_transcript(writer, owner, meeting):
    assert writer.get_outcome("request_summary", meeting_id=add_meeting(owner, lines=[]).pk) == "no_transcript"
    Meeting.objects.update(status=Status.PROCESSING)
    assert writer.get_outcome("request_summary", meeting_id=meeting.pk) == "transcript_not_ready"


def test_failed_summary_is_refunded_and_reports_only_a_fixed_code(writer, owner, meeting, model, monkeypatch):
    run_jobs()
    assign_plan(owner, monthly_minutes=5)
    writer.call("request_summary", meeting_id=meeting.pk)
    monkeypatch.setattr(summary_tasks, "generate_summary", lambda *arguments: int("a provider's secret"))
    run_jobs()
    details = writer.call("get_meeting", meeting_id=meeting.pk)["meeting"]
    assert details["job"] == {
        "kind": "summary",
        "state": "failed",
        "progressPct": 0,
        "error": "operation_unavailable",
    }
    assert details["insights"]["summary"]
    assert get_balance_minutes(writer) == 5


def test_extractive_summary_never_replaces_a_written_one(reader, meeting):
    Summary.objects.create(meeting=meeting, engine="assistant", text="We capped travel.")
    run_jobs()
    assert reader.call("get_summary", meeting_id=meeting.pk)["summary"] == "We capped travel."


def test_request_that_needs_a_missing_model_is_rejected_without_charge(writer, access, owner, meeting):
    assign_plan(owner, monthly_minutes=5)
    templated = writer.get_error("request_summary", meeting_id=meeting.pk, template_id="general")
    write_summary(access, meeting)
    for error in (templated, writer.get_error("request_summary", meeting_id=meeting.pk)):
        assert error["code"] == "engine_missing"
        assert "save_summary" in error["message"]
    assert get_balance_minutes(writer) == 5


def test_model_summary_counts_items_dropped_for_lack_of_evidence(writer, meeting, settings):
    with fake_model.serve_fake_model(settings) as model:
        model.set_responses(
            fake_model.build_summary_response(
                decisions=[TRAVEL_DECISION, TRAVEL_DECISION | {"text": "Fire Ben", "quote": "we fire Ben"}]
            )
        )
        assert writer.get_outcome("request_summary", meeting_id=meeting.pk, template_id="missing") == "not_found"
        writer.call("request_summary", meeting_id=meeting.pk, template_id="stand-up")
        run_jobs()
    result = writer.call("get_summary", meeting_id=meeting.pk)
    assert (result["engine"], result["items_dropped"], len(result["decisions"])) == ("model:fake", 1, 1)


def save_summary(assistant, meeting, expected_revision=0, **parts):
    arguments = {"meeting_id": meeting.pk, "expected_revision": expected_revision, "summary": "We capped travel."}
    return assistant.try_call("save_summary", **arguments | parts)


def test_saved_summary_has_timed_evidence_with_current_speaker_names(appender, access, owner):
    meeting = add_meeting(owner, turns=[turn._replace(estimated=turn.start_ms > 5000) for turn in build_turns(LINES)])
    run_jobs()
    cross_turn_item = {"text": "Is spring settled?", "quote": "SPRING QUARTER then the pricing page"}
    action = FORECAST_TASK | {"due_on": "2026-09-24", "start_ms": None}
    saved = save_summary(appender, meeting, topics=["travel"], open_questions=[cross_turn_item], action_items=[action])
    assert saved == {"revision": 1, "action_items_added": 1}
    appender.call("set_speaker_name", meeting_id=meeting.pk, speaker_label="Speaker 3", name="Dana Wu")
    handle_transcript_changed(meeting)

    result = appender.call("get_summary", meeting_id=meeting.pk)
    assert (result["summary"], result["engine"], result["topics"]) == ("We capped travel.", "assistant", ["travel"])
    assert result["open_questions"][0]["evidence"] == {
        "quote": "spring quarter. Then the pricing page",
        "start_ms": 5000,
        "speaker": "Ben Cho",
    }
    evidence = {"quote": FORECAST_TASK["quote"], "start_ms": 15_000, "speaker": "Dana Wu", "timing": "estimated"}
    shared = {"evidence": evidence, "assignee": "Dana Wu", "due_on": "2026-09-24"}
    assert result["action_items"] == [{"text": FORECAST_TASK["text"], **shared}]
    assert appender.call("list_action_items", assignee="dana")["action_items"][0].items() >= shared.items()

    trash_meeting(access, meeting.pk)
    assert appender.call("get_summary", meeting_id=meeting.pk) == result | {"trashed": True}
    assert save_summary(appender, meeting, result["revision"])["error"]["code"] == "conflict"


def test_invalid_item_is_named_and_nothing_is_saved(appender, owner, meeting):
    ambiguous_item = {"text": "Travel", "quote": "the travel budget"}
    before = snapshot_database()
    for parts, field in [
        ({"decisions": [TRAVEL_DECISION, TRAVEL_DECISION | {"quote": "zebrafish budget"}]}, "decisions.1.quote"),
        ({"open_questions": [ambiguous_item]}, "open_questions.0.quote"),
        ({"decisions": [FORECAST_TASK]}, "decisions.0.assignee"),
        ({"decisions": [TRAVEL_DECISION] * 150, "open_questions": [PRICING_QUESTION] * 51}, "decisions"),
        ({"summary": " "}, "summary"),
        ({"topics": ["\x00"]}, "topics.0"),
    ]:
        error = save_summary(appender, meeting, action_items=[FORECAST_TASK], **parts)["error"]
        assert (error["code"], error["field"]) == ("invalid_arguments", field)
        assert "zebrafish" not in error["message"]
    assert snapshot_database() == before
    assert save_summary(appender, add_meeting(owner, lines=[]))["error"]["code"] == "no_transcript"
    save_summary(appender, meeting, decisions=[ambiguous_item | {"start_ms": 5000}])
    assert appender.call("get_summary", meeting_id=meeting.pk)["decisions"][0]["evidence"]["speaker"] == "Ben Cho"


def test_append_saves_only_the_first_summary_and_write_keeps_earlier_versions(appender, writer, meeting):
    run_jobs()
    (built_in,) = Summary.objects.values()
    results = run_concurrently(*[partial(save_summary, appender, meeting, action_items=[FORECAST_TASK])] * 4)
    assert sorted(result.get("error", {}).get("code", "ok") for result in results) == ["forbidden"] * 3 + ["ok"]
    assert save_summary(appender, meeting, 1)["error"]["code"] == "forbidden"
    assert save_summary(writer, meeting, 0)["error"]["code"] == "conflict"
    assert save_summary(writer, meeting, 1, summary="Better.", action_items=[FORECAST_TASK]) == {
        "revision": 2,
        "action_items_added": 0,
    }
    assert [row["text"] for row in Summary.objects.order_by("pk").values()][1:] == ["We capped travel.", "Better."]
    assert built_in in Summary.objects.values()


def test_oversized_summary_is_truncated_and_its_items_are_paginated(connect, access, owner, meeting):
    texts = [f"{index} " + "x" * 490 for index in range(100)]
    items = [TRAVEL_DECISION | {"text": text} for text in texts]
    write_summary(access, meeting, '"' * 30_000, decisions=items, open_questions=items)
    rest_client = connect(add_key(owner), transport="actions")
    first, *rest = pages = list(rest_client.iter_pages("get_summary", meeting_id=meeting.pk))
    assert (first["truncated"], first["summary"][-1], "truncated" in rest[-1]) == (True, "…", False)
    for kind in ("decisions", "open_questions"):
        assert [item["text"] for page in pages for item in page[kind]] == texts
    write_summary(access, meeting)
    assert (
        rest_client.get_outcome("get_summary", meeting_id=meeting.pk, cursor=first["next_cursor"]) == "invalid_cursor"
    )
