from typing import Any

from django.contrib.auth.management.commands import changepassword

from accounts.selectors import get_member_by_email
from accounts.services.members import handle_password_change


class Command(changepassword.Command):
    """Django's `changepassword`, which also ends the member's sessions and OAuth connections."""

    def handle(self, *args: Any, **options: Any) -> None:
        super().handle(*args, **options)
        handle_password_change(get_member_by_email(options["username"]))
        self.stdout.write("The password is changed, and the member is signed out everywhere.")
