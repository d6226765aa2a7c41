"""Loading the model that `AUDINOTE_SEARCH_MODEL` names, and the job that embeds passages with it.

Every process imports this module, so numpy, onnxruntime and the hub client are imported only on use.
"""

import hashlib
import logging
import os
import threading
import time
from datetime import timedelta
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from audinote_common.exceptions import ServiceError
from meetings.constants import JobState
from meetings.jobs.queue import JobAttempt, JobDefinition, JobQueue, enqueue_job_once
from meetings.models import IS_PENDING, Job, Meeting
from meetings.search.indexing.maintenance import release_memory
from meetings.search.models import Embedded, Vector
from meetings.search.passages import build_embedding_text, hash_text, split_passages
from meetings.search.selectors import filter_indexable_meetings, read_source_rows

if TYPE_CHECKING:
    from meetings.search.encoder import Encoder

logger = logging.getLogger(__name__)

# huggingface_hub and onnxruntime read these at import time.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")

# In order of preference.
WEIGHTS_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER_FILE = "tokenizer.json"
CONFIG_FILES = ("1_Pooling/config.json", "config_sentence_transformers.json")
HUB_TIMEOUT_SECONDS = 10
DOWNLOAD_RETRY_SECONDS = 240
# The job requeues itself after this long, so that it doesn't block the other jobs in its queue.
TIME_SLICE_SECONDS = 3.0
INSERT_BATCH_SIZE, DELETE_BATCH_SIZE = 64, 512

# By model name.
_encoders: dict[str, Encoder] = {}
_next_download_times: dict[str, float] = {}
_encoder_lock = threading.Lock()


class ModelFilesMissingError(Exception):
    pass


def is_model_enabled() -> bool:
    return bool(settings.AUDINOTE_SEARCH_MODEL != "off")


def _get_weights_path(directory: Path) -> Path:
    for name in WEIGHTS_FILES:
        if (directory / name).is_file() and (directory / TOKENIZER_FILE).is_file():
            return directory / name
    raise ModelFilesMissingError(f"it needs {TOKENIZER_FILE} and one of {', '.join(WEIGHTS_FILES)}")


@cache
def _compute_model_digest(name: str) -> int:
    if not Path(name).is_absolute():
        return hash_text(name)
    with _get_weights_path(Path(name)).open("rb") as file:
        return hash_text(hashlib.file_digest(file, "sha256").hexdigest())


def get_model_digest() -> int:
    """Return a hash of a hub model's name or of a local model's weights, or 0 if the weights are missing."""
    try:
        return _compute_model_digest(settings.AUDINOTE_SEARCH_MODEL)
    except ModelFilesMissingError, OSError:
        return 0


def _get_model_directory(name: str, download: bool) -> Path:
    if Path(name).is_absolute():
        return Path(name)
    import huggingface_hub as hub

    def find_cached_file(file: str) -> Path | None:
        return Path(path) if isinstance(path := hub.try_to_load_from_cache(name, file), str) else None

    if download and not (find_cached_file(TOKENIZER_FILE) and any(map(find_cached_file, WEIGHTS_FILES))):
        hub_files = {file.rfilename for file in hub.model_info(name, timeout=HUB_TIMEOUT_SECONDS).siblings or ()}
        weights_files = [file for file in WEIGHTS_FILES if file in hub_files][:1]
        # The tokenizer is downloaded last, so its presence shows that the download is complete.
        for file in [*weights_files, *(file for file in (*CONFIG_FILES, TOKENIZER_FILE) if file in hub_files)]:
            hub.hf_hub_download(name, file)
    if (tokenizer_path := find_cached_file(TOKENIZER_FILE)) is None:
        raise ModelFilesMissingError("it isn't in this host's Hugging Face cache")
    return tokenizer_path.parent


def _load_encoder(name: str, download: bool) -> Encoder:
    if (encoder := _encoders.get(name)) is None:
        directory = _get_model_directory(name, download)
        paths = _get_weights_path(directory), *(directory / file for file in (TOKENIZER_FILE, *CONFIG_FILES))
        from meetings.search.encoder import Encoder

        with _encoder_lock:
            encoder = _encoders[name] = _encoders.get(name) or Encoder(*paths)
    return encoder


def fetch_encoder() -> Encoder | None:
    """Load the model, downloading it at most once per `DOWNLOAD_RETRY_SECONDS`. Return None on failure."""
    name = settings.AUDINOTE_SEARCH_MODEL
    download = time.monotonic() >= _next_download_times.get(name, 0)
    if download:
        _next_download_times[name] = time.monotonic() + DOWNLOAD_RETRY_SECONDS
    try:
        return _load_encoder(name, download)
    except Exception as error:
        if download:
            reason = error if isinstance(error, ModelFilesMissingError) else type(error).__name__
            logger.warning("Search is by keyword only for now. The model %s can't be loaded: %s", name, reason)
        return None


def get_loaded_encoder() -> Encoder | None:
    """Load the model without using the network. If it is missing, start a background download and return None."""
    name = settings.AUDINOTE_SEARCH_MODEL
    try:
        return _load_encoder(name, download=False)
    except Exception:
        if time.monotonic() >= _next_download_times.get(name, 0):
            threading.Thread(target=fetch_encoder, name="model", daemon=True).start()
        return None


def _filter_unembedded_meetings() -> QuerySet[Meeting]:
    markers = Embedded.objects.filter(meeting=OuterRef("pk"), content_version=OuterRef("content_version"))
    return filter_indexable_meetings().exclude(Exists(markers.filter(model=get_model_digest())))


def enqueue_embedding(**kwargs: object) -> None:
    if is_model_enabled():
        # The delay lets a burst of edits share one load of the model.
        enqueue_job_once(EMBEDDING_JOB, delay=timedelta(seconds=2))


def enqueue_missing_embeddings() -> None:
    """Enqueue the job if vectors are missing for a reason other than an edit: a new model, or a failed download."""
    pending_jobs = Job.objects.filter(IS_PENDING, kind=EMBEDDING_JOB.name)
    if is_model_enabled() and not pending_jobs.exists() and _filter_unembedded_meetings().exists():
        enqueue_embedding()


@lru_cache(maxsize=1)
def _read_passage_texts(meeting_id: str, content_version: str, title: str, model_digest: int) -> dict[int, str]:
    """Return the texts by `Vector.key`. They are cached because a very long meeting takes many time slices."""
    texts = map(build_embedding_text, split_passages(read_source_rows(meeting_id, title)))
    return {hash_text(text) ^ model_digest: text for text in texts}


def _embed_meeting(encoder: Encoder, meeting_id: str, content_version: str, title: str, deadline: float) -> None:
    """Store the missing vectors and delete the obsolete ones, until `deadline` or until the meeting changes."""
    from meetings.search.indexing.index import quantize_vector

    model_digest = get_model_digest()
    texts = _read_passage_texts(meeting_id, content_version, title, model_digest)
    stored_vectors = Vector.objects.filter(meeting_id=meeting_id)
    stored_keys = set(stored_vectors.values_list("key", flat=True))
    missing_keys, obsolete_keys = (key for key in texts if key not in stored_keys), iter(stored_keys - texts.keys())
    unchanged_meeting = filter_indexable_meetings().filter(pk=meeting_id, content_version=content_version)
    while True:
        vectors = []
        for key in islice(missing_keys, INSERT_BATCH_SIZE):
            data = quantize_vector(encoder.embed_text(texts[key])) if encoder.can_embed(texts[key]) else b""
            vectors.append(Vector(meeting_id=meeting_id, key=key, data=data))
        keys_to_delete = list(islice(obsolete_keys, DELETE_BATCH_SIZE))
        with transaction.atomic():
            if not unchanged_meeting.select_for_update(no_key=True).exists():
                break
            Vector.objects.bulk_create(vectors, ignore_conflicts=True)
            stored_vectors.filter(key__in=keys_to_delete).delete()
            if len(vectors) < INSERT_BATCH_SIZE and len(keys_to_delete) < DELETE_BATCH_SIZE:
                Embedded(meeting_id=meeting_id, content_version=content_version, model=model_digest).save()
                break
        if time.monotonic() > deadline:
            return
    _read_passage_texts.cache_clear()


def _run_embedding_job(attempt: JobAttempt) -> None:
    # Keep only the latest job's row, so that an old failure isn't reported after the model has loaded.
    Job.objects.filter(kind=EMBEDDING_JOB.name, state__in=[JobState.DONE, JobState.FAILED]).delete()
    # Shortest first, so that one very long meeting doesn't delay the others.
    meetings = _filter_unembedded_meetings().order_by("turn_count").values_list("pk", "content_version", "title")[:100]
    if not is_model_enabled() or not meetings:
        return
    if (encoder := fetch_encoder()) is None:
        raise ServiceError("operation_unavailable", "The model in AUDINOTE_SEARCH_MODEL can't be loaded.")
    deadline = time.monotonic() + TIME_SLICE_SECONDS
    for meeting in meetings:
        _embed_meeting(encoder, *meeting, deadline)
        if time.monotonic() > deadline:
            break
    if _filter_unembedded_meetings().exists():
        enqueue_embedding()
    else:
        # Free the model, because a worker is idle most of the time.
        del encoder
        _encoders.clear()
        release_memory()


EMBEDDING_JOB = JobDefinition("embedding", _run_embedding_job, JobQueue.SLOW)
