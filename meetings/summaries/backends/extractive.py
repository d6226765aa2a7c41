"""The built-in summary: a meeting's key passages, quoted verbatim, and its topics. It needs no model.

`extract_summary` splits the turns into passages, finds the content terms, ranks the passages by those terms, and
selects the most frequent phrases as topics.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from heapq import nlargest
from itertools import accumulate, batched, chain, compress, count
from math import fsum, isqrt, log, sqrt
from operator import eq
from sys import intern
from typing import NamedTuple

from meetings.summaries.constants import BUILT_IN_NOTICE
from meetings.text import normalize_line
from meetings.transcripts.constants import MAX_TURN_CHARS
from meetings.transcripts.content import Utterance, format_timestamp
from meetings.transcripts.markdown import escape_markdown
from meetings.transcripts.stopwords import FILLER_WORDS, FUNCTION_WORDS, detect_languages
from meetings.transcripts.tokenization import fold_word, is_word, split_segments, split_sentences, split_words

MAX_EXTRACT_CHARS = 3_000
MAX_QUOTES = 10
NO_PASSAGES_TEXT = "There was too little in this transcript to quote."


class ExtractiveSummary(NamedTuple):
    text: str  # Markdown.
    topics: list[str]  # Plain text, the most prominent first.


def extract_summary(turns: Sequence[Utterance]) -> ExtractiveSummary:
    passages = _build_passages(turns)
    names = frozenset(split_words(" ".join({turn.speaker for turn in turns})))
    terms = _extract_terms(passages, names)
    # Two quotes for a few sentences, five for about ten minutes, all ten from about an hour.
    quote_count = min(MAX_QUOTES, 2 + isqrt(sum(len(turn.text) for turn in turns)) // 25)

    bullets: dict[int, str] = {}
    remaining_chars = MAX_EXTRACT_CHARS - len(BUILT_IN_NOTICE) - 1
    for index in _rank_passages(passages, terms):
        bullet = _format_bullet(passages[index])
        if len(bullet) < remaining_chars:
            bullets[index] = bullet
            remaining_chars -= len(bullet) + 1
        if len(bullets) == quote_count:
            break
    indexes = sorted(bullets, key=lambda index: (passages[index].turn.start_ms, index))
    body = "\n".join(bullets[index] for index in indexes) or NO_PASSAGES_TEXT
    return ExtractiveSummary(f"{BUILT_IN_NOTICE}\n\n{body}", _select_topics(passages, terms, names))


def _format_bullet(passage: Passage) -> str:
    turn = passage.turn
    speaker = f" {escape_markdown(turn.speaker)}:" if turn.speaker else ""
    prefix, suffix = "…" if passage.cut_before else "", "…" if passage.cut_after else ""
    quote = prefix + escape_markdown(passage.text) + suffix
    return f"- [{format_timestamp(turn.start_ms, estimated=turn.estimated)}]{speaker} “{quote}”"


MAX_PASSAGE_CHARS = 280
# A longer pause separates two turns of one speaker.
MAX_PAUSE_MS = 3_000
MAX_BACKCHANNEL_CHARS = 20
_SEGMENTATION_BATCH_SIZE = 100
_DENSE_SCRIPT = re.compile("[\u3040-\u9fff\uac00-\ud7a3]")
_SENTENCE_END = re.compile(r"""[.!?…。！？؟।]["'”’»)」]* ?$""")
_CLAUSE_END = re.compile(r"[.,;:!?…] |[、，；]")
_SPACE = re.compile(" ")


class Passage(NamedTuple):
    """A quotable sentence, or part of a long one. `cut_before` and `cut_after` mark a split within a sentence."""

    turn: Utterance  # The turn in which the passage starts.
    text: str
    segments: list[str]
    cut_before: bool
    cut_after: bool


def _build_passages(turns: Sequence[Utterance]) -> list[Passage]:
    passages = [passage for group in _group_turns(turns) for passage in _split_passages(group)]
    for batch in batched(passages, _SEGMENTATION_BATCH_SIZE, strict=False):
        _add_segments(batch)
    return passages


def _add_segments(batch: Sequence[Passage]) -> None:
    """Fill in the `segments` of `batch` with one call, because starting the word breaker is the main cost."""
    # Interning shares the memory of repeated words.
    segments = list(map(intern, split_segments("".join(f"{passage.text}\n" for passage in batch))))
    start = 0
    for passage in batch:
        end = segments.index("\n", start)
        passage.segments.extend(segments[start:end])
        start = end + 1


def _has_sentence_end(text: str) -> bool:
    return _SENTENCE_END.search(text, len(text) - 5) is not None


def _group_turns(turns: Sequence[Utterance]) -> Iterator[list[Utterance]]:
    """Yield groups of consecutive turns that are one speaker's continuous speech, such as caption cues."""
    group: list[Utterance] = []
    char_count = 0
    is_filler = cache(lambda text: FILLER_WORDS.issuperset(split_words(text)))
    for turn in turns:
        # A listener's "mm-hmm" may fall in the middle of someone else's sentence.
        interrupts = group and turn.speaker != group[-1].speaker and len(turn.text) < MAX_BACKCHANNEL_CHARS
        if not turn.text.strip() or (interrupts and not _has_sentence_end(group[-1].text) and is_filler(turn.text)):
            continue
        continues = group and turn.speaker == group[-1].speaker and turn.start_ms - group[-1].end_ms <= MAX_PAUSE_MS
        if group and (not continues or char_count > MAX_TURN_CHARS):
            yield group
            group, char_count = [], 0
        group.append(turn)
        char_count += len(turn.text)
    if group:
        yield group


def _split_passages(group: list[Utterance]) -> Iterator[Passage]:
    texts = [normalize_line(turn.text) + " " for turn in group]
    turn_ends = list(accumulate(map(len, texts)))
    text = "".join(texts)
    if len(text) < 10 and text.isascii():
        return  # Many turns are only "Yeah.", which is not worth segmenting.
    # Chinese, Japanese and Korean say as much in half the characters.
    limit = MAX_PASSAGE_CHARS // 2 if not text.isascii() and _DENSE_SCRIPT.search(text) else MAX_PASSAGE_CHARS
    start = 0
    for sentence in split_sentences(text):
        first, last = start, start + len(sentence)
        while start < last:
            end = last if last - start <= limit else _find_split_offset(text, start, start + limit, turn_ends)
            if quote := text[start:end].strip():
                turn = group[bisect_right(turn_ends, text.index(quote[0], start))]
                yield Passage(turn, quote, [], cut_before=start > first, cut_after=end < last or quote[-1] in ",、，")
            start = end


def _find_split_offset(text: str, start: int, stop: int, turn_ends: list[int]) -> int:
    """Return the best offset before `stop` to split at: after a clause, else after a turn, a space or a word."""
    earliest = (start + stop) // 2
    for offsets in (
        (match.end() for match in _CLAUSE_END.finditer(text, earliest, stop)),
        turn_ends[bisect_right(turn_ends, earliest) : bisect_right(turn_ends, stop)],
        (match.end() for match in _SPACE.finditer(text, earliest, stop)),
    ):
        if offset := max(offsets, default=0):
            return offset
    whole_words = split_segments(text[start:stop])[:-1]
    return start + sum(map(len, whole_words)) if whole_words else stop


# Words that are searchable, but too common in meetings to indicate a subject.
_SMALL_TALK = frozenset(
    """
    able absolutely actual actually add agree ahead answer anyways apparently ask asked asking aware bad
    based basic basically believe best better big bigger bit bring call called came case certain certainly
    chair change check clear clearly come comes coming comment completely correct couple course current
    currently day definitely difference different difficult discuss discussed discussion easier easy end
    ensure especially essentially exactly example fact fair fairly far feel figure find fine first folks
    forward found further general generally give given giving glad good great guess guy half happen happened
    happening happy hard hear heard help hope hopefully hour huge idea important indeed interested
    interesting issue keep kind kinda large last later leave left literally little long look looked looking
    lot made madam main make making matter means meant meeting mention mentioned mind minute moment month
    morning move moving mr mrs ms dr hon honourable necessarily necessary need needed new next nice number
    obviously old open part particular particularly people person pick place point possible possibly pretty
    probably problem provide put putting question quick quickly ready real reason regard relation remember
    rest right saw saying second see seeing seem seen sense set share show side similar simple simply
    situation small sort sound speak specific specifically start started stuff super suppose supposed sure
    take taken taking talk talked talking tell term thing thinking third thought time today told took totally
    tried true try trying turn type understand use used useful using usually various wait want wanted way
    week welcome whole wonder wondering work worked working wrong year
    zero two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty fifty hundred
    thousand million percent cent
    """.split()  # noqa: SIM905
)
# "l'équipe" and "team's" are "équipe" and "team".
_CLITIC = re.compile(r"^(?:[cdjlmnst]|qu|dell|all|un)'|'s$")
# In Thai, Japanese, Chinese and Korean, a word of a letter or two can be a subject.
_SHORT_WORD_SCRIPT = re.compile("[\u0e01-\u0e2e\u0e40-\u0e44\u30a0-\u9fff\uac00-\ud7a3]")
# Japanese writes grammar in hiragana, and most verbs as one kanji before it.
_JAPANESE_GRAMMAR = re.compile("[\u4e00-\u9fff]?[\u3040-\u309f][\u3040-\u309fー]*")
_STEM_CHARS = 7


def _extract_terms(passages: Sequence[Passage], names: frozenset[str]) -> dict[str, str]:
    """Map each segment that is a content word, and not one of the speakers' `names`, to its stem."""
    counts = Counter(chain.from_iterable(passage.segments for passage in passages))
    folded = {segment: fold_word(segment) for segment in counts if is_word(segment)}
    word_counts: defaultdict[str, int] = defaultdict(int)
    for segment, word in folded.items():
        word_counts[word] += counts[segment]

    languages = detect_languages(word_counts)
    stop_words = FILLER_WORDS.union(
        _SMALL_TALK, *(FUNCTION_WORDS[code] for code in ("en", "th", "ja", "zh", *languages))
    )
    # Without a stop-word list for the language, filter by length: function words are short in most languages.
    min_chars = 3 if languages else 5

    stems = {}
    for segment, word in folded.items():
        if word in stop_words:
            continue
        base = _CLITIC.sub("", word) if "'" in word else word
        singular = base.removesuffix("s") if len(base) > 3 else base
        if (
            base not in stop_words
            and singular not in _SMALL_TALK
            # A speaker called "Design Lead" doesn't make "design" a name.
            and (base not in names or segment.islower())
            and _can_be_term(segment, base, min_chars)
        ):
            stems[segment] = _stem_word(singular)
    return stems


def _can_be_term(segment: str, word: str, min_chars: int) -> bool:
    if _JAPANESE_GRAMMAR.fullmatch(word) or not any(map(str.isalpha, word)):
        return False
    is_acronym = len(word) > 1 and segment.isupper()
    return len(word) >= min_chars or is_acronym or _SHORT_WORD_SCRIPT.match(word) is not None


def _stem_word(word: str) -> str:
    """Return a crude, language-independent stem by truncating `word`."""
    if len(word) > 4:
        word = word.removesuffix("e").removesuffix("i").removesuffix("y")
    return word[:_STEM_CHARS]


MIN_TERMS = 2
MIN_WORDS = 8
SECTION_COUNT = 8
CANDIDATES_PER_SECTION = 30  # Keeps the cost of selection independent of the meeting's length.
# Factors applied to a term's weight and a section's weight each time that it is quoted.
TERM_DECAY = 0.5
SECTION_DECAY = 0.6
MAX_OVERLAP = 0.6
# First words that refer to an earlier sentence.
_ANAPHORA = frozenset(("and", "but", "or", "because", "which", "it", "it's", "that", "that's", "they", "he", "she"))


def _rank_passages(passages: Sequence[Passage], terms: Mapping[str, str]) -> Iterator[int]:
    """Yield indexes into `passages` greedily, preferring frequent terms, readability, coverage and diversity."""
    stems = [set(filter(None, map(terms.get, passage.segments))) for passage in passages]
    weights = {stem: log(1 + count) ** 2 for stem, count in Counter(chain.from_iterable(stems)).items()}
    quotable = [index for index, passage_stems in enumerate(stems) if len(passage_stems) >= MIN_TERMS]
    segments = set(chain.from_iterable(passages[index].segments for index in quotable))
    words = {segment: segment.lower() for segment in segments if segment[0].isalnum()}
    readability = {index: _score_readability(passages[index], words) for index in quotable}
    section = {index: rank * SECTION_COUNT // len(quotable) for rank, index in enumerate(quotable)}
    section_weights = [1.0] * SECTION_COUNT

    def score_passage(index: int) -> float:
        # fsum gives the same total in whatever order a set yields its stems.
        return fsum(map(weights.__getitem__, stems[index])) * readability[index] * section_weights[section[index]]

    by_section = ([index for index in quotable if section[index] == number] for number in range(SECTION_COUNT))
    candidates = [
        index for indexes in by_section for index in nlargest(CANDIDATES_PER_SECTION, indexes, key=score_passage)
    ]
    while candidates:
        best = max(candidates, key=score_passage)
        yield best
        for stem in stems[best]:
            weights[stem] *= TERM_DECAY
        section_weights[section[best]] *= SECTION_DECAY
        candidates = [i for i in candidates if len(stems[i] & stems[best]) <= MAX_OVERLAP * len(stems[i])]


def _score_readability(passage: Passage, words: Mapping[str, str]) -> float:
    """Score how well `passage` reads out of context. `words` maps word segments to their lower case."""
    text = passage.text
    tokens = list(filter(None, map(words.get, passage.segments))) or [""]
    disfluencies = sum(map(FILLER_WORDS.__contains__, tokens)) + sum(map(eq, tokens, tokens[1:], strict=False))
    flaws = (
        passage.cut_before or text[0].islower(),
        passage.cut_after or not _has_sentence_end(text),
        text.endswith(("?", "？")),
        tokens[0] in _ANAPHORA,
        len(tokens) < MIN_WORDS,
    )
    # The square root balances a bias towards fragments (dividing by length) and towards long passages (not dividing).
    return 0.75 ** sum(flaws) * 0.9**disfluencies / sqrt(len(tokens) + 10)


MAX_EXTRACTED_TOPICS = 8
MAX_EXTRACTED_TOPIC_CHARS = 60
MAX_TOPIC_CANDIDATES = 100
# Indexed by term count minus one. A phrase is rarer and more specific than its words.
PHRASE_WEIGHTS = (1, 3, 4)
# Allowed between the terms of one phrase, as in "cost of living" and "base de données".
_PHRASE_CONNECTORS = frozenset(("", " ", "-", " - ", " of ", " de ", " di ", " du ", " da ", " del ", "の", "การ"))
_BEFORE_NOUN = (" the ", " a ", " an ", " our ", " of ", " about ", " le ", " la ", " el ", " il ", "เรื่อง")
Stems = tuple[str, ...]


def _select_topics(passages: Sequence[Passage], terms: Mapping[str, str], names: frozenset[str]) -> list[str]:
    """Return the most frequent terms and phrases, without overlaps or speakers' `names`."""
    mentions: defaultdict[Stems, list[str]] = defaultdict(list)
    noun_counts: Counter[Stems] = Counter()
    for passage in passages:
        for stems, phrase, is_noun in _iter_phrases(passage.segments, terms):
            mentions[stems].append(phrase)
            if is_noun:
                noun_counts[stems] += 1
    # The first mention may be incidental, so it is not counted. Nouns get a bonus.
    scores = {
        stems: (len(phrases) - 1 + noun_counts.get(stems, 0) * 0.8) * PHRASE_WEIGHTS[len(stems) - 1]
        for stems, phrases in mentions.items()
        if len(phrases) > 1 or (len(stems) == 2 and stems in noun_counts)
    }
    candidates = nlargest(MAX_TOPIC_CANDIDATES, scores, key=scores.__getitem__)

    def expand_phrase(stems: Stems) -> Iterator[Stems]:
        """Yield the longer phrases that often contain `stems` ("road map" for "road"), then `stems` itself."""
        threshold = max(1, len(mentions[stems]) / 3)
        yield from (other for other in candidates if set(other) > set(stems) and len(mentions[other]) > threshold)
        yield stems

    topics: list[str] = []
    covered: set[str] = set()
    for stems in chain.from_iterable(map(expand_phrase, candidates)):
        # Words with a common prefix, such as "Sweden" and "Swedes", are one topic.
        prefixes = {stem[:5] for stem in stems}
        if covered.isdisjoint(prefixes):
            phrase = Counter(mentions[stems]).most_common(1)[0][0]
            if 1 < len(phrase) <= MAX_EXTRACTED_TOPIC_CHARS and not names.issuperset(split_words(phrase)):
                topics.append(phrase)
                covered |= prefixes
        if len(topics) == MAX_EXTRACTED_TOPICS:
            break
    return topics


def _iter_phrases(segments: list[str], terms: Mapping[str, str]) -> Iterator[tuple[Stems, str, bool]]:
    """Yield each term and each run of up to three terms as its stems, its text, and whether it is likely a noun."""
    phrases: list[tuple[Stems, str, bool]] = []
    start = 0
    for index in compress(count(), map(terms.get, segments)):
        segment, gap = segments[index], "".join(segments[start:index])
        stem, start = terms[segment], index + 1
        is_noun = gap.endswith(_BEFORE_NOUN) or (segment[0].isupper() and gap.endswith(" "))
        extendable = phrases if gap in _PHRASE_CONNECTORS else []
        phrases = [
            ((*stems, stem), text + gap + segment, starts_with_noun)
            for stems, text, starts_with_noun in extendable
            if len(stems) < len(PHRASE_WEIGHTS) and stem not in stems
        ]
        phrases.append(((stem,), segment, is_noun))
        yield from phrases
