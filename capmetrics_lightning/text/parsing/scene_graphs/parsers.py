"""Our scene-graph parser or the user's, behind one cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from capmetrics_lightning.support.function_names import identify
from capmetrics_lightning.support.memory_cache import MemoryCache
from capmetrics_lightning.text.parsing.scene_graphs.graph import SceneTuple
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import dependencies, installed_version
from capmetrics_lightning.text.parsing.scene_graphs.rules import scene_tuples

ParserFunction = Callable[[str], Iterable[Sequence[str]]]
Parse = tuple[SceneTuple, ...]

_parses: MemoryCache[tuple[str, str], Parse] = MemoryCache(
    2**28, lambda key, parse: 300 + len(key[1]) + 120 * len(parse)
)


class SceneGraphParser(ABC):
    """Turns tokenized captions into tuples, each distinct caption once.

    Attributes:
        name: What a signature shows.
        identity: Differs between any two parsers that may give different tuples.
        lasting_identity: The name where that is enough to find the parser again, and otherwise the identity.
    """

    name: str
    identity: str
    lasting_identity: str

    def __call__(self, texts: Sequence[str]) -> list[Parse]:
        keys = [(self.identity, text) for text in texts]
        return _parses.get_many(
            keys, lambda missing: [self._parse(text) if text.strip() else () for _, text in missing]
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "SceneGraphParser":
        return self

    @abstractmethod
    def _parse(self, text: str) -> Parse:
        """Parse a caption that is not blank."""


class SpacyParser(SceneGraphParser):
    """Our rules on the dependencies of an installed pipeline, which is loaded on first use."""

    def __init__(self, model: str) -> None:
        self._model, self._version = model, installed_version(model)
        self.name = self.identity = self.lasting_identity = f"{model}-{self._version}"

    def _parse(self, text: str) -> Parse:
        return tuple(scene_tuples(dependencies(text, self._model, self._version)))


class CustomParser(SceneGraphParser):
    """The user's function of one caption."""

    def __init__(self, function: ParserFunction) -> None:
        if not callable(function):
            raise TypeError(
                f"parser must be a function from one caption to its tuples, not {function!r:.80}. "
                "To choose a spaCy pipeline, pass model=."
            )
        self._function = function
        self.name, self.identity, self.lasting_identity = identify(function)

    def _parse(self, text: str) -> Parse:
        try:
            found = self._function(text)
            if isinstance(found, str) or hasattr(found, "keys"):
                raise TypeError(f"it returned a {type(found).__name__}")
            tuples = list(map(_checked, found))
        except Exception as error:
            raise ValueError(
                f"The parser {self.name} failed on {text!r:.80}: {error}. It must take one caption and return tuples "
                "of strings: (object,), (object, attribute) or (subject, relation, object)."
            ) from error
        # The order of a set of strings differs between processes, and order decides which synonyms are merged.
        return tuple(sorted(tuples) if isinstance(found, set | frozenset) else tuples)


def _checked(found: object) -> SceneTuple:
    if not (
        isinstance(found, list | tuple)
        and 1 <= len(found) <= 3
        and all(isinstance(part, str) and part.strip() for part in found)
    ):
        raise TypeError(f"it gave {found!r:.80}")
    return tuple(" ".join(part.lower().split()) for part in found)
