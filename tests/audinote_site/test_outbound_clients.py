"""The Redis and model clients, as a new process configures them from its environment."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks.services import RedisServer
from tests.support.fake_model import serve_fake_model
from tests.support.programs import require_program

CERTIFICATE_OPTIONS = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
CONNECT_TO_REDIS = """
import asyncio, json
from channels.layers import get_channel_layer
from django.core.cache import cache
from accounts.rate_limits import get_rate_limiter
from audinote_site.celery import app

def connect_worker():
    app.connection_for_read().channel()

clients = {
    "cache": lambda: cache.get("key"),
    "rate limiter": lambda: get_rate_limiter().storage.get("key"),
    "channel layer": lambda: asyncio.run(get_channel_layer().send("channel", {"type": "ping"})),
    "celery producer": lambda: app.send_task("task", retry=False),
    "celery worker": connect_worker,
}
outcomes = {}
for name, connect in clients.items():
    try:
        connect()
        outcomes[name] = "connected"
    except Exception as error:
        outcomes[name] = str(error)
print(json.dumps(outcomes))
"""
CALL_MODEL = """
from meetings.summaries.backends.llm import connect_language_model

with connect_language_model() as complete:
    complete("Instructions.", "{}", {}, 100)
"""


def run_script(script, home, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SSL_CERT")}
    environment |= {"AUDINOTE_HOME": str(home), "DJANGO_SETTINGS_MODULE": "audinote_site.settings", **variables}
    command = [sys.executable, "-c", f"import django; django.setup()\n{script}"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    return process


class TLSRedis(RedisServer):
    """A server with a self-signed certificate that is valid for `localhost` only."""

    def __init__(self):
        super().__init__()
        self.certificate = str(self.directory / "certificate.pem")
        options = CERTIFICATE_OPTIONS.split()
        command = [require_program("openssl"), *options, "-keyout", "key.pem", "-out", self.certificate]
        subprocess.run(command, cwd=self.directory, check=True, capture_output=True)

    def build_command(self):
        options = f"--port 0 --tls-port {self.port} --tls-auth-clients no --tls-key-file key.pem".split()
        return [*super().build_command(), *options, "--tls-cert-file", self.certificate]


@pytest.fixture(scope="module")
def tls_redis():
    require_program("redis-server")
    with TLSRedis() as server:
        yield server


@pytest.mark.parametrize(
    ("host", "trust_source", "expected"),
    [
        ("localhost", None, "self-signed certificate"),
        ("localhost", "SSL_CERT_FILE", "connected"),
        ("127.0.0.1", "SSL_CERT_FILE", "IP address mismatch"),
        ("localhost", "ssl_ca_certs", "connected"),
        ("127.0.0.1", "ssl_ca_certs", "IP address mismatch"),
    ],
)
def test_every_redis_client_verifies_the_certificate_and_host_name(tls_redis, tmp_path, host, trust_source, expected):
    # Celery would prefer CELERY_BROKER_URL to its configuration, and connect to nothing.
    variables = {"REDIS_URL": f"rediss://{host}:{tls_redis.port}/0", "CELERY_BROKER_URL": "memory://"}
    if trust_source == "SSL_CERT_FILE":
        variables["SSL_CERT_FILE"] = tls_redis.certificate
    elif trust_source:
        variables["REDIS_URL"] += f"?ssl_ca_certs={tls_redis.certificate}"
    outcomes = json.loads(run_script(CONNECT_TO_REDIS, tmp_path, **variables).stdout)
    assert len(outcomes) == 5
    assert {name: outcome for name, outcome in outcomes.items() if expected not in outcome} == {}


def test_the_model_client_ignores_openai_variables(settings, tmp_path):
    names = ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET")
    variables = {f"OPENAI_{name}": "zebrafish" for name in names} | {
        "OPENAI_CUSTOM_HEADERS": "X-Gateway-Key: zebrafish\nAuthorization: Bearer zebrafish",
        "OPENAI_LOG": "debug",
    }
    with serve_fake_model(settings) as model:
        variables |= {"AUDINOTE_LLM_URL": model.url, "AUDINOTE_LLM_MODEL": "fake", "OPENAI_BASE_URL": f"{model.url}/x"}
        process = run_script(CALL_MODEL, tmp_path, **variables)
    (request,) = model.requests
    assert "zebrafish" not in str(request.headers)
    assert process.stderr == ""
