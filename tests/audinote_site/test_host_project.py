import sys

from tests.audinote_site.host_project import check_host_project


def test_apps_work_in_a_host_project_without_audinote_site(tmp_path, connect_to):
    check_host_project(sys.executable, tmp_path / "host", connect_to)
