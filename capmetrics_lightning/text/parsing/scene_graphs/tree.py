"""A dependency tree that can be rearranged, with Penn tags and the roles of spaCy's English pipelines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

# A word's text, lemma, tag, role and the position of its head. A root is its own head.
Token = tuple[str, str, str, str, int]


@dataclass(eq=False, repr=False)
class Word:
    """A node of the tree. ``quantifier`` is set on the X of a collapsed "Q of X"."""

    position: int
    text: str
    lemma: str
    tag: str
    role: str
    head: "Word | None" = None
    previous: "Word | None" = None
    quantifier: str | None = None
    _children: list["Word"] = field(default_factory=list)

    @property
    def is_noun(self) -> bool:
        return self.tag.startswith("NN")

    @property
    def is_plural(self) -> bool:
        return self.tag in ("NNS", "NNPS")

    @property
    def is_verb(self) -> bool:
        return self.tag.startswith("VB")

    def children(self, *roles: str) -> list["Word"]:
        """Return the dependents with one of these roles, or else all, from left to right."""
        return [child for child in self._children if not roles or child.role in roles]

    def with_conjuncts(self) -> list["Word"]:
        """Return this word and those that are joined to it by "and" or "or"."""
        found = [self]
        for word in found:
            found += word.children("conj")
        return found

    def ancestors(self) -> Iterator["Word"]:
        word = self.head
        while word is not None:
            yield word
            word = word.head

    def attach(self, head: "Word | None", role: str) -> None:
        """Move this word, with all below it, unless that would make a cycle."""
        if head is not None and (head is self or self in head.ancestors()):
            return
        if self.head is not None:
            self.head._children.remove(self)
        self.head, self.role = head, role
        if head is not None:
            head._children.append(self)
            head._children.sort(key=lambda child: child.position)

    def take_place_of(self, ancestor: "Word") -> None:
        """Take over the head, role and dependents of an ancestor, which is left on its own."""
        self.attach(ancestor.head, ancestor.role)
        for child in ancestor.children():
            child.attach(self, child.role)
        ancestor.attach(None, "")


def make_tree(tokens: Sequence[Token]) -> list[Word]:
    """Return the words of a parsed caption, in order."""
    words = [Word(position, *token[:4]) for position, token in enumerate(tokens)]
    for word, token in zip(words, tokens, strict=True):
        word.previous = words[word.position - 1] if word.position else None
        word.attach(words[token[4]], word.role)
    return words


def each_conjunct(words: Sequence[Word]) -> list[Word]:
    """Return the words, each followed by those that are joined to it."""
    return [conjunct for word in words for conjunct in word.with_conjuncts()]
