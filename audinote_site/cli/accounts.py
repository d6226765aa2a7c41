"""The `member`, `key` and `plan` command groups."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from tzlocal import get_localzone_name

from audinote_common.exceptions import ServiceError
from audinote_site.cli.helpers import (
    EmailArgument,
    format_count,
    format_local_time,
    load_install,
    load_member,
    print_table,
    stderr,
    stdout,
)

if TYPE_CHECKING:
    from accounts.services.links import IssuedLink

member_app = typer.Typer(help="Add, invite, list and remove members.", no_args_is_help=True)

AdminOption = Annotated[bool, typer.Option("--admin", help="May manage members, but not read their meetings.")]


@member_app.command("add")
def add_member(
    email: EmailArgument,
    name: Annotated[str, typer.Option(help="The name that assistants see.")] = "",
    admin: AdminOption = False,
    timezone: Annotated[
        str | None, typer.Option(metavar="TZ", show_default="this machine's, then their browser's")
    ] = None,
    locale: Annotated[str | None, typer.Option(help="en or th.", show_default="en, then their browser's")] = None,
    password_stdin: Annotated[bool, typer.Option("--password-stdin", help="Read a password from stdin.")] = False,
) -> None:
    """Add a member."""
    # Read before Django sets the process's zone to UTC.
    default_timezone = timezone or get_localzone_name() or "UTC"
    load_install(create=True)
    from accounts.services.members import create_member

    password = sys.stdin.readline().rstrip("\r\n") if password_stdin else None
    options: dict[str, Any] = {"timezone": timezone, "locale": locale, "password": password}
    member = create_member(email, name=name, is_admin=admin, default_timezone=default_timezone, **options)
    stdout.print(f"Added {member.email}, in the time zone {member.timezone}.")
    if password is None:
        stderr.print(f"For a link that sets their password, run: audinote member reset {shlex.quote(member.email)}")


def _deliver_link(issued: IssuedLink) -> None:
    """Print only the URL to stdout, and also mail it if mail is configured."""
    from accounts.services import links

    stdout.print(issued.url)
    mailed = links.send_mail(links.build_link_mail(*issued))
    delivery = f"Mailed to {issued.link.email}." if mailed else f"Give this link to {issued.link.email}."
    stderr.print(f"{delivery} It works once, until {issued.link.expires_at:%Y-%m-%d %H:%M} UTC.")


@member_app.command("invite")
def invite_member(email: EmailArgument, admin: AdminOption = False) -> None:
    """Print a one-time link with which someone creates their account."""
    load_install(create=True)
    from accounts.services import links

    _deliver_link(links.invite_member(email, is_admin=admin))


@member_app.command("reset")
def reset_password(
    email: EmailArgument,
    two_step: Annotated[bool, typer.Option("--two-step", help="Also turn off their two-step sign-in.")] = False,
) -> None:
    """Print a one-time link with which a member chooses a new password."""
    member = load_member(email)
    from accounts.services import links, members

    issued = links.issue_reset_link(member)
    if two_step:
        members.delete_authenticators(member)
    _deliver_link(issued)


@member_app.command("list")
def list_members() -> None:
    """List the members."""
    load_install()
    from accounts.models import Member

    rows = []
    for member in Member.objects.select_related("plan").order_by("email"):
        role, state = "admin" if member.is_admin else "member", "active" if member.is_active else "deactivated"
        rows.append((member.email, role, state, member.plan or DEFAULT_PLAN, member.timezone, member.locale))
    print_table(("Email", "Role", "State", "Plan", "Time zone", "Locale"), rows)


@member_app.command("deactivate")
def deactivate_member(email: EmailArgument) -> None:
    """End a member's access and keys. Their library is kept."""
    member = load_member(email)
    from accounts.services import members

    members.deactivate_member(member)
    stdout.print(f"Deactivated {member.email}.")


@member_app.command("activate")
def activate_member(email: EmailArgument) -> None:
    """Allow a deactivated member to sign in again. Their old keys stay revoked."""
    member = load_member(email)
    from accounts.services import members

    members.activate_member(member)
    stdout.print(f"Activated {member.email}.")


@member_app.command("erase")
def erase_member(
    email: EmailArgument, yes: Annotated[bool, typer.Option("--yes", help="Don't ask first.")] = False
) -> None:
    """Permanently remove a member and all their data."""
    member = load_member(email)
    from accounts.services import members
    from meetings.services.purge import run_pending_scrubs

    if not yes:
        typer.confirm(f"Permanently erase {member.email} and all their meetings?", abort=True)
    members.erase_member(member)
    run_pending_scrubs()
    stdout.print(f"Erased {member.email}.")


key_app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)

OptionalEmailArgument = Annotated[str | None, typer.Argument(help="May be left out when there is one member.")]


@key_app.command("create")
def create_key(
    email: EmailArgument,
    access: Annotated[Literal["read", "append", "write"], typer.Option(help="What the key may do.")] = "read",
    upload: Annotated[bool, typer.Option("--upload", help="May also upload meetings.")] = False,
    folder: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Limit the key to this folder. Repeatable.")
    ] = None,
    name: Annotated[str, typer.Option(help="A label for the key.")] = "",
) -> None:
    """Create a key, and print its secret. It is shown only this once."""
    member = load_member(email)
    from accounts.access import Level
    from apikeys import services

    level = Level[access.upper()]
    key, secret = services.create_key(member, name=name, level=level, folders=folder or None, can_upload=upload)
    stderr.print(
        f"Key {key.pk} is {level.label}, with the folder scope: {key.folder_scope_label}. Keep its secret private."
    )
    print(secret)


@key_app.command("list")
def list_keys(email: OptionalEmailArgument = None) -> None:
    """List a member's keys."""
    member = load_member(email, "`audinote key list EMAIL`")
    from apikeys.selectors import filter_active_keys

    rows = []
    for key in filter_active_keys(member):
        upload, times = "yes" if key.can_upload else "no", map(format_local_time, (key.created_at, key.last_used_at))
        rows.append((key.pk, key.name, key.hint, key.scopes, upload, key.folder_scope_label, *times))
    print_table(("Key", "Name", "Starts with", "Scopes", "Upload", "Folders", "Created", "Last used"), rows)


@key_app.command("revoke")
def revoke_key(
    email: EmailArgument, key: Annotated[str, typer.Argument(help="An id from `audinote key list`.")]
) -> None:
    """Revoke a key. It stops working on its next request."""
    member = load_member(email)
    from apikeys import services

    services.revoke_key(member, key)
    stdout.print(f"Revoked key {key}.")


plan_app = typer.Typer(help="Meter members' minutes, or deny access to assistants.", no_args_is_help=True)

DEFAULT_PLAN = "default"
MAX_MINUTES = 10_000_000


@plan_app.command("set")
def set_plan(
    name: str,
    minutes: Annotated[int | None, typer.Option(min=0, max=MAX_MINUTES, show_default="unmetered")] = None,
    assistants: Annotated[bool, typer.Option(help="Whether keys and connections may read content.")] = True,
) -> None:
    """Create a plan, or replace its monthly minutes and assistant permission."""
    load_install(create=True)
    from accounts.models import Plan

    if name == DEFAULT_PLAN or not 0 < len(name) <= 100:
        raise ServiceError("invalid_arguments", f"NAME must have 1 to 100 characters, and not be `{DEFAULT_PLAN}`.")
    Plan.objects.update_or_create(name=name, defaults={"monthly_minutes": minutes, "allows_assistants": assistants})
    stdout.print(f"Saved the plan {name}.")


@plan_app.command("list")
def list_plans() -> None:
    """List the plans."""
    load_install()
    from accounts.models import Plan

    rows = []
    for plan in [Plan(name=DEFAULT_PLAN), *Plan.objects.order_by("name")]:
        minutes = "unmetered" if plan.monthly_minutes is None else plan.monthly_minutes
        rows.append((plan.name, minutes, "allowed" if plan.allows_assistants else "refused"))
    print_table(("Plan", "Minutes a month", "Assistants"), rows)


@plan_app.command("assign")
def assign_plan(
    email: EmailArgument, name: Annotated[str, typer.Argument(help=f"A plan's name, or `{DEFAULT_PLAN}`.")]
) -> None:
    """Put a member on a plan."""
    member = load_member(email)
    from accounts.models import Plan

    member.plan = Plan.objects.filter(name=name).first()
    if member.plan is None and name != DEFAULT_PLAN:
        raise ServiceError("not_found", f"There is no plan {name!r}. See `audinote plan list`.")
    member.save(update_fields=["plan"])
    stdout.print(f"{member.email} is on the plan {name}.")


@plan_app.command("credit")
def grant_credit(email: EmailArgument, minutes: Annotated[int, typer.Argument(min=1, max=MAX_MINUTES)]) -> None:
    """Give a member extra minutes, which don't expire."""
    member = load_member(email)
    from accounts import credits

    credits.grant_minutes(member.pk, minutes)
    stdout.print(f"Gave {member.email} {format_count(minutes, 'extra minute')}.")
