"""The OAuth endpoints that clients call, the consent page, and the member's Connected Apps pages."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET, require_POST, require_safe
from oauthlib.oauth2.rfc6749 import errors

from accounts.access import SCOPES, Level
from accounts.rate_limits import RateLimitError, enforce_rate_limit, enforce_request_limits
from accounts.views.helpers import View, allow_external_form_action, get_signed_in_member
from audinote_common.exceptions import ServiceError
from meetings.grants.selectors import filter_recently_revoked
from meetings.grants.views import (
    JsonBody,
    build_grant_rows,
    parse_json_body,
    parse_scope_level,
    render_grant_activity,
    session_json_view,
)
from oauth_provider import protocol, selectors
from oauth_provider.constants import MAX_CONNECTIONS, OFFLINE_ACCESS, AuthMethod, SecretAuthMethod
from oauth_provider.forms import ConsentForm
from oauth_provider.services import authorization, clients, connections, registration
from oauth_provider.validator import token_server

if TYPE_CHECKING:
    from oauth_provider.models import Client

DEFAULT_RETRY_AFTER_SECONDS = 60
# The authorization URL must fit in the sign-in page's `next` parameter, and in the consent form's body.
MAX_AUTHORIZATION_URL_CHARS = 4096
_GRANT_PARAMETERS = {
    "authorization_code": ("code", "code_verifier", "redirect_uri"),
    "refresh_token": ("refresh_token", "scope"),
}
# The public endpoints ignore cookies, so any origin may call them.
_PUBLIC_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Headers": "Authorization, *",
    "Access-Control-Expose-Headers": "Retry-After, WWW-Authenticate",
    "Cache-Control": "no-store",
    "Pragma": "no-cache",
}


def _get_origin(request: HttpRequest) -> str:
    return protocol.resolve_origin(request.headers.get("host", ""))


def _get_ip_address(request: HttpRequest) -> str:
    return str(request.META.get("REMOTE_ADDR", ""))


def _build_error_response(error: errors.OAuth2Error, retry_after: int = DEFAULT_RETRY_AFTER_SECONDS) -> HttpResponse:
    headers = {"Retry-After": str(retry_after)} if error.status_code == 429 else {}
    return JsonResponse(dict(error.twotuples), status=error.status_code, headers=headers)


def _public_endpoint(*methods: str) -> Callable[[View], View]:
    """Allow `methods` from any origin without CSRF checks, disable caching, and format errors as in RFC 6749."""
    allowed_methods = ", ".join([*methods, "OPTIONS"])

    def decorator(view: View) -> View:
        @csrf_exempt
        @wraps(view)
        def wrapper(request: HttpRequest, **kwargs: str) -> HttpResponse:
            try:
                if request.method == "OPTIONS":
                    response = HttpResponse(status=204, headers={"Access-Control-Allow-Methods": allowed_methods})
                elif request.method in methods:
                    response = view(request, **kwargs)
                else:
                    raise errors.InvalidRequestError(f"The request method must be {methods[0]}.", status_code=405)
            except errors.OAuth2Error as error:
                response = _build_error_response(error)
            except RateLimitError as error:
                oauth_error = errors.TemporarilyUnavailableError(error.message, status_code=429)
                response = _build_error_response(oauth_error, error.retry_after)
            for name, value in {**_PUBLIC_HEADERS, "Allow": allowed_methods}.items():
                response[name] = value
            return response

        return wrapper

    return decorator


@_public_endpoint("GET", "HEAD")
def show_resource_metadata(request: HttpRequest, resource: str) -> HttpResponse:
    """Return the protected resource metadata (RFC 9728)."""
    origin = _get_origin(request)
    return JsonResponse(
        {
            "resource": origin + resource,
            "resource_name": "Audinote",
            "authorization_servers": [origin],
            # Clients request the scopes listed here, and a member can grant only requested scopes.
            "scopes_supported": SCOPES,
            "bearer_methods_supported": ["header"],
        }
    )


@_public_endpoint("GET", "HEAD")
def show_server_metadata(request: HttpRequest) -> HttpResponse:
    """Return the authorization server metadata (RFC 8414)."""
    origin = _get_origin(request)
    return JsonResponse(
        {
            "issuer": origin,
            "authorization_endpoint": origin + reverse("oauth_authorize"),
            "token_endpoint": origin + reverse("oauth_token"),
            "registration_endpoint": origin + reverse("oauth_register"),
            "revocation_endpoint": origin + reverse("oauth_revoke"),
            "userinfo_endpoint": origin + reverse("oauth_userinfo"),
            "scopes_supported": [*SCOPES, OFFLINE_ACCESS],
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": AuthMethod.values,
            "revocation_endpoint_auth_methods_supported": AuthMethod.values,
            "authorization_response_iss_parameter_supported": True,
            "client_id_metadata_document_supported": settings.AUDINOTE_CLIENT_METADATA,
        }
    )


@_public_endpoint("POST")
def register_dynamic_client(request: HttpRequest) -> HttpResponse:
    enforce_rate_limit("register", _get_ip_address(request))
    client, secret = registration.register_client(registration.parse_client_metadata(request.body))
    data = {
        "client_id": client.client_id,
        "client_id_issued_at": int(client.created.timestamp()),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris.split(),
        "grant_types": ["authorization_code", *(["refresh_token"] if client.can_refresh else [])],
        "response_types": ["code"],
        "token_endpoint_auth_method": client.auth_method,
    }
    if secret:
        data |= {"client_secret": secret, "client_secret_expires_at": 0}
    return JsonResponse(data, status=201)


def _validate_token_request(request: HttpRequest, token_parameter: str) -> None:
    # The users of a hosted assistant share an IP address, so a valid refresh token is rate-limited per connection.
    secret = request.POST.get(token_parameter)
    token = selectors.find_refresh_token(secret) if secret else None
    enforce_rate_limit("token", token.connection_id if token else _get_ip_address(request))
    if request.content_type != "application/x-www-form-urlencoded":
        raise errors.InvalidRequestError("Send the parameters as an application/x-www-form-urlencoded body.")


def _call_oauthlib(
    endpoint: Callable[..., tuple[object, str, int]], request: HttpRequest, names: tuple[str, ...]
) -> HttpResponse:
    """Call an oauthlib `endpoint` with only the client's credentials and the parameters in `names`."""
    parameters = protocol.parse_parameters(request.POST, ("client_id", "client_secret", *names))
    auth_header = request.headers.get("authorization", "")
    if not auth_header.isascii():
        raise errors.InvalidRequestError("The Authorization header must be ASCII.")
    _, body, status = endpoint(request.path, "POST", urlencode(parameters), {"HTTP_AUTHORIZATION": auth_header})
    headers = {"WWW-Authenticate": 'Basic realm="Audinote"'} if status == 401 and auth_header else {}
    return HttpResponse(body or "{}", "application/json", status, headers=headers)


@_public_endpoint("POST")
def exchange_token(request: HttpRequest) -> HttpResponse:
    _validate_token_request(request, "refresh_token")
    grant_type = protocol.parse_parameters(request.POST, ["grant_type"]).get("grant_type")
    if grant_type is None:
        raise errors.InvalidRequestError("grant_type is missing.")
    if grant_type not in _GRANT_PARAMETERS:
        raise errors.UnsupportedGrantTypeError(f"grant_type must be one of {', '.join(_GRANT_PARAMETERS)}.")
    protocol.validate_resources(request.POST)
    return _call_oauthlib(token_server.create_token_response, request, ("grant_type", *_GRANT_PARAMETERS[grant_type]))


@_public_endpoint("POST")
def revoke_token(request: HttpRequest) -> HttpResponse:
    _validate_token_request(request, "token")
    return _call_oauthlib(token_server.create_revocation_response, request, ("token",))


@_public_endpoint("GET", "POST")
def show_userinfo(request: HttpRequest) -> HttpResponse:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    result = selectors.authenticate_access_token(secret.strip()) if scheme.lower() == "bearer" else None
    if result is None:
        enforce_rate_limit("invalid", _get_ip_address(request))
        error = {"error": "invalid_token", "error_description": "Send a current access token as a Bearer token."}
        return JsonResponse(error, status=401, headers={"WWW-Authenticate": 'Bearer error="invalid_token"'})
    access, scope = result
    enforce_request_limits(access)
    return JsonResponse({"sub": str(access.actor_id), "scope": scope})


def _render_error(request: HttpRequest, reason: str, status: int = 400) -> HttpResponse:
    context = {"reason": reason, "rate_limited": status == 429}
    return render(request, "oauth_provider/error.html", context, status=status)


def _consent_view(view: View) -> View:
    """Add the security headers of the consent page, and render OAuth and rate limit errors as a page."""

    @never_cache
    @xframe_options_deny
    @allow_external_form_action
    @wraps(view)
    def wrapper(request: HttpRequest) -> HttpResponse:
        try:
            response = view(request)
        except errors.OAuth2Error as error:
            response = _render_error(request, f"{error.error}: {error.description}")
        except RateLimitError as error:
            response = _render_error(request, error.message, 429)
            response["Retry-After"] = error.retry_after
        # A client that opened this page in a popup needs `window.opener` to survive until the redirect.
        response["Cross-Origin-Opener-Policy"] = "unsafe-none"
        return response

    return wrapper


def _redirect_to_client(url: str) -> HttpResponse:
    # Django's `redirect` rejects custom schemes such as `cursor:`.
    return HttpResponse(status=302, headers={"Location": url})


def _render_consent(
    request: HttpRequest, client: Client, redirect_uri: str, signed_request: str, form: ConsentForm
) -> HttpResponse:
    context = {
        "client": client,
        "redirect_uri": redirect_uri,
        "recipient": protocol.format_redirect_recipient(redirect_uri),
        "signed_request": signed_request,
        "form": form,
        "limit": MAX_CONNECTIONS,
    }
    return render(request, "oauth_provider/consent.html", context, status=400 if form.errors else 200)


@require_GET
@_consent_view
def show_consent(request: HttpRequest) -> HttpResponse:
    """Serve the authorization endpoint. The consent page is never skipped."""
    enforce_rate_limit("authorize", _get_ip_address(request))
    if len(request.get_full_path()) > MAX_AUTHORIZATION_URL_CHARS:
        raise errors.InvalidRequestError(f"The request URL is longer than {MAX_AUTHORIZATION_URL_CHARS} characters.")
    query, issuer = request.GET, _get_origin(request)
    if not request.user.is_authenticated:
        # An anonymous request must neither fetch a metadata document nor be redirected to the client.
        if not authorization.is_metadata_url(query.get("client_id", "")):
            authorization.validate_request(query, *authorization.identify_client(query, issuer))
        return redirect_to_login(request.get_full_path())
    client, auth_request = authorization.identify_client(query, issuer)
    try:
        auth_request = authorization.validate_request(query, client, auth_request)
        if "none" in query.get("prompt", "").split():
            raise errors.ConsentRequired("prompt=none is not supported, because consent is always required.")
    except errors.OAuth2Error as error:
        # Anyone can register a redirect URI, so redirecting to one would be an open redirect (RFC 9700, 4.11.2).
        # An Actions client's redirect URI was approved by an administrator.
        if not client.is_actions:
            raise
        return _redirect_to_client(auth_request.build_error_url(error))
    member = get_signed_in_member(request)
    form = ConsentForm(None, member, auth_request)
    return _render_consent(request, client, auth_request.redirect_uri, auth_request.sign(member), form)


@require_POST
@_consent_view
def submit_consent(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        raise errors.LoginRequired("You were signed out while the consent page was open.")
    member = get_signed_in_member(request)
    enforce_rate_limit("consent", member.pk)
    signed_request = request.POST.get("request", "")
    auth_request = authorization.unsign_request(signed_request, member)
    client = authorization.get_client(auth_request.client_id)
    if request.POST.get("decision") != "allow":
        return _redirect_to_client(auth_request.build_error_url(errors.AccessDeniedError("The member denied access.")))
    form = ConsentForm(request.POST, member, auth_request)
    if form.is_valid():
        data = form.cleaned_data
        offline = data.get("stay_connected", False)
        choices = connections.ConsentChoices(data["level"], data["folders"], offline, request.session.session_key)
        try:
            url = authorization.approve_request(member, client, auth_request, choices, data.get("replacing", ""))
            return _redirect_to_client(url)
        except ServiceError as error:
            form.add_error(None, error.message)
    return _render_consent(request, client, auth_request.redirect_uri, signed_request, form)


@login_required
@require_safe
def list_connections(request: HttpRequest) -> HttpResponse:
    member = get_signed_in_member(request)
    connections.revoke_expired_connections(member=member)
    context = {
        "rows": build_grant_rows(member.pk, selectors.filter_active_connections(member)),
        "revoked_grants": filter_recently_revoked(selectors.filter_connections(member)),
        "mcp_url": protocol.get_token_audience(),
    }
    return render(request, "oauth_provider/list.html", context)


@login_required
@require_safe
def show_connection_activity(request: HttpRequest, pk: str) -> HttpResponse:
    member = get_signed_in_member(request)
    connections.revoke_expired_connections(member=member)
    connection = get_object_or_404(selectors.filter_connections(member), pk=pk)
    return render_grant_activity(request, "oauth_provider/activity.html", connection)


@login_required
@require_POST
def disconnect_client(request: HttpRequest, pk: str) -> HttpResponse:
    connection = get_object_or_404(selectors.filter_connections(get_signed_in_member(request)), pk=pk)
    connections.revoke_connections(pk=connection.pk)
    messages.success(request, _("%(name)s is disconnected. It stops on its next request.") % {"name": connection.name})
    return redirect("connections")


class CreateClientBody(JsonBody):
    name: str
    redirect_uris: list[str]
    scopes: list[str] = Level.READ.scopes
    token_endpoint_auth_method: SecretAuthMethod = "client_secret_post"


@require_POST
@session_json_view
def create_actions_client(request: HttpRequest) -> HttpResponse:
    admin = get_signed_in_member(request)
    clients.require_verified_admin(admin)
    body = parse_json_body(request, CreateClientBody)
    # Each member decides on offline access, on the consent page.
    level = parse_scope_level([scope for scope in body.scopes if scope != OFFLINE_ACCESS], "scopes")
    auth_method = body.token_endpoint_auth_method
    client, secret = clients.register_actions_client(admin, body.name, body.redirect_uris, level, auth_method)
    data = {
        "clientId": client.client_id,
        "clientSecret": secret,
        "name": client.name,
        "redirectUris": client.redirect_uris.split(),
        "scopes": level.scopes,
        "tokenEndpointAuthMethod": client.auth_method,
    }
    return JsonResponse(data, status=201)
