"""Finding, loading and running one of spaCy's English pipelines."""

from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.util import find_spec
from typing import Any

from capmetrics_lightning.support.escaping import replace_surrogates
from capmetrics_lightning.support.extras import how_to_install
from capmetrics_lightning.support.memory_cache import MemoryCache, remembered
from capmetrics_lightning.support.random_state import keeping_random_state
from capmetrics_lightning.text.parsing.scene_graphs.tree import Token

DEFAULT_MODEL = "en_core_web_sm"

_BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}
_FINAL_MARKS = (".", "!", "?")
_TEXTS_AT_ONCE = 64

_trees: MemoryCache[tuple[str, str, str], list[Token]] = MemoryCache(2**28, lambda _, tree: 300 + 330 * len(tree))


def installed_version(model: str) -> str:
    """Return the version of a pipeline without loading it, or raise an ``ImportError`` that says how to get it."""
    if not (isinstance(model, str) and model.startswith("en_") and model.isidentifier()):
        raise ValueError(f"model must name an English spaCy pipeline such as {DEFAULT_MODEL!r}, not {model!r:.80}.")
    download = f"python -m spacy download {model}"
    if find_spec("spacy") is None:
        raise ImportError(f"Parsing needs spaCy. {how_to_install('spice')} && {download}")
    try:
        return metadata.version(model)
    except metadata.PackageNotFoundError:
        raise ImportError(f"Parsing needs spaCy's pipeline {model}. Run: {download}") from None


def dependencies(text: str, model: str, version: str) -> list[Token]:
    """Parse tokens that are joined by spaces, as one sentence. A text is parsed once for all who ask."""
    return dependencies_of_each([text], model, version)[0]


def dependencies_of_each(texts: Sequence[str], model: str, version: str) -> list[list[Token]]:
    """Do ``dependencies`` in batches, which is three times as fast and gives the same trees."""
    keys = [(text, model, version) for text in texts]
    return list(map(list, _trees.get_many(keys, lambda missing: _parse([key[0] for key in missing], model, version))))


def _parse(texts: list[str], model: str, version: str) -> Iterator[list[Token]]:
    pipeline = _load(model, version)
    from spacy.tokens import Doc

    sentences = (
        Doc(pipeline.vocab, words=words, sent_starts=[position == 0 for position in range(len(words))])
        for words in map(_as_running_text, texts)
    )
    for parsed in pipeline.pipe(sentences, batch_size=_TEXTS_AT_ONCE):
        yield [(word.lower_, word.lemma_.lower() or word.lower_, word.tag_, word.dep_, word.head.i) for word in parsed]


def _as_running_text(text: str) -> list[str]:
    """The pipelines were trained on running text, and parse better with its capital and full stop."""
    # spaCy stores UTF-8, which has no lone surrogates.
    words = [_BRACKETS.get(word.lower(), word) for word in replace_surrogates(text).split()]
    return words and [words[0].capitalize(), *words[1:], *["."] * (words[-1] not in _FINAL_MARKS)]


@remembered(8)
def _load(model: str, version: str) -> Any:
    # A metric may have been pickled on another machine.
    if (installed := installed_version(model)) != version:
        raise ValueError(f"The metric was made with {model} {version}, but {installed} is installed. Make it again.")
    with keeping_random_state():
        import spacy

        pipeline = spacy.load(model, exclude=["ner"])
    if absent := sorted({"lemmatizer", "parser", "tagger"}.difference(pipeline.pipe_names)):
        raise ValueError(f"The pipeline {model} has no {' or '.join(absent)}. Use one such as {DEFAULT_MODEL!r}.")
    return pipeline
