"""All that is read from one caption, each distinct caption once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.parsing.claims.reading import Claim, claims, parse_each
from capmetrics_lightning.text.parsing.claims.wording import Joint, repeated_words, suspect_joints
from capmetrics_lightning.text.parsing.scene_graphs.tree import Word


@dataclass(frozen=True, slots=True)
class Statement:
    """A tokenized caption.

    Attributes:
        terms: The lemmas of its content words, and the words of its claims.
        repeated: The words that say again what it has said.
        suspect: Neighbouring words that English does not put together.
    """

    text: str
    claims: tuple[Claim, ...]
    terms: tuple[str, ...]
    repeated: tuple[str, ...]
    suspect: tuple[Joint, ...]


_statements: MemoryCache[tuple[str, str, str], Statement] = MemoryCache(
    2**29, lambda _, statement: 500 + 20 * len(statement.text) + 150 * len(statement.claims)
)


def read_statements(tokenized: Sequence[str], model: str, version: str) -> list[Statement]:
    """Parse captions with one of spaCy's pipelines."""

    def read(missing: list[tuple[str, str, str]]) -> Iterable[Statement]:
        texts = [key[0] for key in missing]
        return map(_read, texts, parse_each(texts, model, version))

    return _statements.get_many([(text, model, version) for text in tokenized], read)


def _read(text: str, words: list[Word]) -> Statement:
    found = claims(words)
    terms = [word.lemma for word in words if word.text not in STOP_WORDS]
    terms += [term for claim in found for term in claim.terms]
    return Statement(
        text, found, tuple(dict.fromkeys(terms)), tuple(repeated_words(words)), tuple(suspect_joints(words).values())
    )
