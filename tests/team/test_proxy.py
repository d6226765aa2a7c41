"""The server behind nginx with TLS, using the example configuration from the manual."""

import base64
import hashlib
import re
import ssl
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlencode, urlsplit

import httpx2
import pytest

from benchmarks.installation import find_free_port, is_listening, wait_until
from tests.support.clients import SseStream, http
from tests.support.programs import require_program

NGINX_EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "nginx.conf"
EMAIL, PASSWORD, VERIFIER = "mina@example.com", "tidal ox lantern", "v" * 50
TEMP_PATH_DIRECTIVES = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))


def render_nginx_example(*, proxy_port, server_port):
    """Replace both ports in one pass, so that the digits of one replacement are never replaced again."""
    replacements = {"443": f"127.0.0.1:{proxy_port}", "8000": str(server_port)}
    return re.sub("|".join(replacements), lambda match: replacements[match[0]], NGINX_EXAMPLE.read_text())


def test_rendered_example_keeps_ports_that_contain_the_example_ports():
    config = render_nginx_example(proxy_port=38000, server_port=44301)
    assert set(re.findall(r"127\.0\.0\.1:(\d+)", config)) == {"38000", "44301"}


@pytest.fixture
def start_proxy(install, tmp_path):
    """A function that starts nginx in front of a running server, and returns the HTTPS URL."""
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    files = ["-keyout", "privkey.pem", "-out", "fullchain.pem"]
    command = [require_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    port = find_free_port()
    install.environment |= {
        "AUDINOTE_URL": f"https://localhost:{port}",
        "AUDINOTE_TRUSTED_PROXIES": "127.0.0.1",
        "SSL_CERT_FILE": str(tmp_path / "fullchain.pem"),
    }
    install.start_server()

    def start_nginx(extra_config=""):
        server = render_nginx_example(proxy_port=port, server_port=install.port)
        server = server.replace("/etc/ssl/audinote", str(tmp_path)).replace("location /", f"{extra_config} location /")
        main = f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {TEMP_PATH_DIRECTIVES}\n{server} }}"
        (tmp_path / "nginx.conf").write_text(main)
        install.start_process(
            "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr", program=require_program("nginx", "/usr/sbin")
        )
        wait_until(lambda: is_listening(port))
        return install.environment["AUDINOTE_URL"]

    return start_nginx


def approve_in_browser(browser, authorization_url):
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(authorization_url)
        page.locator("[name=login]").fill(EMAIL)
        page.locator("[name=password]").fill(PASSWORD)
        page.keyboard.press("Enter")
        with page.expect_request("**/healthz?*") as callback:
            page.get_by_role("button", name="Allow").click()
        return parse_qs(urlsplit(callback.value.url).query)


def test_oauth_sse_and_deployment_checks_work_behind_nginx(start_proxy, install, browser):
    url = start_proxy()
    install.run_command("member", "add", EMAIL, "--password-stdin", stdin=PASSWORD)
    assert "FAIL" not in install.run_command("doctor")
    assert "no issues" in install.run_command("manage", "check", "--deploy", AUDINOTE_URL="https://notes.example.com")

    ssl_context = ssl.create_default_context(cafile=install.environment["SSL_CERT_FILE"])
    with httpx2.Client(verify=ssl_context, timeout=30) as client:
        metadata = client.get(f"{url}/.well-known/oauth-authorization-server").json()
        callback = f"{install.url}/healthz"
        registration = {"redirect_uris": [callback], "token_endpoint_auth_method": "none"}
        client_id = client.post(metadata["registration_endpoint"], json=registration).json()["client_id"]
        common = {"client_id": client_id, "redirect_uri": callback, "resource": f"{url}/mcp"}
        challenge = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).rstrip(b"=")
        query = common | {"response_type": "code", "code_challenge": challenge, "code_challenge_method": "S256"}
        redirect_query = approve_in_browser(browser, f"{metadata['authorization_endpoint']}?{urlencode(query)}")
        assert redirect_query["iss"] == [url]
        exchange = common | {
            "grant_type": "authorization_code",
            "code": redirect_query["code"][0],
            "code_verifier": VERIFIER,
        }
        token = client.post(metadata["token_endpoint"], data=exchange).json()["access_token"]
        with SseStream(url, token, client) as stream:
            assert stream.call("list_meetings")["total"] == 0


def test_doctor_reports_a_misrouted_well_known_path_and_a_wrong_url(start_proxy, install):
    url = start_proxy("location /.well-known/ { default_type text/html; return 200 'Another site'; }")
    result = install.try_command("doctor", f"{url}/mcp")
    failures = [line for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert (result.returncode, len(failures)) == (1, 2)
    assert all("Route /.well-known/ to Audinote" in line for line in failures)
    assert f"Set AUDINOTE_URL={install.url}" in install.try_command("doctor", install.url).stdout


def test_nginx_does_not_log_the_query_string_when_the_server_is_down(start_proxy, install):
    url = start_proxy()
    install.server.terminate()
    install.server.wait()
    assert http.get(f"{url}/?q=zebrafish").status_code == 502
    assert "zebrafish" not in install.log_path.read_text()
