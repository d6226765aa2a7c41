"""Account pages that depend on the library: the credit ledger, export and account deletion."""

from datetime import timedelta

from allauth.account.adapter import get_adapter
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.utils.translation import gettext_lazy as _

from accounts import credits
from accounts.access import Access
from accounts.views.helpers import get_signed_in_member, redirect_if_reauthentication_required
from audinote_common.exceptions import ServiceError
from audinote_common.http import stream_chunks
from meetings.library.exports.archive import list_missing_files, stream_export_zip
from meetings.library.forms.base import format_error
from meetings.library.forms.records import DeleteAccountForm
from meetings.library.selectors import overviews
from meetings.library.views.common import action_view, get_today, page_view
from meetings.services.account_deletion import erase_own_account, is_last_administrator

PAGE_SIZE = 50


@page_view
def list_credits(request: HttpRequest, access: Access) -> HttpResponse:
    page = Paginator(overviews.filter_credit_entries(access), PAGE_SIZE).get_page(request.GET.get("page"))
    jobs = overviews.get_jobs_by_reference(access, [entry.reference for entry in page])
    context = {
        "balance": credits.get_balance(access.actor_id),
        "renews_on": (credits.get_current_month() + timedelta(31)).replace(day=1),
        "rows": [(entry, jobs.get(entry.reference)) for entry in page],
        "page": page,
    }
    return render(request, "library/account/credits.html", context)


@page_view
def show_account_data(request: HttpRequest, access: Access) -> HttpResponse:
    context = {
        "meeting_count": overviews.count_all_meetings(access),
        "last_administrator": is_last_administrator(get_signed_in_member(request)),
        "missing_files": list_missing_files(access),
    }
    return render(request, "library/account/data.html", context)


@action_view
def export_library(request: HttpRequest, access: Access) -> StreamingHttpResponse:
    suffix = "-incomplete" if list_missing_files(access) else ""
    headers = {
        "Content-Disposition": content_disposition_header(True, f"audinote-{get_today(access)}{suffix}.zip"),
        # Otherwise nginx buffers the whole export on its disk.
        "X-Accel-Buffering": "no",
    }
    chunks = stream_chunks(stream_export_zip(access))
    return StreamingHttpResponse(chunks, content_type="application/zip", headers=headers)


@page_view
def delete_account(request: HttpRequest, access: Access) -> HttpResponse:
    member = get_signed_in_member(request)
    if response := redirect_if_reauthentication_required(request):
        return response
    form = DeleteAccountForm(request, member.email)
    if not form.is_valid():
        context = {"form": form, "meeting_count": overviews.count_all_meetings(access)}
        return render(request, "library/account/delete.html", context)
    try:
        erase_own_account(member)
    except ServiceError as error:
        messages.error(request, format_error(error))
        return redirect("account_data")
    get_adapter().logout(request)
    messages.success(request, _("Your account is closed, and everything in it is being erased."))
    return redirect("account_login")
