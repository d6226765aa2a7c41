"""The `import` and `export` commands."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer
from rich.progress import MofNCompleteColumn, Progress

from audinote_common.exceptions import ServiceError
from audinote_site.cli.helpers import MemberOption, exit_if_files_missing, format_count, load_member, stderr, stdout

if TYPE_CHECKING:
    from meetings.library.imports.reports import ImportReport

app = typer.Typer()

# Without a terminal there is no progress bar, so a line is printed after this many meetings.
PROGRESS_INTERVAL_MEETINGS = 25


def _print_report(report: ImportReport, zone: ZoneInfo, dry_run: bool) -> None:
    if report.error:
        stderr.print(f"failed     {report.name}: {report.error.message}")
    elif meeting := report.meeting:
        content = f"{format_count(report.turns, 'turn')}, {format_count(report.speakers, 'speaker')}"
        is_new = report.outcome == "imported"
        details = [
            report.format,
            "waiting for transcription" if meeting.status == "processing" else content,
            f"{meeting.recorded_at.astimezone(zone):%Y-%m-%d}",
            f"date_source: {meeting.date_source}",
            f"folder: {'/'.join(report.folder)}" if is_new and report.folder else "",
            *(f"with {name}" for name in report.attached),
            *(f"new {name}" for name in dict.fromkeys(report.updated_fields)),
        ]
        outcome = "new" if dry_run and is_new else report.outcome
        subject = report.name if dry_run else meeting.pk
        stdout.print(f"{outcome:9}  {subject}  {meeting.title}  ({', '.join(filter(None, details))})")
    for warning in report.warnings:
        stderr.print(f"note       {report.name}: {warning}")


def _print_summary(reports: Sequence[ImportReport], dry_run: bool) -> None:
    counts = Counter(report.outcome for report in reports)
    verb = "would be " if dry_run else ""
    totals = [
        f"{counts['imported']} {verb}imported",
        *(f"{counts[outcome]} {verb}{outcome}" for outcome in ("updated", "restored") if counts[outcome]),
        f"{counts['duplicate']} already there",
        f"{counts['failed']} failed",
    ]
    stdout.print(f"{', '.join(totals)}.")
    if chat_count := sum(report.chat_count for report in reports):
        reactions = format_count(sum(report.reaction_count for report in reports), "reaction")
        direct_messages = format_count(sum(report.direct_message_count for report in reports), "direct message")
        stdout.print(f"{format_count(chat_count, 'chat')} {verb}attached, without {reactions} and {direct_messages}.")
    if dry_run:
        stdout.print("This was a dry run: nothing was changed.")
    elif any(report.meeting and report.meeting.status == "processing" for report in reports):
        stdout.print("The running server transcribes recordings. Follow it with `audinote jobs --wait`.")


@app.command("import")
def import_paths(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="PATH...", readable=False)] = None,
    member: MemberOption = None,
    folder: Annotated[str, typer.Option(metavar="NAME", help="A name or a path; created if need be.")] = "",
    date: Annotated[str | None, typer.Option(metavar="ISO", help="When the meeting took place.")] = None,
    title: Annotated[str, typer.Option(metavar="TEXT", help="For a single meeting.")] = "",
    language: Annotated[str, typer.Option(metavar="CODE", help="What is spoken, such as en or th.")] = "",
    into: Annotated[str, typer.Option(metavar="ID", help="Add the file to this meeting or draft.")] = "",
    private: Annotated[bool, typer.Option("--private", help="Keep these from every assistant.")] = False,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Skip matching files and directories. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be imported; change nothing.")] = False,
    sample: Annotated[bool, typer.Option("--sample", help="Import a short fictional meeting.")] = False,
) -> None:
    """Import transcripts, chats, recordings, directories and zips. Repeating it adds only what is missing."""
    if not paths and not sample:
        raise ServiceError("invalid_arguments", "Name a file or a directory, or try --sample.")
    owner = load_member(member)
    from accounts.access import Access
    from audinote_common.dates import parse_iso_datetime
    from meetings.library.imports.discovery import SAMPLE_PATH, find_sources
    from meetings.library.imports.metadata import ImportOptions
    from meetings.library.imports.pipeline import import_files

    access, given_date = Access.for_owner(owner), parse_iso_datetime(date) if date else None
    options = ImportOptions(title, folder, given_date, language, private, into, tuple(exclude or ()), dry_run)
    sample_paths = [SAMPLE_PATH] if sample else []
    sources = [source for path in (paths or []) + sample_paths for source in find_sources(path)]
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=stdout, transient=True, disable=not stdout.is_terminal) as progress:
        task, last_printed = progress.add_task("Importing", total=None), 0

        def show_progress(report: ImportReport, done_count: int, total_count: int) -> None:
            nonlocal last_printed
            _print_report(report, access.zone, dry_run)
            progress.update(task, completed=done_count, total=total_count)
            if not stdout.is_terminal and done_count >= last_printed + PROGRESS_INTERVAL_MEETINGS:
                stderr.print(f"progress   {done_count} of {total_count}")
                last_printed = done_count

        reports = import_files(access, sources, options, show_progress)
    _print_summary(reports, dry_run)
    raise typer.Exit(1 if any(report.error for report in reports) else 0)


@app.command("export")
def export_library(directory: Annotated[Path, typer.Argument(metavar="DIR")], member: MemberOption = None) -> None:
    """Write the whole library: Markdown for people, and JSON, recordings and documents that import restores."""
    owner = load_member(member)
    from accounts.access import Access
    from meetings.library.exports.archive import MEETINGS_DIRECTORY, iterate_export_files
    from meetings.library.exports.schemas import Manifest

    meeting_count, manifest = 0, Manifest()
    try:
        # An earlier export's files would restore meetings that have since been deleted.
        if directory.exists() and any(directory.iterdir()):
            raise ServiceError("conflict", f"{directory} isn't empty. Name a new directory.")
        for name, content in iterate_export_files(Access.for_owner(owner), manifest):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            with (directory / name).open("wb") as file:
                shutil.copyfileobj(content, file)
            if name.parts[0] == MEETINGS_DIRECTORY:
                meeting_count += 1
    except OSError as error:
        raise ServiceError("operation_unavailable", f"Can't write to {directory}: {error.strerror}.") from None
    stdout.print(f"Exported {format_count(meeting_count, 'meeting')} to {directory}.")
    exit_if_files_missing(manifest.missing_files, "export")
