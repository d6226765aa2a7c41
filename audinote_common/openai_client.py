"""The client for an OpenAI-compatible endpoint, and the conversion of its errors."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pydantic import ValidationError

from audinote_common.exceptions import ServiceError

if TYPE_CHECKING:
    from openai import OpenAI

# Retries follow a timeout, a 429 or a 5xx, and honor `Retry-After`.
MAX_RETRIES = 2


def create_openai_client(url: str, api_key: str, timeout: float) -> OpenAI:
    # Imported lazily, because the import is slow and only jobs need it.
    import openai

    return openai.OpenAI(
        base_url=url,
        # The client requires a key. It finds no `OPENAI_*` variable, because the settings remove them all.
        api_key=api_key or "none",
        timeout=timeout,
        max_retries=MAX_RETRIES,
        # A redirect could send meeting content to a host that the operator didn't configure.
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
    )


@contextmanager
def convert_openai_errors(
    build_error: Callable[[str], ServiceError], prefix: str, hints: Mapping[int, str] | None = None
) -> Iterator[None]:
    """Raise `build_error(reason)` for a failed request. `prefix` is the prefix of the endpoint's setting names.

    `hints` maps HTTP statuses to advice. The response body is never included: it may quote the meeting or the key.
    """
    import openai

    try:
        yield
    except openai.APIStatusError as error:
        hint = (hints or {}).get(error.status_code)
        raise build_error(f"HTTP {error.status_code}" + (f"; {hint}" if hint else "")) from None
    except openai.APITimeoutError:
        raise build_error(f"no answer within {prefix}_TIMEOUT") from None
    except openai.OpenAIError:
        raise build_error(f"no connection to {prefix}_URL") from None
    except ValidationError:
        raise build_error(f"{prefix}_URL answered with something other than OpenAI's format") from None
