"""preview_delete_meeting and delete_meeting."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from django.utils import timezone

from accounts.credits import get_balance
from meetings.constants import Status
from meetings.models import Job, Meeting
from meetings.signals import meeting_purge_started
from meetings.summaries.models import Summary
from meetings.transcripts.models import Speaker, Turn
from tests.support.concurrency import run_concurrently
from tests.support.fake_model import serve_fake_model
from tests.support.library import add_meeting, assign_plan, run_jobs, snapshot_database


def preview_deletion(assistant, meeting):
    return assistant.call("preview_delete_meeting", meeting_id=meeting.pk)


def confirm_deletion(assistant, meeting, token, confirm=True):
    return assistant.get_outcome("delete_meeting", meeting_id=meeting.pk, confirmation_token=token, confirm=confirm)


@pytest.fixture
def token(writer, meeting):
    run_jobs()
    return preview_deletion(writer, meeting)["confirmation_token"]


@pytest.fixture
def purge_failure(connect_receiver):
    faults = [OSError("Read-only file system")]

    def raise_once(**kwargs):
        if faults:
            raise faults.pop()

    connect_receiver(meeting_purge_started, raise_once)


def test_preview_deletes_nothing_and_expires_in_five_minutes(reader, meeting):
    before = snapshot_database()
    result = preview_deletion(reader, meeting)
    assert result["meeting"] == {"id": meeting.pk, "title": "Budget review", "status": "ready"}
    assert (result["requires_explicit_confirmation"], result["resume_cleanup"]) == (True, False)
    assert 240 < (datetime.fromisoformat(result["expires_at"]) - timezone.now()).total_seconds() <= 300
    assert snapshot_database() == before


def test_deletion_removes_all_rows_before_it_responds(writer, meeting, token):
    result = writer.call("delete_meeting", meeting_id=meeting.pk, confirmation_token=token, confirm=True)
    assert result == {"ok": True}
    assert not any(model.objects.exists() for model in (Meeting, Turn, Speaker, Summary))
    assert (
        writer.get_outcome("get_meeting", meeting_id=meeting.pk)
        == confirm_deletion(writer, meeting, token)
        == "not_found"
    )


@pytest.mark.parametrize("confirm", [False, None, "true", 1])
def test_only_a_literal_true_confirms(writer, meeting, token, confirm):
    assert confirm_deletion(writer, meeting, token, confirm) == "invalid_arguments"
    assert Meeting.objects.exists()


def test_tampered_token_or_token_of_another_meeting_is_invalid(writer, owner, meeting, token):
    other = preview_deletion(writer, add_meeting(owner))["confirmation_token"]
    for invalid_token in (other, token[:-2], "A" + token[1:], "junk", "ไทย:ไทย", "x" * 4096):
        assert confirm_deletion(writer, meeting, invalid_token) == "invalid_confirmation"
    assert confirm_deletion(writer, meeting, "x" * 4097) == "invalid_arguments"
    assert Meeting.objects.filter(status="ready").count() == 2


def test_expired_token_is_invalid(writer, meeting, token, monkeypatch):
    later = timezone.now() + timedelta(minutes=5, seconds=1)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert confirm_deletion(writer, meeting, token) == "invalid_confirmation"


@pytest.mark.parametrize(
    "change",
    [
        {"title": "New"},
        {"revision": 1},
        {"status": Status.DRAFT},
        {"created_at": datetime(2020, 1, 1, tzinfo=UTC)},
    ],
)
def test_any_change_makes_a_token_stale(writer, meeting, token, change):
    Meeting.objects.update(**change)
    assert confirm_deletion(writer, meeting, token) == "confirmation_stale"
    assert confirm_deletion(writer, meeting, preview_deletion(writer, meeting)["confirmation_token"]) == "ok"


def test_processing_meeting_is_busy(writer, meeting, token):
    Meeting.objects.update(status=Status.PROCESSING)
    assert writer.get_outcome("preview_delete_meeting", meeting_id=meeting.pk) == "meeting_busy"
    assert confirm_deletion(writer, meeting, token) == "meeting_busy"


def test_exactly_one_concurrent_deletion_succeeds(writer, meeting, token):
    codes = run_concurrently(*[partial(confirm_deletion, writer, meeting, token)] * 4)
    assert codes.count("ok") == 1
    assert set(codes) <= {"ok", "not_found", "confirmation_stale"}


def test_failed_cleanup_hides_the_meeting_and_resumes_after_a_new_preview(writer, meeting, token, purge_failure):
    assert confirm_deletion(writer, meeting, token) == "cleanup_failed"
    details = writer.call("get_meeting", meeting_id=meeting.pk)["meeting"]
    assert (details["status"], details["cleanup_pending"]) == ("deleting", True)
    assert not {"insights", "speakers"} & set(details)
    assert writer.call("list_meetings")["total"] == 0
    for tool in ("get_transcript", "get_summary", "export_meeting", "request_summary"):
        assert writer.get_outcome(tool, meeting_id=meeting.pk) == "not_found"
    assert confirm_deletion(writer, meeting, token) == "confirmation_stale"

    new_preview = preview_deletion(writer, meeting)
    assert new_preview["resume_cleanup"] is True
    assert "may already be gone" in new_preview["warning"]
    assert confirm_deletion(writer, meeting, new_preview["confirmation_token"]) == "ok"
    assert not Turn.objects.exists()


def test_job_finishes_a_failed_cleanup(writer, meeting, token, purge_failure):
    assert confirm_deletion(writer, meeting, token) == "cleanup_failed"
    run_jobs()
    assert not Meeting.objects.exists()


def test_deletion_refunds_a_queued_summary(writer, owner, meeting, token, settings):
    assign_plan(owner, monthly_minutes=10)
    with serve_fake_model(settings):
        writer.call("request_summary", meeting_id=meeting.pk)
    assert get_balance(owner.pk).total == 9
    assert confirm_deletion(writer, meeting, token) == "ok"
    assert get_balance(owner.pk).total == 10
    assert not Job.objects.filter(kind="summary").exists()
