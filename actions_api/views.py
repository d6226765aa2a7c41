"""The Actions API, which serves every tool as `POST /mcp/actions/<tool_name>` for GPT Actions and scripts."""

from typing import Any, cast

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe
from pydantic_core import to_json
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from accounts.access import Access
from actions_api.openapi import build_openapi_document
from mcp_gateway.authentication import authenticate_secret, extract_secret
from mcp_gateway.dispatch import ToolResult, call_tool, convert_exception
from mcp_gateway.pagination import MCP_RESULT_LIMIT, ResultLimit
from mcp_gateway.transports.middleware import build_error_headers, parse_json_body, validate_origin_and_host

# The limit of GPT Actions.
MAX_RESPONSE_CHARS = 100_000
_EMPTY_ENVELOPE_CHARS = len(to_json(ToolResult(data={}, text="").to_envelope()))


def _measure_envelope_ratio(text: str) -> float:
    """Measure the result `text` against the limits. The envelope has it twice: as JSON, and as an escaped string."""
    envelope_chars = _EMPTY_ENVELOPE_CHARS + 2 * len(text) + text.count('"') + text.count("\\")
    return max(envelope_chars / MAX_RESPONSE_CHARS, MCP_RESULT_LIMIT.measure_ratio(text))


ACTIONS_RESULT_LIMIT = ResultLimit(f"{MAX_RESPONSE_CHARS:,} characters with its envelope", _measure_envelope_ratio)


class CredentialAuthentication(BaseAuthentication):
    """Authentication by API key or OAuth token, as on `/mcp`. `request.auth` is the `Access`."""

    def authenticate(self, request: Request) -> tuple[None, Access]:
        validate_origin_and_host(request.headers)
        headers = [(name.lower().encode(), value.encode("latin-1")) for name, value in request.headers.items()]
        return None, authenticate_secret(extract_secret(headers), request.META.get("REMOTE_ADDR", ""))


class JsonRenderer(BaseRenderer):
    media_type = "application/json"
    charset = None

    def render(self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else to_json(data)


class JsonOnlyNegotiation(DefaultContentNegotiation):
    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> tuple[BaseRenderer, str]:
        return renderers[0], JsonRenderer.media_type


class ToolViewSet(ViewSet):
    authentication_classes = (CredentialAuthentication,)
    permission_classes = ()
    renderer_classes = (JsonRenderer,)
    content_negotiation_class = JsonOnlyNegotiation
    http_method_names = ("post",)

    def call(self, request: Request, tool_name: str) -> Response:
        # Ignore the content type, because `curl -d` declares a form.
        arguments = parse_json_body(request.body) if request.body.strip() else {}
        result = call_tool(cast(Access, request.auth), tool_name, arguments, ACTIONS_RESULT_LIMIT)
        if result.error:
            raise result.error
        return Response(result.to_envelope(), headers={"Cache-Control": "no-store"})

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, MethodNotAllowed):
            return Response(status=405)
        error = convert_exception(exc, "An Actions request failed")
        headers = build_error_headers(error, self.request.META.get("HTTP_HOST", ""), self.request.path)
        return Response(ToolResult.from_error(error).to_envelope(), error.status, headers=headers)


@require_safe
def show_openapi_document(request: HttpRequest) -> HttpResponse:
    return JsonResponse(build_openapi_document(), headers={"Access-Control-Allow-Origin": "*"})
