"""Django's admin site, restricted to an allowlist of models and to the normal sign-in page."""

from typing import Any, ClassVar

from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext_lazy as _


def is_admin_request(request: HttpRequest) -> bool:
    return request.user.is_authenticated and request.user.is_active and request.user.is_admin


class AllowlistMixin:
    """A mixin that puts a ModelAdmin on the allowlist, for every administrator. It must be the first base class."""

    list_filter: ClassVar[Any]

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Allow only `list_filter` fields. A prefix filter on any column would reveal a hash character by character."""
        field, _separator, suffix = lookup.partition("__")
        return field in self.list_filter and suffix in ("", "exact", "id__exact", "isnull", "gte", "lt")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_admin_request(request)

    has_module_permission = has_add_permission = has_change_permission = has_delete_permission = has_view_permission


class AllowlistAdminSite(admin.AdminSite):
    site_header = site_title = _("Audinote admin")
    index_title = _("Members and plans")
    enable_nav_sidebar = False

    def register(self, model_or_iterable: Any, admin_class: Any = None, **options: Any) -> None:
        """Ignore models that are not on the allowlist, such as the tokens and sessions that libraries register."""
        if admin_class and issubclass(admin_class, AllowlistMixin):
            super().register(model_or_iterable, admin_class, **options)

    def has_permission(self, request: HttpRequest) -> bool:
        return is_admin_request(request)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not request.user.is_authenticated:
            return redirect_to_login(request.GET.get("next", reverse("admin:index")))
        if not is_admin_request(request):
            raise PermissionDenied
        return redirect("admin:index")

    def logout(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_logout")

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_password")

    def get_urls(self) -> list[Any]:
        # `view_on_site` looks up a row of any model.
        return [url for url in super().get_urls() if getattr(url, "name", "") != "view_on_site"]
