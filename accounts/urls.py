"""Account and admin URLs. Only the allauth views that we use are mounted, under the names that allauth reverses."""

from importlib import import_module

from allauth.account import views as allauth
from allauth.mfa.base import views as mfa
from allauth.mfa.recovery_codes import views as recovery
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.contrib import admin
from django.urls import URLPattern, include, path

from accounts.views import account, authentication
from accounts.views.authentication import wrap_provider_view
from accounts.views.helpers import allow_external_form_action


def _build_provider_patterns(name: str) -> list[URLPattern]:
    views = import_module(f"allauth.socialaccount.providers.{name}.views")
    return [
        path(f"{name}/", wrap_provider_view(views.oauth2_login), name=f"{name}_login"),
        path(f"{name}/callback/", wrap_provider_view(views.oauth2_callback), name=f"{name}_callback"),
    ]


_social_patterns = [
    *(url for name in ("google", "microsoft", "github") for url in _build_provider_patterns(name)),
    path("cancelled/", authentication.cancel_social_login, name="socialaccount_login_cancelled"),
    path("<int:pk>/unlink/", account.unlink_social_account, name="account_unlink"),
    path("<slug:provider_id>/", wrap_provider_view(oidc.login), name="openid_connect_login"),
    path("<slug:provider_id>/callback/", wrap_provider_view(oidc.callback), name="openid_connect_callback"),
]
_account_patterns = [
    path("", account.edit_profile, name="account"),
    path("login/", allow_external_form_action(authentication.SignInView.as_view()), name="account_login"),
    path("login/code/", allow_external_form_action(authentication.TwoStepView.as_view()), name="mfa_authenticate"),
    path("logout/", allauth.logout, name="account_logout"),
    path("inactive/", authentication.show_inactive_notice, name="account_inactive"),
    path("signup/", authentication.sign_up, name="account_signup"),
    path("link/", authentication.show_link_sent_notice, name="account_link_sent"),
    path("link/<slug:secret>", authentication.follow_link, name="account_link"),
    path("confirm/", allauth.reauthenticate, name="account_reauthenticate"),
    path("confirm/code/", mfa.reauthenticate, name="mfa_reauthenticate"),
    path("confirm/again/", account.show_sign_in_again, name="account_sign_in_again"),
    path("password/", account.edit_password, name="account_password"),
    path("password/reset/", authentication.request_reset_link, name="account_reset_password"),
    path("two-step/", mfa.index, name="mfa_index"),
    path("two-step/app/", include("allauth.mfa.totp.urls")),
    path("two-step/recovery-codes/", recovery.view_recovery_codes, name="mfa_view_recovery_codes"),
    path("two-step/recovery-codes/new/", recovery.generate_recovery_codes, name="mfa_generate_recovery_codes"),
    path("logins/", account.list_sessions, name="usersessions_list"),
    path("logins/<int:pk>/end/", account.delete_session, name="account_end_login"),
    path("logins/end/", account.sign_out_everywhere, name="account_sign_out_everywhere"),
]

urlpatterns = [
    path("account/", include(_account_patterns)),
    path("account/social/", include(_social_patterns)),
    path("admin/", admin.site.urls),
]
