from typing import Any

from django.core.management import BaseCommand, CommandError


class Command(BaseCommand):
    help = "Use `audinote member add EMAIL --admin` instead."

    def handle(self, *args: Any, **options: Any) -> None:
        raise CommandError(self.help)
