"""The OpenAPI document, generated from the tool registry."""

from functools import cache
from importlib.metadata import version
from typing import Any, get_args

from django.conf import settings
from pydantic import TypeAdapter

from audinote_common.exceptions import ErrorCode
from mcp_gateway.registry import UNTRUSTED_CONTENT_NOTICE, Tool
from mcp_gateway.tools import TOOLS

ERROR_DESCRIPTIONS = {
    "400": "The request is not valid.",
    "401": "The credential is missing, unknown, expired or revoked.",
    "403": "The credential's level or folder scope, or the member's plan, doesn't allow this.",
    "404": "The object doesn't exist, or is outside the credential's scope.",
    "409": "The request conflicts with the current state.",
    "413": "The request is over 1 MiB.",
    "429": "Too many requests. Wait for `Retry-After` seconds.",
    "503": "The server couldn't finish. Check a change's state before repeating it.",
}


def _build_object_schema(properties: dict[str, Any], *optional: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": [key for key in properties if key not in optional]}


def _build_json_content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _build_envelope_schema(result: dict[str, Any]) -> dict[str, Any]:
    text = _build_object_schema({"type": {"type": "string", "const": "text"}, "text": {"type": "string"}})
    content = {"type": "array", "items": text}
    return _build_object_schema({"content": content, "structuredContent": result, "isError": {"type": "boolean"}})


def _build_operation(tool: Tool, result: dict[str, Any]) -> dict[str, Any]:
    failure = _build_json_content({"$ref": "#/components/schemas/Failure"})
    return {
        "operationId": tool.name,
        "summary": tool.title,
        "description": tool.description,
        "x-openai-isConsequential": tool.writes,
        "requestBody": {"required": bool(tool.input_schema.get("required")), **_build_json_content(tool.input_schema)},
        "responses": {
            "200": {"description": "The result.", **_build_json_content(_build_envelope_schema(result))},
            **{status: {"description": text, **failure} for status, text in ERROR_DESCRIPTIONS.items()},
        },
    }


@cache
def _build_paths_and_schemas() -> tuple[dict[str, Any], dict[str, Any]]:
    results, definitions = TypeAdapter.json_schemas(
        [(name, "serialization", TypeAdapter(tool.result)) for name, tool in TOOLS.items()],
        ref_template="#/components/schemas/{model}",
    )
    code = {"type": "string", "enum": list(get_args(ErrorCode))}
    error = _build_object_schema({"code": code, "message": {"type": "string"}, "field": {"type": "string"}}, "field")
    paths = {
        f"/mcp/actions/{name}": {"post": _build_operation(tool, results[name, "serialization"])}
        for name, tool in TOOLS.items()
    }
    return paths, definitions["$defs"] | {"Failure": _build_envelope_schema(_build_object_schema({"error": error}))}


def build_openapi_document() -> dict[str, Any]:
    paths, schemas = _build_paths_and_schemas()
    description = f"One member's meeting library. {UNTRUSTED_CONTENT_NOTICE}"
    bearer = {"type": "http", "scheme": "bearer", "description": "An API key or an OAuth access token."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Audinote", "version": version("audinote"), "description": description},
        "servers": [{"url": settings.AUDINOTE_URL}],
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"bearer": bearer}},
    }
