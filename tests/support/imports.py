from functools import partial
from io import BytesIO
from pathlib import PurePath
from zipfile import ZIP_DEFLATED, ZipFile

from django.conf import settings
from django.test import Client

from meetings.library.imports.discovery import Source
from meetings.library.imports.metadata import ImportOptions
from meetings.library.imports.pipeline import import_files
from meetings.recordings.storage import get_spool_directory

ZOOM_CHAT = (
    "00:00:05\tIlse Varga:\tThe kiln is booked for Friday.\n"
    '00:00:09\tTomas Oake:\tReacted to "The kiln is booked f..." with 👍\n'
    "00:00:12\tTomas Oake:\tI will bring the glaze.\n"
).encode()


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def build_vtt(words="Café prices go up in May."):
    return f"WEBVTT\n\n00:00:01.000 --> 00:00:02.000\n<v Kai>{words}</v>\n".encode()


def build_sources(files):
    return [Source(PurePath(name), partial(BytesIO, data), len(data)) for name, data in files.items()]


def import_named_files(access, files, **options):
    reports = import_files(access, build_sources(files), ImportOptions(**options))
    assert not list(get_spool_directory().iterdir())
    return reports


def import_one_file(access, name, data, **options):
    (report,) = import_named_files(access, {name: data}, **options)
    return report


def build_zip(files):
    file = BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def build_session_headers(member):
    client = Client()
    client.force_login(member)
    return {"Cookie": f"{settings.SESSION_COOKIE_NAME}={client.cookies[settings.SESSION_COOKIE_NAME].value}"}
