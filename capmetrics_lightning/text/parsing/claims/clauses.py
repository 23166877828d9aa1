"""From a text of any length to its clauses, each worded as a plain assertion that can be checked on its own."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from typing import NamedTuple

from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.parsing.claims.reading import claims, parse
from capmetrics_lightning.text.parsing.claims.statement import Statement
from capmetrics_lightning.text.parsing.claims.word_lists import (
    CONNECTIVES,
    COUNTS,
    EMPTY_WORDS,
    GENERIC_WORDS,
    PEOPLE_GROUPS,
    VAGUE_NOUNS,
)
from capmetrics_lightning.text.parsing.claims.wording import Joint, suspect_joints
from capmetrics_lightning.text.parsing.scene_graphs.tree import Word
from capmetrics_lightning.text.words import as_sentence, blank_markup, split_evenly, split_sentences

_TOKEN = re.compile(r"<unk>|[^\W_]+?(?=n['’]t\b)|n['’]t\b|(?<=\w)['’](?:s|re|ve|ll|m|d)\b|[^\W_]+|[,;:]", re.IGNORECASE)
_ITEM_NUMBER = re.compile(r"(?:^|(?<=[.!?:] ))\d{1,2}[.)](?= |$)")
_HEDGE = re.compile(
    r"""\b(?:
    it\ (?:is|'s)\ (?:possible|likely|probable|conceivable|unclear|not\ clear)\ (?:that|whether|if)
    | it\ (?:seems|appears|looks|may\ be|might\ be|could\ be)\ (?:that|like|as\ if|as\ though)
    | i\ (?:think|guess|believe|suppose)(?:\ that)? | (?:may|might)\ or\ (?:may|might)\ not(?P<either>\ be)?
    | (?:what\ (?:appears|seems)\ to\ be|what\ looks\ like)
    | (?:may|might|could(?!\ n)|(?:appear|seem)(?:s|ed|ing)?\ to)(?P<be>\ be)?
    | (?:most\ )?likely | possibly | perhaps | maybe | probably | presumably | apparently | seemingly | potentially
    | arguably | supposedly | or\ (?:not|something)
    )\b(?:\ ,)?""",
    re.VERBOSE,
)
_SPACE_WITHIN_A_WORD = re.compile(r" (?=[,;:']|n't)")
_OPENING_WORDS = GENERIC_WORDS | {"beginning", "end", "toward", "towards"}
_CLAUSE_ROLES = ("conj", "advcl", "ccomp", "parataxis", "dep")
_SUBJECT_ROLES = ("nsubj", "nsubjpass", "expl")
# In tokens. They bound the cost of a text without full stops, and what the classifier is asked at once.
_LONGEST_SENTENCE = 80
_LONGEST_CLAUSE = 30
# Prose hardly ever has so many words in a row without an article, a preposition or the like.
_SHORTEST_LIST = 12
_SHORTEST_LIST_ON_ITS_OWN = 8
_IN_LISTS_AND_PROSE = {"and", "across", "along", "around", "behind", "inside", "near", "outside", "past", *COUNTS}


@dataclass(frozen=True, slots=True)
class Clause:
    """A stretch of a text with one main verb.

    Attributes:
        written: As it stands in the text, but for white space.
        words: In lower case, with its subject and without hedges or a connective at the start.
        lemmas: For each of ``words``, its lemma if it says something and is no copy of the subject, or else "".
        statement: Its claims, and what is wrong with its wording.
        is_hedged: Whether it was worded as a guess, or offered alternatives.
    """

    written: str
    words: tuple[str, ...]
    lemmas: tuple[str, ...]
    statement: Statement
    is_hedged: bool

    @property
    def content(self) -> list[str]:
        return list(filter(None, self.lemmas))

    @property
    def has_own_subject(self) -> bool:
        return self.statement.text.split()[:1] == list(self.words[:1])

    @property
    def sentence(self) -> str:
        return as_sentence(_SPACE_WITHIN_A_WORD.sub("", " ".join(self.words)))


class _Token(NamedTuple):
    text: str
    start: int
    end: int
    is_hedged: bool = False


_clauses: MemoryCache[tuple[str, str, str], tuple[Clause, ...]] = MemoryCache(
    2**29, lambda key, _: 1000 + 100 * len(key[0])
)


def read_clauses(text: str, model: str, version: str) -> Iterator[Clause]:
    """Yield the clauses in order. A sentence is parsed when it is reached, and once for all who ask."""
    for sentence in split_sentences(text):
        (found,) = _clauses.get_many([(sentence, model, version)], lambda keys: [tuple(_read(*key)) for key in keys])
        yield from found


def hedges_in(text: str) -> list[str]:
    """Return the words by which a text guesses, such as "possibly"."""
    return [hedge[0] for hedge in _HEDGE.finditer(text.lower())]


def emptied_if_vague(clauses: Iterable[Clause], references: Sequence[Clause]) -> Iterator[Clause]:
    """Take the content from clauses that fit nearly any video, unless the references speak in those terms."""
    stated = {other.words for other in references}
    attested = {lemma for other in references for lemma in other.content}
    for clause in clauses:
        said = set(clause.content).difference(PEOPLE_GROUPS)
        is_vague = said <= GENERIC_WORDS and not (said and said <= attested) and clause.words not in stated
        yield replace(clause, lemmas=("",) * len(clause.lemmas)) if is_vague else clause


def listed_shares(clauses: Sequence[Clause]) -> list[float]:
    """Return the share of each clause's words that belong to a list of keywords, which may run over full stops."""
    texts = [[word for word in clause.statement.text.split() if word not in _IN_LISTS_AND_PROSE] for clause in clauses]
    words = [(place, word) for place, text in enumerate(texts) for word in text]
    listed: Counter[int] = Counter()
    shortest = min(_SHORTEST_LIST, max(len(words), _SHORTEST_LIST_ON_ITS_OWN))
    for is_function_word, grouped in groupby(words, lambda pair: pair[1] in STOP_WORDS or "'" in pair[1]):
        if len(run := list(grouped)) >= shortest and not is_function_word:
            listed.update(place for place, _ in run)
    return [listed[place] / max(1, len(text)) for place, text in enumerate(texts)]


def _read(sentence: str, model: str, version: str) -> Iterator[Clause]:
    plain = _ITEM_NUMBER.sub(lambda number: " " * len(number[0]), blank_markup(sentence))
    found = [_Token(match[0].lower().replace("’", "'"), *match.span()) for match in _TOKEN.finditer(plain)]
    for tokens in split_evenly(_without_hedges(found), _LONGEST_SENTENCE):
        words = parse(" ".join(token.text for token in tokens), model, version)
        suspect = _suspect_in_sentence(words)
        for span in _spans(words):
            for piece in _pieces(span, words):
                own = [word for word in words[piece.start : piece.stop] if _is_word(word)]
                if own:
                    marked = tokens[own[0].position : own[-1].position + 1]
                    written = sentence[marked[0].start : marked[-1].end]
                    faults = tuple(joint for word, joint in suspect if word.position in piece)
                    is_hedged = any(token.is_hedged for token in marked)
                    yield _clause(written, words[own[0].position : own[-1].position + 1], faults, is_hedged)


def _suspect_in_sentence(words: list[Word]) -> list[tuple[Word, Joint]]:
    """They are sought in the whole sentence, since the parser would cut a list of keywords into harmless pieces."""
    # Commas excuse a row of nouns within a sentence, but do not make one.
    if STOP_WORDS.isdisjoint(word.text for word in words):
        words = list(filter(_is_word, words))
    return [(words[min(place, len(words) - 1)], joint) for place, joint in suspect_joints(words).items() if words]


def _without_hedges(tokens: list[_Token]) -> list[_Token]:
    """Take out hedges and claim all alternatives, since a classifier finds "may" and "or" entailed by anything."""
    text = " ".join(token.text for token in tokens)
    replaced: dict[int, str] = {}
    for hedge in _HEDGE.finditer(text):
        first = text.count(" ", 0, hedge.start())
        replaced |= dict.fromkeys(range(first, first + hedge[0].count(" ") + 1), "")
        replaced[first] = "is" if hedge["be"] or hedge["either"] else ""
    kept: list[_Token] = []
    hedge_start = None
    for place, token in enumerate(tokens):
        word = replaced.get(place, "and" if token.text == "or" else token.text)
        if not word:
            hedge_start = token.start if hedge_start is None else hedge_start
            continue
        start = token.start if hedge_start is None else hedge_start
        kept.append(_Token(word, start, token.end, word != token.text or hedge_start is not None))
        hedge_start = None
    while hedge_start is not None and kept and kept[-1].text in ",;:":
        kept.pop()
    if hedge_start is not None and kept:
        kept[-1] = kept[-1]._replace(end=tokens[-1].end, is_hedged=True)
    return kept


def _pieces(span: range, words: Sequence[Word]) -> list[range]:
    """Halve a span that is too long, at the comma or conjunction nearest to its middle if it has one."""
    if len(span) <= _LONGEST_CLAUSE:
        return [span]
    middle, margin = span[len(span) // 2], len(span) // 5
    breaks = (place for place in span[margin:-margin] if not _is_word(words[place]) or words[place].text in CONNECTIVES)
    cut = min(breaks, key=lambda place: abs(place - middle), default=middle)
    return [*_pieces(range(span.start, cut), words), *_pieces(range(cut, span.stop), words)]


def _spans(words: Sequence[Word]) -> list[range]:
    """Cut where the verb that the words hang on changes. A stretch without its verb, or too bare, joins the last."""
    starts, is_whole = [0], False
    for verb, grouped in groupby(words, _main_verb):
        run = list(grouped)
        stands_alone = verb in run and sum(map(_says_something, run)) >= 1 + (not verb.children(*_SUBJECT_ROLES))
        if stands_alone and is_whole:
            start = run[0].position
            while start - 1 > starts[-1] and words[start - 1].text in CONNECTIVES:
                start -= 1
            starts.append(start)
        is_whole = is_whole or stands_alone
    return list(map(range, starts, [*starts[1:], len(words)]))


def _main_verb(word: Word) -> Word:
    for above in (word, *word.ancestors()):
        has_subject = bool(above.children(*_SUBJECT_ROLES))
        is_part_of_another = above.role in ("ccomp", "dep") and not (has_subject and above.tag != "VB")
        is_purpose = any(child.tag == "TO" for child in above.children("aux"))
        if above.is_verb and above.role in _CLAUSE_ROLES and not (is_part_of_another or is_purpose):
            break
    return above


def _clause(written: str, words: Sequence[Word], suspect: tuple[Joint, ...], is_hedged: bool) -> Clause:
    opening = list(takewhile(_only_frames, words))
    words = words[max((place for place, word in enumerate(opening) if word.text == ","), default=0) :]
    while len(words) > 1 and (words[0].text in CONNECTIVES or not _is_word(words[0])):
        words = words[1:]
    subject = _missing_subject(words)
    lemmas = [word.lemma if _says_something(word) else "" for word in words]
    texts = (*subject, *(word.text for word in words))
    found = claims(words)
    terms = dict.fromkeys([*filter(None, lemmas), *(term for claim in found for term in claim.terms)])
    statement = Statement(" ".join(word.text for word in words if _is_word(word)), found, tuple(terms), (), suspect)
    return Clause(written, texts, (*[""] * len(subject), *lemmas), statement, is_hedged)


def _only_frames(word: Word) -> bool:
    """Whether it fits in an opening such as "a moment later," which the classifier would find unproven."""
    return (
        word.role not in _SUBJECT_ROLES
        and not word.is_verb
        and (word.lemma in _OPENING_WORDS or not _says_something(word))
    )


def _missing_subject(words: Sequence[Word]) -> list[str]:
    """Return the subject that a clause shares with an earlier one, with "is" or "are" if its verb needs that."""
    verb = next((word for word in words if word.is_verb and _main_verb(word) is word), None)
    if verb is None or any(word.role in _SUBJECT_ROLES and word.position < verb.position for word in words):
        return []
    nouns = (noun for above in verb.ancestors() for noun in above.children("nsubj", "nsubjpass"))
    noun = next(nouns, None) or next((above for above in verb.ancestors() if above.is_noun), None)
    if noun is None or noun in words:
        return []
    phrase = [word.text for word in (*noun.children("det", "compound", "nummod"), noun)]
    if verb.tag != "VBG" or verb.children("aux"):
        return phrase
    return [*phrase, "are" if noun.is_plural or noun.text in ("they", "we") else "is"]


def _is_word(word: Word) -> bool:
    return word.text not in ",;:"


def _says_something(word: Word) -> bool:
    is_function_word = word.text in STOP_WORDS or word.text in CONNECTIVES or "'" in word.text or not _is_word(word)
    return not (is_function_word or word.lemma in VAGUE_NOUNS or word.lemma in EMPTY_WORDS)
