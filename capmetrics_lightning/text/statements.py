"""Cutting a text of any language into statements without a parser, and noticing those that only copy or list words."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from capmetrics_lightning.text.lexicon.meteor import files
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.lexicon.wordnet import read_wordnet
from capmetrics_lightning.text.tokenizers.unicode_words import HAN_AND_KANA, chinese_tokenize
from capmetrics_lightning.text.words import blank_markup, split_evenly, split_sentences

_SPEAKING = (
    "advis|announc|argu|ask|comment|describ|discuss|explain|introduc|lectur|mention|narrat|recall|report|say|speak|"
    "talk|teach|tell|warn"
)
_SPEAKS = rf"(?:{_SPEAKING})(?:e|e?s|ed|ing)?"
_REPORT = re.compile(
    rf"""\b{_SPEAKS}(?:\s(?:about|that|how|why|what)\b|[:,]?\s["“‘'])
    | \b(?:advis|announc|describ|discuss|explain|mention|say)(?:e|e?s|ed|ing)?\s(?!something\b)\w""",
    re.IGNORECASE | re.VERBOSE,
)
_WRITING_SAYS = re.compile(
    r"\b(?:banner|caption|label|logo|screen|shirt|sign|text|title)s?,?\s(?:\w+\s){0,3}say\w*", re.IGNORECASE
)
# In English, what is seen and what is said often share a sentence. Elsewhere only punctuation parts them.
_JOINT = re.compile(
    rf"""(?<=[;。！？；।؟])\s*
    | ,?(?<!\ba)\s(?=(?:while|whilst|meanwhile|(?:and\s)?then)\s)
    | ,?\s(?=(?:and|as)\s(?:(?:he|she|they|someone|(?:an?|the)\s\w+)\s)?(?:(?:is|are)\s)?{_SPEAKS}\b)
    | ,\s(?=(?:{_SPEAKING})ing\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_BETWEEN_ITEMS = re.compile(r"[,;.!?/|、，；。]|\s[-*•]\s|\b(?:and|or)\b", re.IGNORECASE)
_CHARACTER = re.compile(f"[{HAN_AND_KANA}]")
# In words. The longest fits the context of the models.
_SHORTEST, _LONGEST = 3, 32
_LONGEST_ITEM, _FEWEST_ITEMS = 3, 4
# English prose hardly ever has so many words in a row without an article, a preposition or a participle.
_LONGEST_PHRASE, _LONGEST_PHRASE_ON_ITS_OWN = 7, 4
_PREPOSITIONS = {"across", "along", "around", "behind", "beside", "inside", "near", "next", "onto", "outside", "past"}
_RUN = 3


def words_of(text: str) -> list[str]:
    """Return the words in lower case. Each Chinese character or kana is one."""
    return chinese_tokenize([text])[0].split()


def split_statements(text: str) -> list[str]:
    """Return the sentences and main clauses as they are written, but for white space and tags."""
    return [statement for sentence in split_sentences(blank_markup(text)) for statement in _statements(sentence)]


def _statements(sentence: str) -> Iterator[str]:
    cuts = [0]
    for joint in _JOINT.finditer(sentence):
        if len(words_of(sentence[cuts[-1] : joint.start()])) >= _SHORTEST:
            cuts.append(joint.end())
    if len(cuts) > 1 and len(words_of(sentence[cuts[-1] :])) < _SHORTEST:
        cuts.pop()
    for start, end in zip(cuts, [*cuts[1:], len(sentence)], strict=True):
        if any(map(str.isalnum, clause := sentence[start:end])):
            yield from (" ".join(part).rstrip(",;") for part in split_evenly(clause.split(), _LONGEST))


def reports_speech(statement: str) -> bool:
    """Return whether an English statement plainly tells what someone says."""
    return bool(_REPORT.search(_WRITING_SAYS.sub("", statement)))


def runs_of(words: Sequence[str]) -> list[tuple[str, ...]]:
    """Return each run of three words. One that starts with a Chinese character or kana is twice as long."""
    sizes = (_RUN * (1 + bool(_CHARACTER.match(word))) for word in words)
    return [tuple(words[at : at + size]) for at, size in enumerate(sizes) if at + size <= len(words)]


def copied_share(words: Sequence[str], source: set[tuple[str, ...]]) -> float:
    """Return the share of the words that lie in one of the source's runs."""
    copied = {
        place
        for at in range(len(words))
        for size in (_RUN, 2 * _RUN)
        if at + size <= len(words) and tuple(words[at : at + size]) in source
        for place in range(at, at + size)
    }
    return len(copied) / max(1, len(words))


def looped_share(words: Sequence[str]) -> float:
    """Return the share of the runs of words that have come before."""
    runs = runs_of(words)
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


def listed_shares(statements: Sequence[str]) -> list[float]:
    """Return the share of each statement's words that belong to a list of keywords, which may run over full stops."""
    items: list[tuple[int, list[str], bool]] = []
    for place, statement in enumerate(statements):
        parts = list(filter(None, map(words_of, _BETWEEN_ITEMS.split(statement))))
        # Three words at the start may be a clause, as in "a man enters, sits, eats and leaves".
        items += [(place, words, len(words) <= _LONGEST_ITEM - (at == 0)) for at, words in enumerate(parts)]
    listed, totals = [0] * len(statements), [0] * len(statements)
    for is_short, grouped in groupby(items, itemgetter(2)):
        run = list(grouped)
        is_list = is_short and len(run) >= min(_FEWEST_ITEMS, max(len(items), _FEWEST_ITEMS - 1))
        for place, words, _ in run:
            totals[place] += len(words)
            listed[place] += len(words) if is_list else _keywords(words)
    return [count / max(1, total) for count, total in zip(listed, totals, strict=True)]


def _keywords(words: list[str]) -> int:
    """Count the words in rows of English ones that have no word of grammar between them."""
    rows = [list(row) for is_grammar, row in groupby(words, _is_grammar) if not is_grammar]
    longest = _LONGEST_PHRASE if any(map(_is_grammar, words)) else _LONGEST_PHRASE_ON_ITS_OWN
    return sum(len(row) for row in rows if len(row) > longest and _is_english(row))


def _is_grammar(word: str) -> bool:
    return word in STOP_WORDS or word in _PREPOSITIONS or word.endswith("ing") or "'" in word


def _is_english(words: list[str]) -> bool:
    wordnet = read_wordnet(files.find(files.SYNSETS), files.find(files.IRREGULAR_FORMS))
    return sum(bool(wordnet.synsets(word)) for word in words) >= 0.8 * len(words)
