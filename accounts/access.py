"""The actor of a request, its permission level and its folder scope."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from accounts.models import Member
from audinote_common.exceptions import ServiceError

SCOPES = ("mcp:read", "mcp:append", "mcp:write")


class Level(IntEnum):
    READ = 0
    APPEND = 1
    WRITE = 2

    @property
    def scope(self) -> str:
        return SCOPES[self]

    @property
    def label(self) -> str:
        return ("read only", "read and add", "read and write")[self]

    @property
    def scopes(self) -> list[str]:
        """The OAuth scopes that store this level. Write implies append without listing it."""
        return [self.scope] if self is Level.READ else [Level.READ.scope, self.scope]

    @classmethod
    def from_scopes(cls, scopes: Iterable[str]) -> Level | None:
        """Return the level that `scopes` grant, or None if the set is malformed."""
        scope_set = set(scopes)
        if cls.READ.scope not in scope_set or not scope_set.issubset(SCOPES):
            return None
        return cls(max(map(SCOPES.index, scope_set)))


class ActorType(StrEnum):
    # A browser session or a shell command.
    SESSION = "session"
    JOB = "job"
    KEY = "key"
    CONNECTION = "connection"


class LibraryGrant(NamedTuple):
    """Permission to use one member's library."""

    owner_id: int
    # The folder scope, subfolders included. None is the whole library.
    folder_ids: frozenset[str] | None = frozenset()
    level: Level = Level.READ


@dataclass(frozen=True, slots=True)
class Access:
    """The actor of one request and its permissions. It is never reused, and the defaults are the narrowest."""

    actor_id: int
    actor_type: ActorType
    grants: tuple[LibraryGrant, ...]
    # `key:ID` or `connection:ID`; empty for a session or a job.
    credential: str = ""
    can_upload: bool = False
    plan_allows_assistants: bool = True
    timezone: str = "UTC"
    locale: str = "en"

    @classmethod
    def for_owner(cls, member: Member, actor_type: ActorType = ActorType.SESSION) -> Self:
        """Return full access to `member`'s own library, for pages, commands and jobs."""
        grant = LibraryGrant(member.pk, folder_ids=None, level=Level.WRITE)
        return cls(member.pk, actor_type, (grant,), can_upload=True, timezone=member.timezone, locale=member.locale)

    @property
    def grant(self) -> LibraryGrant:
        """The only grant. Code that handles a single library raises ValueError if there are several."""
        (grant,) = self.grants
        return grant

    @property
    def owner_id(self) -> int:
        return self.grant.owner_id

    @property
    def folder_ids(self) -> frozenset[str] | None:
        return self.grant.folder_ids

    @property
    def level(self) -> Level:
        return self.grant.level

    @property
    def is_owner(self) -> bool:
        return self.owns_library(self.owner_id)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def owns_library(self, owner_id: int) -> bool:
        """Return whether the actor is the member `owner_id`, and not one of their keys or connections."""
        return self.actor_id == owner_id and self.actor_type in (ActorType.SESSION, ActorType.JOB)

    def with_folder_scope(self, folder_ids: frozenset[str] | None) -> Self:
        return replace(self, grants=(self.grant._replace(folder_ids=folder_ids),))

    def require_owner(self) -> None:
        if not self.is_owner:
            raise ServiceError("forbidden", "Only the library's owner can do this, in the web app or with a command.")

    def require_level(self, level: Level) -> None:
        if self.level < level:
            raise ServiceError(
                "insufficient_scope",
                f"This needs {level.scope}, but the credential is {self.level.label}. "
                f"Ask the member for a key or connection with {level.label} access.",
            )

    def require_upload(self) -> None:
        """Upload permission is independent of the level."""
        if not self.can_upload:
            raise ServiceError("forbidden", "This key has no upload permission. The member can create one that has.")
        self.require_plan()

    def require_plan(self) -> None:
        if not self.plan_allows_assistants:
            raise ServiceError(
                "plan_required",
                "This member's plan doesn't allow assistants. An administrator can change it.",
            )
