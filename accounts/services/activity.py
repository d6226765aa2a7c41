"""The audit log of each API key and connection."""

from collections.abc import Iterable
from datetime import timedelta

from accounts.access import Access
from accounts.models import Activity, Member
from audinote_common.db.bulk import insert_instances
from audinote_common.db.write_buffer import WriteBuffer

ACTIVITY_RETENTION = timedelta(days=90)
MAX_MEETING_IDS = 50


def _insert_activity(records: list[Activity]) -> None:
    # A member may have been erased while their records were buffered.
    members = Member.objects.filter(pk__in={record.member_id for record in records})
    member_ids = set(members.values_list("pk", flat=True))
    insert_instances(*(record for record in records if record.member_id in member_ids))


_activity_buffer = WriteBuffer(_insert_activity)


def record_activity(
    access: Access, tool: str, meeting_ids: Iterable[str | None], outcome: str, *, immediate: bool = False
) -> None:
    """Record a call of `tool`. With `immediate`, insert it in the caller's transaction instead of buffering it."""
    unique_ids = list(dict.fromkeys(filter(None, meeting_ids)))[:MAX_MEETING_IDS]
    record = Activity(
        member_id=access.actor_id, credential=access.credential, tool=tool, meeting_ids=unique_ids, outcome=outcome
    )
    if immediate:
        insert_instances(record)
    else:
        _activity_buffer.add(record)
