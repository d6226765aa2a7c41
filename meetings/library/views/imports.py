"""Views that import uploaded files and report the outcome of each."""

from contextlib import suppress
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods

from accounts.access import Access
from audinote_common.dates import parse_iso_datetime
from audinote_common.exceptions import ServiceError
from meetings.library.imports.discovery import SAMPLE_PATH, Source, create_upload_source, find_sources
from meetings.library.imports.metadata import ImportOptions
from meetings.library.imports.names import IGNORED_NAME_PATTERN
from meetings.library.imports.pipeline import import_files
from meetings.library.imports.reports import ImportReport
from meetings.library.views.common import HtmxRequest, action_view, page_view, render_dialog
from meetings.recordings.formats import MAX_RECORDING_BYTES
from meetings.selectors.folders import FolderTree, split_folder_path


def get_import_form_context(tree: FolderTree, folder_id: str | None) -> dict[str, Any]:
    return {
        "folder_choices": tree.list_choices(),
        "selected_folder_id": folder_id,
        "limits": {"files": settings.DATA_UPLOAD_MAX_NUMBER_FILES, "bytes": MAX_RECORDING_BYTES},
        "ignored_name_pattern": IGNORED_NAME_PATTERN,
    }


def _parse_timestamp(milliseconds: str) -> datetime | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(int(milliseconds) / 1000, UTC)
    return None


def _list_sources(request: HttpRequest) -> list[Source]:
    """Pair each file with the modification time, dropped directory and relative path that imports.js sends."""
    files = request.FILES.getlist("file")
    details = (request.POST.getlist(name)[: len(files)] for name in ("modified", "root", "directory"))
    return [
        create_upload_source(file, _parse_timestamp(modified or ""), root or "", split_folder_path(directory or ""))
        for file, modified, root, directory in zip_longest(files, *details)
    ]


def _import_upload(request: HttpRequest, access: Access, tree: FolderTree) -> list[ImportReport]:
    folder, date, language = (request.POST.get(name, "").strip() for name in ("folder", "date", "language"))
    sources = _list_sources(request)
    try:
        options = ImportOptions(
            folder=tree.get_folder(folder).id if folder else "",
            date=parse_iso_datetime(date) if date else None,
            language=language,
            private=bool(request.POST.get("private")),
        )
        return import_files(access, sources, options)
    except ServiceError as error:
        if error.code == "not_found":
            error = ServiceError("not_found", _("That folder is no longer there. Choose another."))
        names = [str(source.path) for source in sources] or [_("No file")]
        return [ImportReport(name, "failed", error=error) for name in names]


@require_http_methods(["GET", "HEAD", "POST"])
@page_view
def upload_meetings(request: HtmxRequest, access: Access) -> HttpResponse:
    tree = FolderTree.load_visible(access)
    reports = _import_upload(request, access, tree) if request.method == "POST" else []
    context: dict[str, Any] = {"reports": [(report, report.error and _(report.error.message)) for report in reports]}
    if request.htmx:
        return render(request, "library/imports/report.html", context)
    submitted = request.POST or request.GET
    context |= get_import_form_context(FolderTree.load_visible(access) if reports else tree, submitted.get("folder"))
    return render_dialog(request, "library/imports/form.html", submitted=submitted, **context)


@action_view
def import_sample(request: HttpRequest, access: Access) -> HttpResponse:
    (report,) = import_files(access, list(find_sources(SAMPLE_PATH)))
    if report.error:
        raise report.error
    messages.success(request, _("Here is the sample meeting, which is fiction. Open it, or search it for “pricing”."))
    return redirect("home")
