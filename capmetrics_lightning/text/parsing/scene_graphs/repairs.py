"""Rewrites that bring spaCy's tree of a caption closer to the one that the original SPICE reads."""

from capmetrics_lightning.text.parsing.scene_graphs import word_lists
from capmetrics_lightning.text.parsing.scene_graphs.tree import Word

_MISTAKEN_FOR_NOUNS = ("ADD", "FW", "JJ", "RB", "UH", "VB", "VBP")


def repair(words: list[Word]) -> None:
    """Rewrite the tree in place."""
    for step in (_mend_word, _free_participle, _make_standing_a_noun, _collapse_amount, _attach_low):
        for word in words:
            step(word)


def _mend_word(word: Word) -> None:
    if word.is_noun and word.text in word_lists.PLURALS_THAT_ARE_LEMMAS:
        word.lemma = word.text
    word.lemma = (word_lists.NOUN_LEMMAS if word.is_noun else word_lists.VERB_LEMMAS).get(word.text, word.lemma)
    is_argument = word.role in ("dobj", "nsubj", "pobj") and word.children("det")
    if is_argument and word.tag in _MISTAKEN_FOR_NOUNS and word.text not in {*word_lists.COLORS, "other"}:
        word.tag = "NN"
    if word.role in ("amod", "nmod") and word.is_noun and word.head and word.head.is_noun:
        word.role = "compound"
    elif word.role in ("compound", "nmod") and (word.is_verb or word.tag.startswith("JJ")):
        word.role = "amod"


def _free_participle(word: Word) -> None:
    """In "a cow grazing on a hill" the cow is the head, not a kind of grazing."""
    noun = word.previous
    if not (word.is_noun and word.text in word_lists.PARTICIPLE_LEMMAS and noun and noun.is_noun):
        return
    if noun in word.children("compound"):
        noun.attach(word.head, word.role)
        for child in word.children():
            if child.position < noun.position:
                child.attach(noun, child.role)
        word.attach(noun, "acl")
        word.tag, word.lemma = "VBG", word_lists.PARTICIPLE_LEMMAS[word.text]


def _make_standing_a_noun(word: Word) -> None:
    """Read "a man standing" as a compound. That is wrong, but the original does it so often that it moves the mean."""
    noun = word.previous
    if (word.text, word.tag) != ("standing", "VBG") or word.children("dobj"):
        return
    if not (noun and noun.is_noun and not noun.is_plural and (word.head is noun or noun.head is word)):
        return
    if word.head is noun:
        word.take_place_of(noun)
    for child in noun.children():
        child.attach(word, child.role)
    noun.attach(word, "compound")
    word.tag, word.lemma = "NN", word.text


def _collapse_amount(amount: Word) -> None:
    """In "a couple of dogs" the dogs take the place of the couple."""
    for of in amount.children("prep"):
        if of.text != "of" or of.previous is not amount or not of.children("pobj"):
            continue
        thing, first = of.children("pobj")[0], amount
        if amount.text in word_lists.AMOUNTS and amount.previous and amount.previous.text in ("a", "an"):
            first = amount.previous
        elif amount.text not in word_lists.BARE_AMOUNTS and not (
            amount.text in word_lists.PARTS and (thing.tag == "PRP" or thing.children("det", "poss"))
        ):
            continue
        thing.take_place_of(amount)
        of.attach(None, "")
        thing.quantifier, amount.tag = first.text, "DT"


def _attach_low(word: Word) -> None:
    """The original's parser tends to hang a phrase on the noun just before it."""
    noun, head = word.previous, word.head
    if not (noun and noun.is_noun and head):
        return
    if word.role in ("acl", "advcl"):
        word.attach(noun, "acl")
    elif word.role == "prep" and (
        head.is_noun or (head.is_verb and head.position < word.position and noun.role == "pobj")
    ):
        word.attach(noun, "prep")
