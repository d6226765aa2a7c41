"""Measure the ROUGE of the built-in summary and of two baselines against QMSum's whole-meeting summaries.

    python -m benchmarks.summaries CORPUS [--half tuning]

CORPUS holds `meetings/NAME.vtt` and `questions.jsonl`. In name order, the first, third, fifth meeting and
so on were used for tuning; the others are held out.
"""

# ruff: noqa: E402
import argparse
import json
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mean, median

from django.conf import settings

# These modules mark strings for translation at import time, which reads the settings.
settings.configure(USE_I18N=False)

from meetings.summaries.backends.extractive import extract_summary
from meetings.transcripts.parsers.decoding import decode_text
from meetings.transcripts.parsers.dispatch import parse_transcript
from meetings.transcripts.tokenization import split_sentences, split_words

HALVES = ("tuning", "held-out")
_QUOTE = re.compile(r"“(.*)”$", re.MULTILINE)


def compute_rouge(candidate: Sequence[str], reference: Sequence[str], n: int) -> float:
    """Return ROUGE-n F1 in percent, without stemming or stop-word removal."""
    candidate_ngrams, reference_ngrams = (
        Counter(tuple(text[i : i + n]) for i in range(len(text) - n + 1)) for text in (candidate, reference)
    )
    overlap = (candidate_ngrams & reference_ngrams).total()
    return 200 * overlap / max(1, candidate_ngrams.total() + reference_ngrams.total())


def read_reference_summaries(corpus: Path) -> dict[str, list[list[str]]]:
    references = defaultdict(list)
    for question in map(json.loads, (corpus / "questions.jsonl").read_bytes().splitlines()):
        if question["kind"] == "general":
            references[question["meeting"]].append(split_words(question["answer"]))
    return references


def take_first_words(texts: Sequence[str], word_count: int) -> list[str]:
    return list(islice(chain.from_iterable(map(split_words, texts)), word_count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--half", choices=HALVES, default="held-out")
    arguments = parser.parse_args()

    references = read_reference_summaries(arguments.corpus)
    paths = sorted((arguments.corpus / "meetings").glob("*.vtt"))[HALVES.index(arguments.half) :: len(HALVES)]
    scores: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
    word_counts, seconds_per_word = [], []
    for path in (path for path in paths if path.stem in references):
        turns = parse_transcript(decode_text(path.read_bytes())).turns
        started = time.process_time()
        extract = extract_summary(turns)
        seconds_per_word.append((time.process_time() - started) / sum(len(turn.text.split()) for turn in turns))

        quoted_words = split_words(" ".join(_QUOTE.findall(extract.text)))
        word_counts.append(len(quoted_words))
        sentences = [sentence for turn in turns for sentence in split_sentences(turn.text)]
        candidates = {
            "extractive": quoted_words,
            "lead": take_first_words(sentences, len(quoted_words)),
            "random": take_first_words(random.Random(path.stem).sample(sentences, len(sentences)), len(quoted_words)),
        }
        for name, candidate in candidates.items():
            for n in (1, 2):
                scores[name, n].append(mean(compute_rouge(candidate, words, n) for words in references[path.stem]))

    print(f"{len(word_counts)} {arguments.half} meetings; {mean(word_counts):.0f} words quoted on average")
    print(f"{median(seconds_per_word) * 1e7:.0f} ms of processor time per 10,000 words (median)")
    for name in ("extractive", "lead", "random"):
        print(f"{name:<10}  ROUGE-1 {mean(scores[name, 1]):.1f}  ROUGE-2 {mean(scores[name, 2]):.1f}")


if __name__ == "__main__":
    main()
