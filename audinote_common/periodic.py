"""Periodic Celery tasks. Each app declares its own in its `tasks` module."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from celery import shared_task

# In the form of Celery's `beat_schedule`.
BEAT_SCHEDULE: dict[str, dict[str, Any]] = {}


def periodic_task(interval: timedelta, *, name: str) -> Callable[[Callable[[], None]], Callable[[], None]]:
    """Return a decorator that runs an idempotent function on one worker every `interval`.

    `name` is in queued broker messages, so it must not change when the function moves.
    """

    def register(function: Callable[[], None]) -> Callable[[], None]:
        seconds = interval.total_seconds()
        BEAT_SCHEDULE[name] = {"task": name, "schedule": seconds, "options": {"expires": seconds}}
        return shared_task(name=name)(function)

    return register
