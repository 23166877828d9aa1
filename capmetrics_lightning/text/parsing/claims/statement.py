"""All that is read from one caption, each distinct caption once."""

from collections.abc import Sequence
from dataclasses import dataclass

from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.parsing.claims.reading import Claim, claims, parse
from capmetrics_lightning.text.parsing.claims.wording import Joint, repeated_words, suspect_joints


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
    keys = [(text, model, version) for text in tokenized]
    return _statements.get_many(keys, lambda missing: [_read(*key) for key in missing])


def _read(text: str, model: str, version: str) -> Statement:
    words = parse(text, model, version)
    found = claims(words)
    terms = [word.lemma for word in words if word.text not in STOP_WORDS]
    terms += [term for claim in found for term in claim.terms]
    return Statement(
        text, found, tuple(dict.fromkeys(terms)), tuple(repeated_words(words)), tuple(suspect_joints(words).values())
    )
