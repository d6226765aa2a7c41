"""Word and sentence segmentation for any script, and whole-word replacement."""

import re
import unicodedata
from itertools import accumulate

from icu4py.breakers import SentenceBreaker, WordBreaker
from icu4py.locale import Locale

from meetings.text import normalize_line

# ICU picks its dictionaries by script, so one locale serves every language.
_LOCALE = Locale("en")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Loading ICU's own abbreviation list takes longer than segmenting a turn.
_ABBREVIATION = re.compile(r"\b(?:Mrs?|Ms|Mme|Dra?|Prof|Hon|Sra?|St|Nr|vs|e\.g|i\.e|z\. ?B)\. ?$")
# Thai has no full stop, but a polite particle before a space ends a sentence.
_THAI_SENTENCE_END = re.compile("(?<=ครับ )|(?<=ค่ะ )|(?<=คะ )")
_WORD_CHARACTER = re.compile(r"[^\W_]")

_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# Word boundaries that ICU omits: before a possessive, after an elided article, and at a change of script.
_EXTRA_WORD_BOUNDARY = re.compile(
    rf"(?=['’]s\b)|(?<=\b[dlDL]['’])|(?<=[A-Za-z0-9])(?=[{_UNSPACED_SCRIPTS}])|(?<=[{_UNSPACED_SCRIPTS}])(?=[A-Za-z0-9])"
)


def split_segments(text: str) -> list[str]:
    """Split `text` into words, spaces and punctuation. The segments concatenate to `text`."""
    # Use ICU's strings, not its offsets, which count UTF-16 code units and are wrong after an emoji.
    return list(WordBreaker(_replace_surrogates(text), _LOCALE))


def is_word(segment: str) -> bool:
    return _WORD_CHARACTER.search(segment) is not None


def fold_word(word: str) -> str:
    """Return `word` in the form used for comparison, with case, width and apostrophes normalized."""
    # NFKC decomposes the Thai vowel SARA AM, so recompose it to match typed text.
    return unicodedata.normalize("NFKC", word).casefold().replace("’", "'").replace("\u0e4d\u0e32", "\u0e33")


def split_words(text: str) -> list[str]:
    """Return the folded words of `text`, in order."""
    return [fold_word(segment) for segment in split_segments(text) if is_word(segment)]


def split_sentences(text: str) -> list[str]:
    """Split `text` into sentences, each with its trailing space. The sentences concatenate to `text`."""
    sentences: list[str] = []
    for sentence in SentenceBreaker(_replace_surrogates(text), _LOCALE):
        if sentences and _is_false_break(sentences[-1], sentence):
            sentence = sentences.pop() + sentence
        sentences.extend([sentence] if sentence.isascii() else filter(None, _THAI_SENTENCE_END.split(sentence)))
    return sentences


def _is_false_break(before: str, after: str) -> bool:
    """Return whether ICU broke after an abbreviation, or at a "?" or "!" inside a token such as a URL."""
    unspaced = before[-1].isascii() and not before[-1].isspace() and after[0].isascii()
    return unspaced or _ABBREVIATION.search(before, len(before) - 8) is not None


def _replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON can contain and ICU rejects."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def replace_words(text: str, find: str, replacement: str) -> tuple[str, int]:
    """Replace `find` wherever it starts and ends at a word boundary. Return the new text and the replacement count."""
    boundaries = {
        0,
        *accumulate(map(len, split_segments(text))),
        *(match.start() for match in _EXTRA_WORD_BOUNDARY.finditer(text)),
    }
    parts, copied_end = [], 0
    index = text.find(find)
    while index >= 0:
        is_whole_word = index in boundaries and index + len(find) in boundaries
        if is_whole_word:
            parts.append(text[copied_end:index])
            copied_end = index + len(find)
        index = text.find(find, copied_end if is_whole_word else index + 1)
    return normalize_line(replacement.join([*parts, text[copied_end:]])), len(parts)
