from datetime import timedelta

from django.utils.timezone import now

from accounts.models import Activity, Link, Member
from accounts.services import activity, members
from audinote_common.periodic import periodic_task


@periodic_task(timedelta(hours=1), name="accounts.tasks.tidy")
def delete_expired_records() -> None:
    """Delete expired activity, links and sessions, and complete interrupted erasures."""
    Activity.objects.filter(created_at__lt=now() - activity.ACTIVITY_RETENTION).delete()
    Link.objects.filter(expires_at__lte=now()).delete()
    members.delete_expired_sessions()
    for member in Member.objects.filter(is_erasing=True):
        members.erase_member(member)
