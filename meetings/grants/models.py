"""The abstract base model of API keys and OAuth connections."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar

from django.conf import settings
from django.db import models
from django.utils.timezone import now

from accounts.access import Access, ActorType, Level, LibraryGrant
from accounts.ids import new_id
from accounts.services.activity import ACTIVITY_RETENTION
from audinote_common.db.prepared import Prepared, prepared, text_param
from audinote_common.db.write_buffer import WriteBuffer
from meetings.models import Folder
from meetings.selectors.folders import FolderTree, resolve_folder_scope

# `last_used_at` may lag by this much, which saves a write on nearly every request.
LAST_USED_RESOLUTION = timedelta(minutes=1)


class Grant(models.Model):
    """A permission level and a folder scope that a member gave to a credential."""

    ACTOR_TYPE: ClassVar[ActorType]
    # The columns that `build_access` needs, so that authentication takes one query.
    ACCESS_FIELDS = (
        "id",
        "member_id",
        "scopes",
        "all_meetings",
        "last_used_at",
        "member__timezone",
        "member__locale",
        "member__plan__allows_assistants",
    )

    id = models.CharField(primary_key=True, max_length=16, default=new_id, editable=False)
    member = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+")
    # Space-separated OAuth scopes, which determine `level`.
    scopes = models.CharField(max_length=100)
    # Not derived from an empty `folders`, because deleting the last folder must not grant every meeting.
    all_meetings = models.BooleanField(default=False)
    folders = models.ManyToManyField(Folder, blank=True, related_name="+")
    created_at = models.DateTimeField(default=now)
    last_used_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @property
    def credential(self) -> str:
        return f"{self.ACTOR_TYPE}:{self.pk}"

    @property
    def level(self) -> Level | None:
        return Level.from_scopes(self.scopes.split())

    @property
    def folder_ids(self) -> list[str]:
        return sorted(folder.pk for folder in self.folders.all())

    @property
    def folder_scope_label(self) -> str:
        if self.all_meetings:
            return "all meetings"
        return ", ".join(sorted(folder.name for folder in self.folders.all())) or "nothing"

    def set_folder_scope(self, folders: Collection[str] | None) -> None:
        """Limit the grant to `folders` (IDs, names or paths), or allow all meetings if it is None."""
        tree = FolderTree.load_all(self.member_id)
        self.folders.set(Folder.objects.filter(pk__in=[tree.get_folder(folder).id for folder in folders or ()]))
        self.all_meetings = folders is None
        self.save(update_fields=["all_meetings"])

    @classmethod
    def purge_revoked(cls) -> None:
        """Delete the revoked grants whose activity has expired. Until then, the activity page needs them."""
        cls._default_manager.filter(revoked_at__lt=now() - ACTIVITY_RETENTION).delete()

    @classmethod
    def build_access(cls, row: dict[str, Any]) -> Access | None:
        """Build an `Access` from a row of `ACCESS_FIELDS` and record the use. Return None for invalid scopes."""
        level = Level.from_scopes(row["scopes"].split())
        if level is None:
            return None
        folder_ids = None
        if not row["all_meetings"]:
            granted_ids = [pk for pk in _prepare_granted_folders_query(cls).fetch_column(id=row["id"]) if pk]
            folder_ids = resolve_folder_scope(granted_ids)
        used_at = now()
        if row["last_used_at"] is None or row["last_used_at"] < used_at - LAST_USED_RESOLUTION:
            _last_used_buffer.add((cls, row["id"], used_at))
        return Access(
            row["member_id"],
            cls.ACTOR_TYPE,
            (LibraryGrant(row["member_id"], folder_ids, level),),
            credential=f"{cls.ACTOR_TYPE}:{row['id']}",
            can_upload=row.get("can_upload", False),  # Only API keys have this column.
            plan_allows_assistants=row["member__plan__allows_assistants"] is not False,  # None means no plan.
            timezone=row["member__timezone"],
            locale=row["member__locale"],
        )


@prepared
def _prepare_granted_folders_query(model: type[Grant]) -> Prepared:
    return Prepared(model._default_manager.filter(pk=text_param("id")).values_list("folders"))


def _save_last_used_times(uses: Sequence[tuple[type[Grant], str, datetime]]) -> None:
    latest_uses = {(model, pk): used_at for model, pk, used_at in uses}
    for (model, pk), used_at in latest_uses.items():
        model._default_manager.filter(pk=pk).update(last_used_at=used_at)


_last_used_buffer = WriteBuffer(_save_last_used_times)
