"""The host project of docs/reusing.md, built from that page's code blocks."""

import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

from benchmarks.installation import find_free_port, is_listening, wait_until
from tests.support.clients import http

GUIDE = Path(__file__).parents[2] / "docs" / "reusing.md"


def check_host_project(python, directory, connect_to):
    """Run the project in `directory` with the interpreter `python`, and use its script, worker, tools and pages."""
    directory.mkdir()
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", GUIDE.read_text(), re.DOTALL):
        (directory / name).write_text(code)
    with (directory / "settings.py").open("a") as settings:
        settings.write('AUDINOTE_SEARCH_MODEL = "off"\n')
    # This shadows the real package, so any import of it fails.
    (directory / "audinote_site.py").write_text("raise SystemExit('An app imported audinote_site.')")
    port = find_free_port()
    url = f"http://localhost:{port}"
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "settings", "SECRET_KEY": "host key", "PUBLIC_URL": url}
    options = {"cwd": directory, "env": environment}

    def run_python(*arguments):
        return subprocess.run([python, *arguments], **options, stdout=subprocess.PIPE, text=True, check=True).stdout

    run_python("-m", "django", "migrate")
    title, secret = run_python("example.py").splitlines()
    assert "audinote.css" in run_python("-m", "django", "findstatic", "css/audinote.css")
    with ExitStack() as stack:
        for arguments in (["worker.py"], ["-m", "uvicorn", "asgi:application", "--port", str(port)]):
            stack.callback(stack.enter_context(subprocess.Popen([python, *arguments], **options)).kill)
        wait_until(lambda: is_listening(port))
        client = connect_to(url, secret)
        (meeting,) = client.call("search_meetings", query="Fernway")["meetings"]
        assert meeting["title"] == title
        wait_until(lambda: client.call("list_meetings")["meetings"][0]["hasSummary"])
        assert http.get(f"{url}/hello").text == "Your own view"
        assert http.get(f"{url}/.well-known/oauth-authorization-server").json()["issuer"] == url
        page = http.get(f"{url}/account/login/", headers={"Accept-Language": "th"})
        assert "ลืมรหัสผ่าน" in page.text
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert (directory / "audinote-data" / "media").is_dir()
