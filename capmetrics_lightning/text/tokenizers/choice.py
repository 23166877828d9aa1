"""The ``tokenizer=`` option of a metric, with one shared cache for each choice."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.support.function_names import identify
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.support.pickling import as_data
from capmetrics_lightning.text.tokenizers.language import Language, clip_languages, language_of
from capmetrics_lightning.text.tokenizers.ptb import ptb_tokenize
from capmetrics_lightning.text.tokenizers.unicode_words import chinese_tokenize, unicode_tokenize

TokenizerChoice = str | Callable[[str], str | Sequence[str]]

AUTO = "auto"
_BY_LANGUAGE: dict[int, str] = {
    Language.SPACED: "unicode",
    Language.SPACED_WITH_SIGNS: "unicode",
    Language.CHINESE: "chinese",
    Language.THAI: "unicode",
}
_NAMED: dict[str, Callable[[list[str]], list[str]]] = {
    # Where there are no references to follow, each text goes by its own language.
    AUTO: lambda texts: tokenize_each(
        [_BY_NAME[AUTO].for_language(Language.ENGLISH if text.isascii() else language_of(text)) for text in texts],
        texts,
    ),
    "ptb": ptb_tokenize,
    "unicode": unicode_tokenize,
    "chinese": chinese_tokenize,
    "none": list,
}
_PROBE = "two dogs"

_in_use: "WeakValueDictionary[int, Tokenizer]" = WeakValueDictionary()


class Tokenizer:
    """Turns captions into tokens joined by spaces, each distinct caption once. Get one from ``shared_tokenizer``.

    Attributes:
        name: What a signature shows.
        identity: Differs between any two tokenizers of a process, even two lambdas.
        lasting_identity: The name where that is enough to find the function again, and otherwise the identity.
        cache: The tokens of recent captions.
    """

    def __init__(self, choice: TokenizerChoice) -> None:
        self.choice = choice
        self.cache: MemoryCache[str, str] = MemoryCache(2**27, lambda caption, text: 250 + len(caption) + len(text))
        if isinstance(choice, str):
            self.name = self.identity = self.lasting_identity = choice
            return
        self.name, self.identity, self.lasting_identity = identify(choice)
        self._refuse_batch_function(choice)

    def __call__(self, captions: Sequence[str]) -> list[str]:
        return self.cache.get_many(captions, self.uncached)

    def uncached(self, captions: list[str]) -> list[str]:
        """Tokenize text that will not be seen again."""
        if isinstance(self.choice, str):
            return _NAMED[self.choice](captions)
        return [self._apply(self.choice, caption) for caption in captions]

    def for_language(self, language: int) -> "Tokenizer":
        """Return the tokenizer that ``"auto"`` stands for. Any other returns itself."""
        return _BY_NAME[_BY_LANGUAGE.get(language, "ptb")] if self.name == AUTO else self

    def for_clips(self, clips: Sequence[ClipReferences]) -> list["Tokenizer"]:
        """Return the tokenizer of each clip's references and captions."""
        languages = clip_languages(clips) if self.name == AUTO else ()
        if any(languages):
            return list(map(self.for_language, languages))
        return [self.for_language(Language.ENGLISH)] * len(clips)

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("Tokenizer", self.choice)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tokenizer":
        return self

    def _apply(self, function: Callable[[str], Any], caption: str) -> str:
        try:
            tokens = function(caption)
            # Some segmenters return the blanks between words as tokens.
            return tokens if isinstance(tokens, str) else " ".join(filter(str.strip, _in_order(tokens)))
        except Exception as error:
            raise ValueError(
                f"The tokenizer {self.name} failed on {caption!r:.80}: {error}. "
                "It must take one caption and return a string or a list of strings."
            ) from error

    def _refuse_batch_function(self, function: Callable[[str], Any]) -> None:
        """A function written for a list of captions takes a caption for a list of letters, and does not fail."""
        try:
            tokens = function(_PROBE)
        except Exception:
            return
        if function is not list and isinstance(tokens, list | tuple) and len(tokens) == len(_PROBE):
            raise ValueError(
                f"The tokenizer {self.name} gave one item for each character of {_PROBE!r}, so it seems to expect a "
                "list of captions. It must take one caption. To score characters, pass tokenizer=list."
            )


_BY_NAME: dict[str, Tokenizer] = {name: Tokenizer(name) for name in _NAMED}


def tokenize_each(tokenizers: Sequence[Tokenizer], texts: list[str]) -> list[str]:
    """Give each text to its own tokenizer. Nothing is cached."""
    if len(set(tokenizers)) == 1:
        return tokenizers[0].uncached(texts)
    return [tokenizer.uncached([text])[0] for tokenizer, text in zip(tokenizers, texts, strict=True)]


def is_built_in(name: str) -> bool:
    """Tell whether a ``joint_name`` is of our tokenizers."""
    return all(part in _NAMED for part in name.split("+"))


def joint_name(tokenizers: Iterable[Tokenizer]) -> str:
    """Return what a signature shows for the tokenizers of a set of clips, such as ``chinese+ptb``."""
    return "+".join(sorted({tokenizer.name for tokenizer in set(tokenizers)}))


def _in_order(tokens: Any) -> Any:
    if isinstance(tokens, set | frozenset) or hasattr(tokens, "keys"):
        raise TypeError(f"it returned a {type(tokens).__name__}")
    return tokens


def shared_tokenizer(choice: TokenizerChoice) -> Tokenizer:
    """Return the tokenizer for a name such as ``"ptb"``, or for a function of one caption."""
    given: object = choice
    if given is ptb_tokenize:
        choice = "ptb"
    if not (callable(choice) or (isinstance(choice, str) and choice in _NAMED)):
        raise ValueError(
            f"Unknown tokenizer {choice!r}. Choose 'auto' to follow the references, 'ptb' for English, 'unicode' or "
            "'chinese' for other languages, 'none' for text that is tokenized already, or a function from one "
            "caption to its tokens."
        )
    if isinstance(choice, str):
        return _BY_NAME[choice]
    tokenizer = _in_use.get(id(choice))
    if tokenizer is None:
        tokenizer = _in_use[id(choice)] = Tokenizer(choice)
    return tokenizer
