"""The generated OpenAPI document."""

import subprocess
import sys
from pathlib import Path

from openapi_spec_validator import validate

from accounts.access import Level
from mcp_gateway.tools import TOOLS
from tests.support.clients import http
from tests.support.library import add_key, run_jobs


def iter_descriptions(schema):
    if isinstance(schema, dict):
        if isinstance(schema.get("description"), str):
            yield schema["description"]
        for value in schema.values():
            yield from iter_descriptions(value)


def test_document_is_valid_and_within_the_limits_of_gpt_actions(server, transactional_db):
    document = http.get(f"{server}/mcp-actions.openapi.json").json()
    validate(document)
    operations = {path["post"]["operationId"]: path["post"] for path in document["paths"].values()}
    assert set(operations) == set(TOOLS)
    assert len(operations) <= 30
    assert (document["servers"], len(document["components"]["securitySchemes"])) == ([{"url": server}], 1)
    for name, operation in operations.items():
        assert len(operation["description"]) <= 300
        assert all(len(text) <= 700 for text in iter_descriptions(operation["requestBody"]))
        assert operation["x-openai-isConsequential"] is TOOLS[name].writes


def test_fuzzed_requests_cause_no_server_error_or_schema_mismatch(server, owner, meeting, tmp_path):
    run_jobs()
    # Half of the calls name a real meeting, so that results are checked as well as errors.
    (tmp_path / "hooks.py").write_text(
        "import schemathesis\n"
        "@schemathesis.hook\n"
        "def map_body(context, body):\n"
        "    real = isinstance(body, dict) and 'meeting_id' in body and len(str(body)) % 2\n"
        f"    return body | {{'meeting_id': {meeting.pk!r}}} if real else body\n"
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server}/mcp-actions.openapi.json"]
    options = ["--checks", checks, "--phases", "fuzzing", "--max-examples", "12", "--seed", "1", "--no-shrink"]
    process = subprocess.run(
        [*command, *options, "--suppress-health-check", "all", "-H", f"X-API-Key: {add_key(owner, Level.WRITE)}"],
        cwd=tmp_path,
        env={"SCHEMATHESIS_HOOKS": "hooks.py"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout[-6000:]
    assert f"Tested: {len(TOOLS)}" in process.stdout
