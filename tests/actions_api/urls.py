"""The site's URLs, plus a view under `/upload/` that imports its files and returns their reports."""

from django.http import JsonResponse
from django.urls import path

from accounts.access import Access
from audinote_site.urls import urlpatterns as site
from meetings.library.imports.discovery import create_upload_source
from meetings.library.imports.pipeline import import_files


def import_uploads(request):
    reports = import_files(
        Access.for_owner(request.user), [create_upload_source(file) for file in request.FILES.getlist("files")]
    )
    return JsonResponse({report.name: report.error.message if report.error else report.attached for report in reports})


urlpatterns = [path("upload/test", import_uploads), *site]
