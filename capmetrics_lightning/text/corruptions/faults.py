"""Faults for probes. Unlike a training negative, each must leave a caption that is wrong, or else give None.

Each function takes the parsed words of a caption, what its clip's references say, and the source of its draws.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from random import Random

from capmetrics_lightning.text.corruptions.exclusive_words import NOUN_CLASSES
from capmetrics_lightning.text.parsing.claims.word_lists import (
    COLOR_FAMILIES,
    COUNTS,
    MUTUAL_VERBS,
    NEGATIONS,
    ONE_WAY_PREPOSITIONS,
    PEOPLE_GROUPS,
    VAGUE_NOUNS,
)
from capmetrics_lightning.text.parsing.scene_graphs.tree import Word

Fault = Callable[[list[Word], Sequence[str], Random], str | None]

_NUMBER_WORDS = ("two", "three", "four", "five", "six")
_PLAIN_COLORS = ("red", "blue", "green", "yellow", "black", "white")
_FEWEST_TO_SHUFFLE = 5
_SHUFFLES = 20


def swap_roles(words: list[Word], references: Sequence[str], rng: Random) -> str | None:
    """Exchange who acts and who is acted on, where the action is not mutual and the verb still agrees."""
    pairs = [
        (_phrase(doer, verb), _phrase(other, verb))
        for verb in words
        for doer, other in _roles(verb)
        if not _is_said_in_order([other, verb, doer], references)
    ]
    texts, swapped = _texts(words), []
    for first, second in pairs:
        if first and second and first.stop <= second.start:
            left, between, right = texts[first], texts[first.stop : second.start], texts[second]
            # "His hair brushes a man" would give itself away by its grammar.
            if not any(word.tag == "PRP$" for word in words[first] + words[second]):
                swapped.append([*texts[: first.start], *right, *between, *left, *texts[second.stop :]])
    return " ".join(rng.choice(swapped)) if swapped else None


def replace_object(words: list[Word], references: Sequence[str], rng: Random) -> str | None:
    """Name another animal, vehicle, instrument, food, place or thing, which no reference mentions."""
    said, choices = _said(references), []
    for word in words:
        groups = next((groups for groups in NOUN_CLASSES if any(word.lemma in group for group in groups)), ())
        if word.is_noun and word.role != "compound" and not word.children("compound"):
            absent = [group[0] for group in groups if said.isdisjoint([*group, *map(_plural, group)])]
            choices += [(word, _plural(noun) if word.is_plural else noun) for noun in absent]
    return _replaced(words, choices, rng)


def change_count(words: list[Word], references: Sequence[str], rng: Random) -> str | None:
    """Give a number of things that no reference gives."""
    given = {COUNTS.get(word) for word in _said(references)}
    numbers = [word for word in words if word.role == "nummod" and word.head and word.head.is_plural]
    # "At least two" and "two or three" stay true of other numbers.
    counted = [word for word in numbers if not word.children()]
    # Fewer would still be true: where there are three dogs, there are two.
    choices = [
        (word, number)
        for word in counted
        for number in _NUMBER_WORDS
        if COUNTS[number] > COUNTS.get(word.text, 99) and COUNTS[number] not in given
    ]
    return _replaced(words, choices, rng)


def change_color(words: list[Word], references: Sequence[str], rng: Random) -> str | None:
    """Give a colour that is not like any in the references."""
    given = {family for word in _said(references) for family in COLOR_FAMILIES.get(word, ())}
    colored = [word for word in words if word.text in COLOR_FAMILIES and word.role in ("acomp", "amod")]
    return _replaced(words, [(word, color) for word in colored for color in _PLAIN_COLORS if color not in given], rng)


def negate(words: list[Word], references: Sequence[str], rng: Random) -> str | None:
    """Deny the main verb of a caption that denies nothing."""
    texts = _texts(words)
    root = next((word for word in words if word.head is None), None)
    if root is None or not NEGATIONS.isdisjoint(texts):
        return None
    verb = root if root.is_verb else next(iter(root.children("acl")), None)
    if verb is None or not verb.is_verb:
        return None
    finite = next(iter(verb.children("aux", "auxpass")), verb)
    if finite is not verb or verb.lemma == "be":
        denial = [finite.text, "not"]
    elif verb.tag in ("VBG", "VBN"):
        denial = ["not", verb.text]
    else:
        denial = [{"VBZ": "does", "VBD": "did"}.get(verb.tag, "do"), "not", verb.lemma]
    return " ".join([*texts[: finite.position], *denial, *texts[finite.position + 1 :]])


def repeat_phrase(words: list[Word], references: Sequence[str], rng: Random) -> str | None:
    """Say the last three or more words again, once or twice, as a decoder does that is caught in a loop."""
    texts = _texts(words)
    if len(texts) < 3:
        return None
    ending = texts[rng.randint(0, len(texts) - 3) :]
    return " ".join(texts + ending * rng.randint(1, 2))


def shuffle(words: list[Word], references: Sequence[str], rng: Random) -> str | None:
    """Reorder five or more words so that at most a quarter of the neighbours stay together."""
    texts = _texts(words)
    neighbours = set(pairwise(texts))
    for _ in range(_SHUFFLES if len(texts) >= _FEWEST_TO_SHUFFLE else 0):
        shuffled = rng.sample(texts, len(texts))
        if 4 * sum(pair in neighbours for pair in pairwise(shuffled)) < len(texts):
            return " ".join(shuffled)
    return None


def truncate(words: list[Word], references: Sequence[str], rng: Random) -> str | None:
    """Stop in mid-phrase, after an article, "and", "of" or "with". A shorter whole sentence would still be true."""
    texts = _texts(words)
    ends = [end for end in range(3, len(texts)) if texts[end - 1] in ("a", "an", "the", "and", "of", "with")]
    return " ".join(texts[: rng.choice(ends)]) if ends else None


FAULTS: dict[str, Fault] = {
    "swapped_roles": swap_roles,
    "replaced_object": replace_object,
    "changed_count": change_count,
    "changed_color": change_color,
    "negation": negate,
    "repetition": repeat_phrase,
    "shuffle": shuffle,
    "truncation": truncate,
}


def _roles(verb: Word) -> Iterator[tuple[Word, Word]]:
    if not verb.is_verb or verb.lemma in MUTUAL_VERBS or verb.children("neg"):
        return
    # "Dressed in" and "made from" describe a thing, and give nobody a role.
    if verb.tag == "VBN" and not verb.children("agent", "dobj"):
        return
    described = [verb.head] if verb.role == "acl" and verb.head and verb.head.role != "pobj" else []
    subjects = verb.children("nsubj", "nsubjpass") or described
    links = [
        link
        for link in verb.children("agent", "prep")
        if (link.role, verb.tag) == ("agent", "VBN") or link.text in ONE_WAY_PREPOSITIONS
    ]
    others = verb.children("dobj") or [noun for link in links for noun in link.children("pobj")]
    for doer, other in zip(subjects, others, strict=False):
        are_things = all(noun.is_noun and noun.lemma not in VAGUE_NOUNS for noun in (doer, other))
        # "A man hits another man" and "a person lifts a woman" may be true either way round.
        are_distinct = doer.lemma != other.lemma and not _may_be_one(doer, other)
        if are_things and are_distinct and _is_several(doer) == _is_several(other):
            yield doer, other


def _is_said_in_order(words: list[Word], references: Sequence[str]) -> bool:
    pattern = re.compile(".*".join(rf"\b{re.escape(word.lemma.removesuffix('e'))}" for word in words))
    return any(pattern.search(reference) and " by " not in reference for reference in references)


def _may_be_one(first: Word, second: Word) -> bool:
    if PEOPLE_GROUPS.get(first.lemma, frozenset()) & PEOPLE_GROUPS.get(second.lemma, frozenset()):
        return True
    return any(first.lemma in group and second.lemma in group for groups in NOUN_CLASSES for group in groups)


def _is_several(noun: Word) -> bool:
    return noun.is_plural or bool(noun.children("conj"))


def _phrase(noun: Word, verb: Word) -> slice | None:
    """Return the place of a noun with all that describes it, if that is in one piece."""
    inside = [noun]
    for word in inside:
        beyond = noun.position < verb.position
        inside += [
            child
            for child in word.children()
            if child.role != "punct" and not (beyond and child.position >= verb.position)
        ]
    # A clause within the phrase is often the parser's mistake, and moving it leaves no sentence.
    if any(word.is_verb and word.role != "amod" for word in inside):
        return None
    places = [word.position for word in inside]
    return slice(min(places), max(places) + 1) if max(places) - min(places) < len(places) else None


def _texts(words: list[Word]) -> list[str]:
    return [word.text for word in words]


def _said(references: Sequence[str]) -> set[str]:
    return {word for reference in references for word in reference.replace("-", " ").split()}


def _plural(noun: str) -> str:
    if noun in ("knife", "scarf"):
        return noun.removesuffix("e")[:-1] + "ves"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh", "ato")) else "s")


def _replaced(words: list[Word], choices: list[tuple[Word, str]], rng: Random) -> str | None:
    if not choices:
        return None
    word, text = rng.choice(choices)
    texts = _texts(words)
    texts[word.position] = text
    if word.previous and word.previous.text in ("a", "an"):
        texts[word.position - 1] = "an" if text[0] in "aeiou" else "a"
    return " ".join(texts)
