"""The wheel and the Git source, installed outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.installation import Installation
from tests.audinote_site.host_project import check_host_project

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run_program(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


def build_wheel(directory):
    run_program(UV, "build", "--quiet", "--wheel", "--out-dir", directory, cwd=ROOT)
    return next(directory.glob("*.whl"))


@pytest.mark.parametrize("source", [build_wheel, lambda directory: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_installed_package_serves_a_meeting_to_an_mcp_client(tmp_path, connect_to, source):
    run_program(UV, "venv", "--quiet", "--python", sys.executable, "venv", cwd=tmp_path)
    options = ["--quiet", "--link-mode", "symlink", "--python", "venv", "--constraint", ROOT / "constraints.txt"]
    run_program(UV, "pip", "install", *options, source(tmp_path), cwd=tmp_path)
    with Installation(
        tmp_path / "home", tmp_path / "venv" / "bin" / "audinote", AUDINOTE_SEARCH_MODEL="off"
    ) as install:
        install.run_command("member", "add", "mina@example.com")
        install.run_command("import", "--sample")
        assistant = connect_to(install.start_server(), install.run_command("key", "create", "mina@example.com"))
        install.run_command("jobs", "--wait")
        assert [row["hasSummary"] for row in assistant.call("list_meetings")["meetings"]] == [True]
        assert "list_meetings" in assistant.read_resource("app://docs/getting-started").contents[0].text
    if source is build_wheel:
        check_host_project(tmp_path / "venv" / "bin" / "python", tmp_path / "host", connect_to)
