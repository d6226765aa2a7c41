"""The models for semantic search, transcription and summaries."""

from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from audinote_common import defaults
from audinote_site import environment as env

AUDINOTE_SEARCH_MODEL = env.get_string("AUDINOTE_SEARCH_MODEL", defaults.AUDINOTE_SEARCH_MODEL)
if AUDINOTE_SEARCH_MODEL.lower() == "off":
    AUDINOTE_SEARCH_MODEL = "off"
elif AUDINOTE_SEARCH_MODEL.startswith((".", "~")) or Path(AUDINOTE_SEARCH_MODEL).is_dir():
    AUDINOTE_SEARCH_MODEL = str(Path(AUDINOTE_SEARCH_MODEL).expanduser().resolve())

AUDINOTE_SPEECH_URL = env.get_url("AUDINOTE_SPEECH_URL", "https", "http")
AUDINOTE_SPEECH_API_KEY = env.get_api_key("AUDINOTE_SPEECH_API_KEY")
AUDINOTE_SPEECH_MODEL = env.get_string(
    "AUDINOTE_SPEECH_MODEL", "" if AUDINOTE_SPEECH_URL else defaults.AUDINOTE_SPEECH_MODEL
)
if not AUDINOTE_SPEECH_MODEL:
    raise ImproperlyConfigured("AUDINOTE_SPEECH_URL needs AUDINOTE_SPEECH_MODEL, the model's name at that endpoint.")
if AUDINOTE_SPEECH_MODEL.lower() == "off":
    AUDINOTE_SPEECH_MODEL = "off"
elif not AUDINOTE_SPEECH_URL and AUDINOTE_SPEECH_MODEL.startswith((".", "~", "/")):
    AUDINOTE_SPEECH_MODEL = str(Path(AUDINOTE_SPEECH_MODEL).expanduser().resolve())
AUDINOTE_SPEECH_DEVICE = env.get_choice("AUDINOTE_SPEECH_DEVICE", ("cpu", "cuda"), defaults.AUDINOTE_SPEECH_DEVICE)
_format = "diarized_json" if "diarize" in AUDINOTE_SPEECH_MODEL else defaults.AUDINOTE_SPEECH_FORMAT
AUDINOTE_SPEECH_FORMAT = env.get_choice("AUDINOTE_SPEECH_FORMAT", ("verbose_json", "diarized_json", "json"), _format)
AUDINOTE_SPEECH_MAX_MB = env.get_integer("AUDINOTE_SPEECH_MAX_MB", defaults.AUDINOTE_SPEECH_MAX_MB)
AUDINOTE_SPEECH_TIMEOUT = env.get_integer("AUDINOTE_SPEECH_TIMEOUT", defaults.AUDINOTE_SPEECH_TIMEOUT)

AUDINOTE_LLM_URL = env.get_url("AUDINOTE_LLM_URL", "https", "http")
AUDINOTE_LLM_MODEL = env.get_string("AUDINOTE_LLM_MODEL")
AUDINOTE_LLM_API_KEY = env.get_api_key("AUDINOTE_LLM_API_KEY")
AUDINOTE_LLM_CONTEXT = env.get_integer("AUDINOTE_LLM_CONTEXT", defaults.AUDINOTE_LLM_CONTEXT, minimum=2048)
AUDINOTE_LLM_TIMEOUT = env.get_integer("AUDINOTE_LLM_TIMEOUT", defaults.AUDINOTE_LLM_TIMEOUT)
if AUDINOTE_LLM_URL and not AUDINOTE_LLM_MODEL:
    raise ImproperlyConfigured("AUDINOTE_LLM_URL needs AUDINOTE_LLM_MODEL, the model's name at that endpoint.")
