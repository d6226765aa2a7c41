TRANSCRIPTION_JOB_KIND = "transcription"
AUDIO_TRANSCRIPT_TYPE = "audio"
# The `Recording.error` of a recording that was restored from an export without a transcript.
NOT_TRANSCRIBED_CODE = "transcript_not_ready"

# Keyed by `Recording.error`.
FAILURE_MESSAGES = {
    "engine_failed": "The speech engine failed, and the server's log says why.",
    "engine_missing": "The worker has no speech engine.",
    "invalid_file": "The recording could not be read.",
    "no_transcript": "No speech was heard in the recording.",
    "operation_unavailable": "The server failed during the transcription, and its log says why.",
    NOT_TRANSCRIBED_CODE: "The recording has not been transcribed.",
}
