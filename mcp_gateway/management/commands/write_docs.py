from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand

from mcp_gateway.reference import build_generated_files


class Command(BaseCommand):
    help = "Write the tool reference, SKILLS.md and the client examples under the current directory."

    def handle(self, *args: Any, **options: Any) -> None:
        for name, text in build_generated_files().items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
