"""Text analysis: converting text in any script to index tokens, and a query to patterns that match them.

A token is a normalized word. In Chinese and Japanese it is one character, and in Thai, Lao, Khmer and Burmese one
letter with its combining marks, so that a match doesn't depend on where a dictionary puts the word boundaries.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby
from string import ascii_lowercase
from typing import NamedTuple

from django.utils.translation import get_language_info
from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from meetings.transcripts.stopwords import FILLER_WORDS, FUNCTION_WORDS
from meetings.transcripts.tokenization import fold_word, split_segments

# A token may end in a flag: a capitalized word, or a letter that starts, ends or is the whole of an unspaced word.
CAPITALIZED = WORD_START = "\x01"
WORD_END, WHOLE_WORD = "\x02", "\x03"
# Keyed by (starts its word, ends its word).
_LETTER_FLAGS = {(False, False): "", (True, False): WORD_START, (False, True): WORD_END, (True, True): WHOLE_WORD}
# The flag of a token of a speaker's name.
SPEAKER_NAME = "\x04"

# An unspaced word with fewer letters must match a whole word, or it would match inside many others.
SHORT_WORD_LETTERS = 4
MIN_NAME_TYPO_LETTERS, MIN_WORD_TYPO_LETTERS, MAX_TYPO_LETTERS = 4, 7, 24

_CJK = "\u3005-\u3007\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff\uff66-\uff9d\U00020000-\U000323af"
_THAI = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"
_COMBINING = "".join(c for c in map(chr, range(0x300, 0xFE00)) if unicodedata.category(c)[0] == "M") + "\uff9e\uff9f"
_LETTER = rf"[^\W_{_CJK}{_THAI}]"
_TOKEN = re.compile(
    rf"[{_CJK}][{_COMBINING}]*|[{_THAI}]+|{_LETTER}+(?:[{_COMBINING}]+{_LETTER}*)*(?:(?:\+\+|#)(?!\w))?"
)
_ASCII_TOKEN = re.compile(r"[A-Za-z0-9]+(?:(?:\+\+|#)(?!\w))?")
_CLUSTER = re.compile(rf".[{_COMBINING}\u0e33]*")
_UNSPACED_SCRIPT = re.compile(f"[{_CJK}{_THAI}]")
_CLUSTERED_SCRIPT = re.compile(f"[{_THAI}]")
_QUOTED_PHRASE = re.compile('["“”„«»「」]([^"“”„«»「」]*)["“”„«»「」]')
_HANGUL = re.compile("[가-힣]{2}")
_NUMBER_OR_CONTRACTION = re.compile(r"\d[.,:]\d|\w['’]\w")
# Accents, and the optional vowel points of Hebrew and Arabic. In other scripts a combining mark changes the letter.
_ACCENT = re.compile("(?<=[a-zα-ωе])[\u0300-\u036f]+|[\u0591-\u05c7\u064b-\u065f\u0640\u0670]")
_UNDECOMPOSED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})

_STEMMED_LANGUAGES = {"de", "en", "es", "fr", "it", "nl", "pt", "ru", "sv"}
_NON_ACRONYMS = {"I", "AND", "OR", "NOT", "THE", "OK"}


def normalize_word(word: str) -> str:
    """Return `word` case-folded and without accents."""
    if word.isascii():
        return word.lower()
    unaccented = _ACCENT.sub("", unicodedata.normalize("NFD", fold_word(word)))
    return "".join(unicodedata.normalize("NFC", unaccented).translate(_UNDECOMPOSED).split())


@lru_cache(maxsize=50_000)
def _build_token(word: str) -> str:
    return normalize_word(word) + (CAPITALIZED if word[0].isupper() else "")


def tokenize_with_offsets(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield each token with its start and end offsets in `text`."""
    for match in _TOKEN.finditer(text):
        if not _CLUSTERED_SCRIPT.match(match[0]):
            yield _build_token(match[0]), *match.span()
            continue
        offset = match.start()
        for word in split_segments(match[0]):
            for letter in _CLUSTER.finditer(word):
                flag = _LETTER_FLAGS[letter.start() == 0, letter.end() == len(word)]
                yield _build_token(letter[0]) + flag, offset + letter.start(), offset + letter.end()
            offset += len(word)


def tokenize(text: str) -> list[str]:
    if text.isascii():
        return list(map(_build_token, _ASCII_TOKEN.findall(text)))
    return [token for token, _, _ in tokenize_with_offsets(text)]


def strip_flags(token: str) -> str:
    return token.rstrip("\x01\x02\x03")


def tokenize_speaker_name(name: str) -> list[str]:
    return [strip_flags(token) + SPEAKER_NAME for token in tokenize(name)]


@cache
def _get_stemmer(language: str) -> TextAnalyzer:
    stemmer = Filter.stemmer(get_language_info(language)["name"].lower())
    return TextAnalyzerBuilder(Tokenizer.raw()).filter(stemmer).build()


@lru_cache(maxsize=50_000)
def stem_word(word: str, language: str) -> str:
    return "".join(_get_stemmer(language).analyze(word)) if language in _STEMMED_LANGUAGES else word


# Words that frame a question about a meeting, as opposed to its subject. They get a low weight.
_FRAMING_WORDS = """
    summarize summarise summary recap discuss discussion talk mention meeting conversation tell explain describe
    opinion thought think view decide decision conclude conclusion agree propose proposal suggest suggestion
    recommend present presentation regard concern topic group team disagree disagreement comment remark
    reason attitude mainly participant
"""
_FRAMING_STEMS = frozenset(stem_word(word, "en") for word in _FRAMING_WORDS.split())


class TokenPattern(NamedTuple):
    """A pattern for one token. It matches any of `tokens`, any inflection of `word`, and any token with `prefix`."""

    tokens: tuple[str, ...] = ()
    word: str = ""
    prefix: str = ""


class Term(NamedTuple):
    """A word or a quoted phrase of a query. Its `patterns` must match consecutive tokens."""

    patterns: tuple[TokenPattern, ...]
    is_quoted: bool = False
    is_framing: bool = False


class ParsedQuery(NamedTuple):
    terms: list[Term]
    # False if there are only stop words and quoted phrases, so that semantic search doesn't apply.
    has_subject: bool


@lru_cache(maxsize=64)
def _get_stop_words(languages: frozenset[str]) -> frozenset[str]:
    stop_words = FILLER_WORDS.union(*(FUNCTION_WORDS[language] for language in {*languages, "th", "ja", "zh"}))
    return frozenset(map(normalize_word, stop_words))


def _build_exact_patterns(text: str) -> tuple[TokenPattern, ...]:
    tokens = [strip_flags(token) for token in tokenize(text)]
    needs_whole_word = len(tokens) < SHORT_WORD_LETTERS and all(map(_CLUSTERED_SCRIPT.match, tokens))
    patterns = []
    for index, token in enumerate(tokens):
        flags = set(_LETTER_FLAGS.values())
        if needs_whole_word and index == 0:
            flags &= {WORD_START, WHOLE_WORD}
        if needs_whole_word and index == len(tokens) - 1:
            flags &= {WORD_END, WHOLE_WORD}
        patterns.append(TokenPattern(tuple(token + flag for flag in (*sorted(flags), SPEAKER_NAME))))
    return tuple(patterns)


def _continues_word(text: str, word_start: int, word_end: int, token_start: int) -> bool:
    if token_start == word_end:
        return bool(_UNSPACED_SCRIPT.match(text, token_start)) == bool(_UNSPACED_SCRIPT.match(text, word_start))
    return token_start == word_end + 1 and bool(_NUMBER_OR_CONTRACTION.match(text, word_end - 1))


def _split_query_words(text: str) -> Iterator[str]:
    """Yield the words of `text`. `don't` and `3.5` are one word each, although they are two tokens."""
    spans: list[tuple[int, int]] = []
    for _, start, end in tokenize_with_offsets(text):
        if spans and _continues_word(text, *spans[-1], start):
            start, _ = spans.pop()
        spans.append((start, end))
    for start, end in spans:
        yield from _split_unspaced_words(text[start:end]) if _UNSPACED_SCRIPT.match(text, start) else (text[start:end],)


def _split_unspaced_words(text: str) -> Iterator[str]:
    """Segment `text` by dictionary, and rejoin the short fragments into which an unknown name is split."""
    stop_words = _get_stop_words(frozenset())

    def is_fragment(word: str) -> bool:
        return word not in stop_words and len(tokenize(word)) <= (2 if _CLUSTERED_SCRIPT.match(word) else 1)

    for are_fragments, group in groupby(split_segments(text), is_fragment):
        words = list(group)
        yield from ["".join(words)] if are_fragments else words


def _build_term(word: str, is_prefix: bool) -> Term:
    # Drop the clitic in "Ana's" or "l'équipe".
    parts = [part for part in re.split("['’]", word) if len(part) > 2]
    has_clitic = len(parts) == 1 and not word.lower().endswith(("n't", "n’t"))
    patterns = _build_exact_patterns(parts[0] if has_clitic else word)
    if len(patterns) != 1 or _UNSPACED_SCRIPT.match(word):
        return Term(patterns)
    token = patterns[0].tokens[0]
    # Korean particles are suffixes, so a Korean word is always matched as a prefix.
    prefix = token if is_prefix or _HANGUL.match(token) else ""
    return Term((TokenPattern(patterns[0].tokens, token, prefix),), is_framing=stem_word(token, "en") in _FRAMING_STEMS)


def _could_be_name(word: str, *, allow_acronym: bool) -> bool:
    """Return whether a stop word is capitalized like a name or an acronym, such as Will, May, IT or US."""
    is_acronym = word.isupper() and word[0].isupper() and word.isalpha() and word.upper() not in _NON_ACRONYMS
    return word in ("Will", "May") or (allow_acronym and is_acronym)


def parse_query(text: str, languages: frozenset[str], *, prefix: bool = False) -> ParsedQuery:
    """Parse `text`, whose only syntax is quotes, and never raise. With `prefix`, the last word may be incomplete."""
    phrases = [Term(_build_exact_patterns(phrase.strip()), is_quoted=True) for phrase in _QUOTED_PHRASE.findall(text)]
    phrases = [phrase for phrase in phrases if phrase.patterns]
    unquoted = _QUOTED_PHRASE.sub(" ", text)
    words, stop_words = list(_split_query_words(unquoted)), _get_stop_words(languages)
    subject_terms, stop_terms = [], []
    for index, word in enumerate(words):
        is_prefix = prefix and index == len(words) - 1 and unquoted.endswith(word)
        if is_prefix or normalize_word(word) not in stop_words:
            subject_terms.append(_build_term(word, is_prefix))
        elif _could_be_name(word, allow_acronym=index > 0 and not text.isupper()):
            subject_terms.append(Term((TokenPattern((word.lower() + CAPITALIZED, word.lower() + SPEAKER_NAME)),)))
        else:
            stop_terms.append(Term(_build_exact_patterns(word)))
    terms = [term for term in dict.fromkeys((phrases + subject_terms) or stop_terms) if term.patterns]
    if all(term.is_framing for term in terms):
        terms = [term._replace(is_framing=False) for term in terms]
    return ParsedQuery(terms, bool(subject_terms))


def build_typo_patterns(term: Term) -> Sequence[TokenPattern]:
    """Return a pattern for the names, and for a long `term` any words, within one edit of `term`."""
    word = term.patterns[0].word
    if not (word.isalpha() and MIN_NAME_TYPO_LETTERS <= len(word) <= MAX_TYPO_LETTERS):
        return ()
    block_start = ord(word[0]) & ~0x7F
    unicode_block = map(chr, range(block_start, block_start + 0x80))
    alphabet = ascii_lowercase if word.isascii() else [*filter(str.islower, unicode_block)]
    variants = set()
    for index in range(len(word) + 1):
        head, tail = word[:index], word[index:]
        # A deletion, a transposition and the insertions; then the substitutions.
        variants |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        variants |= {head + char + tail for char in alphabet}
        if len(word) > MIN_NAME_TYPO_LETTERS:
            variants |= {head + char + tail[1:] for char in alphabet}
    # Changing the first letter of a short word usually gives an unrelated word.
    variants = {variant for variant in variants if len(word) > 5 or variant[0] == word[0]}
    variants -= _get_stop_words(frozenset({"en"}))
    flags = (SPEAKER_NAME, CAPITALIZED, "") if len(word) >= MIN_WORD_TYPO_LETTERS else (SPEAKER_NAME, CAPITALIZED)
    return (TokenPattern(tuple(variant + flag for variant in variants for flag in flags)),)
