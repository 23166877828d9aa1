"""From a dependency tree to scene-graph tuples, after the rules of Schuster et al. (2015) that SPICE uses."""

from collections.abc import Iterator, Sequence

from capmetrics_lightning.text.parsing.scene_graphs.graph import SceneTuple
from capmetrics_lightning.text.parsing.scene_graphs.repairs import repair
from capmetrics_lightning.text.parsing.scene_graphs.tree import Token, Word, each_conjunct, make_tree
from capmetrics_lightning.text.parsing.scene_graphs.word_lists import PLURAL_PRONOUNS

# A preposition, empty for a direct object, and the word that it leads to.
Link = tuple[str, Word]

_NOUNS_OF_PREPOSITIONS = (("on", "top"), ("in", "front"))


def scene_tuples(tokens: Sequence[Token]) -> list[SceneTuple]:
    """Return the tuples of one parsed caption, each once."""
    words = make_tree(tokens)
    repair(words)
    # The order decides which synonyms are merged first.
    rules = (_clause, _adjectives, _noun_links, _possession, _count, _compound, _object)
    return list(dict.fromkeys(found for rule in rules for word in words for found in rule(word)))


def _clause(head: Word) -> Iterator[SceneTuple]:
    """Read "a man rides a horse", "a man riding a horse", "the horse is brown" and "snow covered hills"."""
    if head.is_noun:
        return
    objects = _objects(head)
    agents = [agent for by in head.children("agent") for agent in by.children("pobj") if agent.is_noun]
    for subject in _subjects(head):
        yield from ((subject.lemma, _predicate(head, link), thing.lemma) for link, thing in objects)
        if head.lemma == "be":
            yield from ((subject.lemma, word.lemma) for word in each_conjunct(head.children("acomp", "attr")))
        elif head.is_verb and not objects:
            yield subject.lemma, head.lemma
    for patient in _nouns(head.children("nsubjpass")):
        yield from ((patient.lemma, _predicate(head, link), thing.lemma) for link, thing in objects)
        yield from ((agent.lemma, _predicate(head), patient.lemma) for agent in agents)
    first = _first_conjunct(head)
    if head.is_verb and first.role == "acl" and first.head and first.head.is_noun:
        for link, thing in objects + [("by", agent) for agent in agents]:
            yield first.head.lemma, _predicate(head, link), thing.lemma
    if head.head:
        yield from ((doer.lemma, head.lemma, head.head.lemma) for doer in _doers(head))


def _adjectives(word: Word) -> Iterator[SceneTuple]:
    if word.role != "amod" or not word.head or _doers(word):
        return
    if word.text != "next" or word.position < word.head.position:
        yield from ((word.head.lemma, adjective.lemma) for adjective in word.with_conjuncts())


def _noun_links(noun: Word) -> Iterator[SceneTuple]:
    if noun.is_noun and not _is_part_of_preposition(noun):
        for link, word in _prepositions(noun):
            if (thing := _referent(word)).tag != "PRP":
                yield noun.lemma, link, thing.lemma


def _possession(noun: Word) -> Iterator[SceneTuple]:
    if noun.is_noun:
        yield from ((owner.lemma, "have", noun.lemma) for owner in _nouns(noun.children("poss")))


def _count(noun: Word) -> Iterator[SceneTuple]:
    if not noun.is_noun:
        return
    numbers = [number for number in noun.children("nummod") if number.position < noun.position]
    if numbers:
        yield noun.lemma, numbers[0].text
    elif noun.quantifier:
        yield noun.lemma, noun.quantifier


def _compound(noun: Word) -> Iterator[SceneTuple]:
    if noun.head and _is_modifier(noun):
        yield noun.head.lemma, noun.lemma


def _object(noun: Word) -> Iterator[SceneTuple]:
    # As in the original, this includes the noun of "on top of" and "in front of".
    if noun.is_noun and not _is_modifier(noun):
        yield (noun.lemma,)


def _is_modifier(word: Word) -> bool:
    return word.is_noun and word.role == "compound" and word.head is not None and word.head.is_noun


def _doers(participle: Word) -> list[Word]:
    """Return the snow of "snow covered hills"."""
    return [word for word in participle.children("npadvmod") if word.is_noun] if participle.role == "amod" else []


def _nouns(words: list[Word]) -> list[Word]:
    return [noun for noun in map(_referent, each_conjunct(words)) if noun.is_noun]


def _first_conjunct(verb: Word) -> Word:
    while verb.role == "conj" and verb.head and verb.head.is_verb:
        verb = verb.head
    return verb


def _subjects(head: Word) -> list[Word]:
    """A verb without a subject of its own shares that of the verb which it depends on."""
    while (
        not head.children("nsubj", "nsubjpass")
        and head.role in ("advcl", "conj", "xcomp")
        and head.head
        and head.head.is_verb
    ):
        head = head.head
    return _nouns(head.children("nsubj"))


def _objects(head: Word) -> list[Link]:
    links = [("", word) for word in each_conjunct(head.children("dobj", "dative"))] + _prepositions(head)
    return [(link, thing) for link, word in links if (thing := _referent(word)).is_noun]


def _predicate(head: Word, link: str = "") -> str:
    return " ".join(filter(None, [head.lemma, *(particle.text for particle in head.children("prt")[:1]), link]))


def _is_part_of_preposition(noun: Word) -> bool:
    return (
        noun.head is not None
        and noun.head is noun.previous
        and (noun.head.text, noun.text) in _NOUNS_OF_PREPOSITIONS
        and any(word.text == "of" for word in noun.children("prep"))
    )


def _prepositions(head: Word) -> list[Link]:
    pending: list[Link] = []
    for child in head.children():
        if child.role in ("dative", "prep"):
            pending += [(word.text, word) for word in child.with_conjuncts()]
        elif child.text in ("close", "next") and child.role in ("acomp", "advmod", "amod"):
            pending += [(f"{child.text} {word.text}", word) for word in child.children("prep")]
        elif child.role in ("advmod", "prt"):
            pending += [(word.text, word) for word in child.children("prep")]
    links = []
    for name, preposition in pending:
        for thing in preposition.children("pobj"):
            if _is_part_of_preposition(thing):
                pending += [
                    (f"{name} {thing.text} of" if word.text == "of" else word.text, word)
                    for word in thing.children("prep")
                ]
            else:
                links += [(name, word) for word in thing.with_conjuncts()]
        for word in preposition.children("prep"):
            pending.append(("out of" if (name, word.text) == ("out", "of") else word.text, word))
    return links


def _referent(word: Word) -> Word:
    """Return the noun that a pronoun stands for: the one nearest to the root that can agree with it."""
    if word.tag in ("WDT", "WP") and word.head and word.head.role == "relcl":
        return word.head.head or word
    if word.tag not in ("PRP", "PRP$"):
        return word
    breadth_first = [word, *word.ancestors()][-1:]
    for noun in breadth_first:
        if noun.is_noun and (word.text in PLURAL_PRONOUNS or not noun.is_plural):
            return noun if noun.position < word.position else word
        breadth_first += noun.children()
    return word
