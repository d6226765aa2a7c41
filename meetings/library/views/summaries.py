"""Views for the daily recap, summary templates and the automatic-summary preference."""

from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from accounts import credits
from accounts.access import Access
from meetings.library.forms.records import RecapDayForm, TemplateForm
from meetings.library.selectors import overviews
from meetings.library.views.common import action_view, get_today, page_view
from meetings.summaries import services as summary_services
from meetings.summaries.constants import BUILT_IN_ENGINE
from meetings.summaries.recaps import get_day_recap
from meetings.summaries.selectors import (
    get_summary_preference,
    get_summary_template,
    has_language_model,
    list_summary_templates,
)
from meetings.summaries.services import create_template, set_summary_preference, update_template

RECAP_PAGE_SIZE = 20
MAX_RECAP_FINDINGS = 50


def _truncate_findings(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {"rows": rows[:MAX_RECAP_FINDINGS], "omitted_count": len(rows[MAX_RECAP_FINDINGS:])}


@page_view
def show_recap(request: HttpRequest, access: Access) -> HttpResponse:
    """Show `?day=`, or the latest day with a meeting. It is paginated, because undated imports all get one day."""
    form, today = RecapDayForm(request.GET), get_today(access)
    requested_day = form.cleaned_data["day"] if form.is_valid() else None
    day = requested_day or overviews.find_nearest_day(access, today + timedelta(days=1), later=False) or today
    totals = overviews.get_day_totals(access, day)
    page = Paginator(range(totals["transcribed_count"]), RECAP_PAGE_SIZE).get_page(request.GET.get("page"))
    recap = get_day_recap(access, day, range((page.number - 1) * RECAP_PAGE_SIZE, page.number * RECAP_PAGE_SIZE))
    recap.without_transcript = totals["untranscribed_count"]
    context = {
        "errors": form.errors.get("day"),
        "recap": recap,
        "totals": totals,
        "page": page,
        "decisions": _truncate_findings(recap.decisions),
        "questions": _truncate_findings(recap.open_questions),
        "todo_list": _truncate_findings(recap.todos),
        "previous_day": overviews.find_nearest_day(access, day, later=False),
        "next_day": overviews.find_nearest_day(access, day, later=True),
        "today": today,
        "built_in_engine": BUILT_IN_ENGINE,
    }
    return render(request, "library/summaries/recap.html", context)


@page_view
def list_templates(request: HttpRequest, access: Access) -> HttpResponse:
    templates = list_summary_templates(access)
    context = {
        "templates": templates,
        "custom_templates": [template for template in templates if not template.is_core],
        "built_in_templates": [template for template in templates if template.is_core],
        "preference": get_summary_preference(access.owner_id),
        "has_model": has_language_model(),
        "model": settings.AUDINOTE_LLM_MODEL,
        # The rest of the URL may contain a secret.
        "host": urlsplit(settings.AUDINOTE_LLM_URL or "").hostname,
        "metered": credits.get_balance(access.owner_id) is not None,
    }
    return render(request, "library/summaries/template_list.html", context)


@page_view
def edit_template(request: HttpRequest, access: Access, template_id: str | None = None) -> HttpResponse:
    """Edit `template_id`, or create a template, which `?copy=` prefills from another."""
    if template_id:
        form = TemplateForm(request, lambda: _get_custom_template(access, template_id))
    else:
        initial_by_id = {template.id: template._asdict() for template in list_summary_templates(access)}
        form = TemplateForm(request, initial=initial_by_id.get(request.GET.get("copy", "")))

    def save_template() -> HttpResponse:
        if template_id:
            update_template(access, template_id, **form.values)
        else:
            create_template(access, **form.values)
        messages.success(request, _("Template saved."))
        return redirect("templates")

    return form.save(access, save_template) or render(request, "library/summaries/template_form.html", {"form": form})


def _get_custom_template(access: Access, template_id: str) -> dict[str, Any]:
    if (template := get_summary_template(access.owner_id, template_id)).is_core:
        raise Http404
    return template._asdict()


@action_view
def delete_template(request: HttpRequest, access: Access, template_id: str) -> HttpResponse:
    summary_services.delete_template(access, template_id)
    messages.success(request, _("Template deleted."))
    return redirect("templates")


@action_view
def set_preference(request: HttpRequest, access: Access) -> None:
    # Consent to send meetings to a model requires a configured model.
    automatic = "automatic" in request.POST and has_language_model()
    set_summary_preference(access, automatic=automatic, template_id=request.POST.get("template_id", ""))
    enabled, disabled = _("Saved. New meetings are summarised automatically."), _("Saved. Automatic summaries are off.")
    messages.success(request, enabled if automatic else disabled)
