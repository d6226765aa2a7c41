"""A migration behaves the same in every release, so it imports no application code."""

import ast
import inspect
from pathlib import Path

from django.db.migrations.loader import MigrationLoader

ROOT = Path(__file__).parents[2]
ALLOWED_MODULES = {"accounts.ids", "accounts.validators", "meetings.text"}


def list_imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def test_migrations_import_only_the_allowed_project_modules():
    packages = {"", *(path.parent.name for path in ROOT.glob("*/__init__.py"))}
    imports = {
        (migration.__module__, name)
        for migration in MigrationLoader(None).disk_migrations.values()
        if migration.__module__.partition(".")[0] in packages
        for name in list_imports(inspect.getsource(inspect.getmodule(migration)))
        if name.partition(".")[0] in packages
    }
    assert imports
    assert {(module, name) for module, name in imports if name not in ALLOWED_MODULES} == set()
