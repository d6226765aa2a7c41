"""Running an ONNX sentence-embedding model, and detecting which languages it supports."""

import json
from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers

from meetings.search.indexing.segments import Array
from meetings.transcripts.stopwords import FUNCTION_WORDS, detect_languages
from meetings.transcripts.tokenization import split_words

MAX_INPUT_TOKENS = 256
# Language detection is unreliable for a text with fewer words.
MIN_DETECTION_WORDS = 60
MIN_WHOLE_WORD_SHARE = 0.6
# The mean cosine between these texts is a model's `baseline_cosine`.
_UNRELATED = ("The invoice is due on Friday.", "Penguins nest on the ice.", "He plays the violin.", "Boil the rice.")


def _read_config(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


class Encoder:
    def __init__(self, weights_path: Path, tokenizer_path: Path, pooling_path: Path, prompts_path: Path) -> None:
        options = onnxruntime.SessionOptions()
        # One thread, so that embedding a library leaves the other cores free for requests.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(weights_path, options, providers=["CPUExecutionProvider"])
        self._input_names = [argument.name for argument in self._session.get_inputs()]
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_path))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_INPUT_TOKENS)
        # No vocabulary has this hieroglyph, so it encodes as the unknown token.
        self._unknown_ids = self._encode_text("\U00013000")[-1:]
        self._uses_cls_pooling = _read_config(pooling_path).get("pooling_mode_cls_token", False)
        self._prompts = _read_config(prompts_path).get("prompts") or {}
        self.languages = {language for language, words in FUNCTION_WORDS.items() if self._has_whole_words(words)}
        pairs = list(combinations(map(self.embed_text, _UNRELATED), 2))
        self.baseline_cosine = max(0.0, sum(float(first @ second) for first, second in pairs) / len(pairs))

    def _encode_text(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _has_whole_words(self, words: frozenset[str]) -> bool:
        """Return whether most of a language's function `words` are unsplit, as in a model trained on it."""
        long_words = [word for word in words if len(word) > (3 if word.isascii() else 2)]
        whole_count = 0
        for word in long_words:
            ids, max_token_count = self._encode_text(word), 1 if word.isascii() else 2
            if len(ids) <= max_token_count and ids[-1:] != self._unknown_ids:
                whole_count += 1
        return whole_count > MIN_WHOLE_WORD_SHARE * len(long_words)

    def can_embed(self, text: str) -> bool:
        """Return whether `text` appears to be in one of `languages`. A multilingual model accepts any text."""
        if len(self.languages) > len(FUNCTION_WORDS) / 2:
            return True
        word_counts = Counter(split_words(text))
        if word_counts.total() >= MIN_DETECTION_WORDS:
            detected = detect_languages(word_counts)
            return bool(detected) and detected[0] in self.languages
        overlaps = {language: len(words.intersection(word_counts)) for language, words in FUNCTION_WORDS.items()}
        if max(overlaps.values()) > max([1, *map(overlaps.__getitem__, self.languages)]):
            return False
        # Decide by script: an unsupported one encodes as unknown tokens, or is mostly non-ASCII for an English model.
        ids = self._encode_text(text)
        if text.isascii() or "en" not in self.languages:
            return sum(map(ids.count, self._unknown_ids)) < len(ids) / 4
        return sum(letter.isascii() for letter in text if letter.isalpha()) > sum(map(str.isalpha, text)) * 0.7

    def embed_text(self, text: str, prompt_name: str = "document") -> Array:
        """Return a unit vector. Texts aren't batched, because a quantized model's output depends on the batch."""
        ids = np.array([self._tokenizer.encode(self._prompts.get(prompt_name, "") + text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: inputs[name] for name in self._input_names})[0][0]
        if output.ndim > 1:
            output = output[0] if self._uses_cls_pooling else output.mean(axis=0)
        return np.asarray(output / np.linalg.norm(output), np.float32)
