"""Finding, loading and running one of spaCy's English pipelines."""

from importlib import metadata
from importlib.util import find_spec
from typing import Any

from capmetrics_lightning.support.extras import how_to_install
from capmetrics_lightning.support.memory_cache import MemoryCache, remembered
from capmetrics_lightning.support.random_state import keeping_random_state
from capmetrics_lightning.text.parsing.scene_graphs.tree import Token

DEFAULT_MODEL = "en_core_web_sm"

_BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}
_FINAL_MARKS = (".", "!", "?")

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
    """Parse tokens that are joined by spaces, as one sentence.

    It takes one caption at a time: in a batch, the rounding of matrix products depends on the other captions, and
    could tip a close decision. A text is parsed once for all who ask.
    """
    return list(_trees.get((text, model, version), lambda: _parse(text, model, version)))


def _parse(text: str, model: str, version: str) -> list[Token]:
    # spaCy stores UTF-8, which has no lone surrogates.
    words = [_BRACKETS.get(word.lower(), word) for word in text.encode(errors="replace").decode().split()]
    if not words:
        return []
    pipeline = _load(model, version)
    from spacy.tokens import Doc

    # The pipelines were trained on running text, and parse better with its capital and full stop.
    words[0] = words[0].capitalize()
    if words[-1] not in _FINAL_MARKS:
        words.append(".")
    starts: list[bool | int | None] = [position == 0 for position in range(len(words))]
    parsed = pipeline(Doc(pipeline.vocab, words=words, sent_starts=starts))
    return [(word.lower_, word.lemma_.lower() or word.lower_, word.tag_, word.dep_, word.head.i) for word in parsed]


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
