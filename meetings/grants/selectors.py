"""Queries for the pages of API keys and OAuth connections."""

from collections.abc import Iterable

from django.db.models import QuerySet

from accounts.access import Access
from meetings.grants.models import Grant
from meetings.models import Meeting
from meetings.selectors.folders import FolderTree

MAX_REVOKED_GRANTS_LISTED = 20


def get_folder_paths(member_id: int) -> dict[str, str]:
    """Return the path of each of the member's folders by ID, in depth-first order."""
    return dict(FolderTree.load_all(member_id).list_choices())


def get_meeting_titles(access: Access, meeting_ids: Iterable[str]) -> dict[str, str]:
    """Return titles by ID, for those of `meeting_ids` that are visible to `access`."""
    return dict(Meeting.objects.visible_to(access).filter(pk__in=set(meeting_ids)).values_list("pk", "title"))


def filter_recently_revoked[G: Grant](grants: QuerySet[G]) -> QuerySet[G]:
    return grants.exclude(revoked_at=None).order_by("-revoked_at")[:MAX_REVOKED_GRANTS_LISTED]
