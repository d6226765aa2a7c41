"""Option types, install loading and output formatting for the subcommands."""

import signal
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table

from audinote_common.exceptions import ServiceError
from audinote_site import startup

if TYPE_CHECKING:
    from accounts.models import Member

# Without markup, so that a title with square brackets stays text.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

EmailArgument = Annotated[str, typer.Argument(help="The member's email address.")]
MemberOption = Annotated[
    str | None, typer.Option("--member", metavar="EMAIL", help="May be left out when there is one member.")
]


def load_install(*, create: bool = False) -> None:
    """Set Django up and migrate. Without `create`, exit if AUDINOTE_HOME holds no install."""
    if not create:
        startup.require_install()
    startup.set_up_django()
    startup.apply_migrations()


def exit_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def load_member(email: str | None, usage: str = "--member EMAIL") -> Member:
    """Load the install and return the member with `email`, or the only active member if it is omitted."""
    load_install()
    from accounts.models import Member
    from accounts.selectors import get_member_by_email

    if email:
        return get_member_by_email(email)
    match list(Member.objects.filter(is_active=True)[:2]):
        case [member]:
            return member
        case []:
            raise ServiceError("not_found", "There is no member yet. Run `audinote member add EMAIL`.")
    raise ServiceError("invalid_arguments", f"There are several members. Name one with {usage}.")


def format_local_time(value: datetime | None) -> str:
    return f"{value.astimezone():%Y-%m-%d %H:%M}" if value else "never"


def exit_if_files_missing(names: Sequence[object], result: str) -> None:
    for name in names:
        stderr.print(f"missing    {name}")
    if names:
        message = f"The {result} is incomplete: {format_count(len(names), 'media file')} could not be read."
        raise ServiceError("operation_unavailable", f"{message} Check AUDINOTE_MEDIA.")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    # A fixed width, so that no id is truncated.
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)
