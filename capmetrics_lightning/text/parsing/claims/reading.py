"""From a caption to its claims: things, their properties, and who does what to whom."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from capmetrics_lightning.text.parsing.claims.word_lists import COLLECTIVES, COLOR_FAMILIES, COUNTS, VAGUE_NOUNS
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import dependencies_of_each
from capmetrics_lightning.text.parsing.scene_graphs.tree import Token, Word, each_conjunct, make_tree
from capmetrics_lightning.text.parsing.scene_graphs.word_lists import NOUN_LEMMAS, PLURALS_THAT_ARE_LEMMAS, VERB_LEMMAS

_PEOPLE = {
    **{"he": "man", "him": "man", "she": "woman", "they": "people"},
    **dict.fromkeys(("somebody", "someone"), "person"),
}


class Claim(NamedTuple):
    """``(subject)``, ``(subject, predicate)`` or ``(subject, predicate, link, object)``, as lemmas.

    The subject of an action is the one who acts, in a passive too. Parts that the caption leaves out are empty.
    """

    kind: Literal["thing", "property", "color", "count", "action", "place"]
    subject: str
    predicate: str = ""
    link: str = ""
    object: str = ""
    denied: bool = False

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.subject, self.predicate, self.object)))

    def __str__(self) -> str:
        middle = " ".join(filter(None, ["not" * self.denied, self.predicate, self.link]))
        return f"({', '.join(filter(None, [self.subject, middle, self.object]))})"


def parse(tokenized: str, model: str, version: str) -> list[Word]:
    """Return the tree of a caption's words, without the full stop that the parser is given."""
    return next(parse_each([tokenized], model, version))


def parse_each(tokenized: Sequence[str], model: str, version: str) -> Iterator[list[Word]]:
    return map(_words, tokenized, dependencies_of_each(tokenized, model, version))


def _words(tokenized: str, tokens: list[Token]) -> list[Word]:
    words = make_tree(tokens)
    for word in words:
        word.lemma = (NOUN_LEMMAS if word.is_noun else VERB_LEMMAS).get(word.text, word.lemma)
        if word.text in PLURALS_THAT_ARE_LEMMAS:
            word.lemma = word.text
    return words[: len(tokenized.split())]


def claims(words: Sequence[Word]) -> tuple[Claim, ...]:
    """Return the claims of a parsed caption in the order of its words, each once."""
    return tuple(dict.fromkeys(claim for word in words for rule in (_of_noun, _of_verb) for claim in rule(word)))


def _of_noun(noun: Word) -> Iterator[Claim]:
    if (
        not _is_thing(noun)
        or _member(noun) is not noun
        or (noun.role == "compound" and noun.head and noun.head.is_noun)
    ):
        return
    name = _name(noun)
    yield Claim("thing", name, denied=_is_absent(noun))
    for word in each_conjunct(noun.children("amod", "compound", "nmod", "nummod")):
        yield from _property(name, word, denied=False)
    for link, thing in _links(noun):
        yield Claim("place", name, "", link, _name(thing))


def _property(name: str, word: Word, denied: bool) -> Iterator[Claim]:
    if word.text in COLOR_FAMILIES:
        yield Claim("color", name, word.text, denied=denied)
    elif word.text in COUNTS:
        yield Claim("count", name, word.text, denied=denied)
    elif word.text.isalpha():
        yield Claim("property", name, word.lemma if word.is_noun else word.text, denied=denied)


def _of_verb(verb: Word) -> Iterator[Claim]:
    if not verb.is_verb or verb.role in ("amod", "aux", "auxpass", "compound"):
        return
    denied, (subjects, is_passive) = _is_denied(verb), _subjects(verb)
    if verb.lemma == "be":
        for subject in subjects or _things(verb.children("attr")):
            if denied and not verb.children("acomp", "prep"):
                yield Claim("thing", _name(subject), denied=True)
            for word in each_conjunct(verb.children("acomp")):
                yield from _property(_name(subject), word, denied)
            for link, thing in _links(verb):
                yield Claim("place", _name(subject), "", link, _name(thing), denied)
        return
    objects = _things(verb.children("dobj"))
    if is_passive:
        subjects, objects = _things([noun for by in verb.children("agent") for noun in by.children("pobj")]), subjects
    ends = [("", _name(thing)) for thing in objects] + [(link, _name(thing)) for link, thing in _links(verb)]
    for name in [_name(subject) for subject in subjects] or [""]:
        for link, end in ends or [("", "")]:
            yield Claim("action", name, verb.lemma, link, end, denied)


def _subjects(verb: Word) -> tuple[list[Word], bool]:
    """Return the grammatical subjects, which a verb may share with the word that it depends on, and the voice."""
    is_passive = verb.tag != "VBG" and bool(
        verb.children("agent", "auxpass", "nsubjpass") or (verb.tag == "VBN" and verb.role == "acl")
    )
    head = verb
    while not head.children("nsubj", "nsubjpass") and head.head:
        if head.role == "relcl" or (head.role == "acl" and (is_passive or not _is_setting(head.head))):
            return _things([head.head]), is_passive
        head = head.head
    subjects = head.children("nsubj", "nsubjpass") or [head]
    if head.role == "relcl" and head.head and subjects[0].tag in ("WDT", "WP"):
        subjects = [head.head]
    return _things(subjects), is_passive


def _is_setting(noun: Word) -> bool:
    """In "a man at a piano playing a song" the piano is the setting, wherever the parser hangs "playing"."""
    return noun.role == "pobj" and noun.head is not None and noun.head.text in ("at", "in", "on")


def _links(head: Word) -> list[tuple[str, Word]]:
    prepositions = [word for word in head.children("dative", "prep") if word.text != "without"]
    prepositions += [word for step in head.children("advmod", "prep", "prt") for word in step.children("prep")]
    return [(word.text, thing) for word in prepositions for thing in _things(word.children("pobj"))]


def _is_denied(verb: Word) -> bool:
    before = verb.previous
    subjects = verb.children("nsubj", "nsubjpass")
    return (
        bool(verb.children("neg"))
        or (before is not None and before.text in ("n't", "never", "not"))
        or any(subject.text == "nobody" or _is_absent(subject) for subject in subjects)
    )


def _is_absent(noun: Word) -> bool:
    is_lacked = noun.head is not None and noun.head.text == "without"
    return is_lacked or any(word.text in ("no", "not") for word in noun.children("det", "neg"))


def _things(words: list[Word]) -> list[Word]:
    return [thing for thing in map(_member, each_conjunct(words)) if _is_thing(thing)]


def _is_thing(word: Word) -> bool:
    is_noun = word.is_noun or (word.role in ("dobj", "nsubj", "pobj") and bool(word.children("det")))
    return word.text in _PEOPLE or (is_noun and word.lemma not in VAGUE_NOUNS and any(map(str.isalpha, word.text)))


def _member(noun: Word) -> Word:
    if noun.lemma in COLLECTIVES or noun.lemma in VAGUE_NOUNS:
        for of in noun.children("prep"):
            if of.text == "of" and of.children("pobj"):
                return of.children("pobj")[0]
    return noun


def _name(noun: Word) -> str:
    return _PEOPLE.get(noun.text, noun.lemma)
