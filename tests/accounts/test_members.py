from datetime import timedelta

import pytest
from django.utils import timezone

from accounts import credits
from accounts.access import Level
from accounts.models import Activity, Member
from accounts.services import activity, members
from accounts.signals import member_erasure_started
from accounts.tasks import delete_expired_records
from audinote_common.db.write_buffer import flush_write_buffers
from audinote_common.exceptions import ServiceError
from meetings.models import Job
from tests.support.library import add_key, add_meeting, run_jobs, snapshot_database


@pytest.mark.parametrize(
    ("email", "options", "expected_message"),
    [
        ("MINA@example.com ", {}, "already exists"),
        ("mina", {}, "valid email"),
        ("kai@example.com", {"timezone": "../Bangkok"}, "time zone"),
        ("kai@example.com", {"locale": "xx"}, "valid choice"),
        ("kai@example.com", {"password": "short"}, "too short"),
    ],
)
def test_invalid_member_is_rejected_with_the_cause(owner, email, options, expected_message):
    with pytest.raises(ServiceError, match=expected_message):
        members.create_member(email, **options)


@pytest.mark.parametrize("level", Level)
def test_level_round_trips_through_scopes(level):
    assert Level.from_scopes(level.scopes) is level


def test_erasure_deletes_all_of_the_members_rows_and_no_others(owner, access, outsider):
    add_meeting(outsider, folder="Theirs")
    run_jobs()
    before = snapshot_database()
    add_meeting(owner, folder="Clients/Acme")
    add_key(owner, folders=["Acme"])
    credits.grant_minutes(owner.pk, 5)
    activity.record_activity(access, "get_credits", [], "ok", immediate=True)
    activity.record_activity(access, "get_credits", [], "ok")
    members.erase_member(owner)
    run_jobs()
    flush_write_buffers()
    Job.objects.filter(meeting=None).delete()
    before["accounts.Member"] = [row for row in before["accounts.Member"] if row["id"] == outsider.pk]
    before["account.EmailAddress"] = [row for row in before["account.EmailAddress"] if row["user_id"] == outsider.pk]
    assert snapshot_database() == before
    assert not Activity.objects.exists()


def test_periodic_task_completes_an_interrupted_erasure(owner, meeting, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(member_erasure_started, "send", lambda *args, **kwargs: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            members.erase_member(owner)
    with pytest.raises(ServiceError, match="being erased"):
        members.activate_member(owner)
    delete_expired_records()
    assert not Member.objects.exists()


def test_activity_keeps_fifty_ids_for_ninety_days(access):
    activity.record_activity(access, "list_meetings", [str(number) for number in range(60)], "ok", immediate=True)
    for days, expected_lengths in [(89, [50]), (91, [])]:
        Activity.objects.update(created_at=timezone.now() - timedelta(days=days))
        delete_expired_records()
        assert [len(record.meeting_ids) for record in Activity.objects.all()] == expected_lengths
