"""Log formatting that keeps meeting content out of tracebacks."""

import logging
import traceback
from typing import Any

from django.db import OperationalError


class RedactingFormatter(logging.Formatter):
    """A formatter that omits exception messages, which may quote a row or an argument.

    Disk, network and database connection errors keep their messages, which name the cause and hold no content.
    """

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s %(message)s")

    def formatException(self, ei: Any) -> str:
        error: BaseException | None = ei[1]
        parts = []
        while error is not None:
            message = f": {error}" if isinstance(error, OSError | OperationalError) else ""
            frames = "".join(traceback.format_tb(error.__traceback__))
            parts.append(f"Traceback (most recent call last):\n{frames}{type(error).__name__}{message}")
            error = error.__cause__
        return "\n".join(reversed(parts))
