"""Our objects in pickles: a call of ``restore`` with a public name, a version, the arguments and plain state.

So ``torch.load`` opens them under its defaults, and no file depends on the layout of the package.
"""

import copy
import inspect
import pkgutil
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, TypeVar

import wrapt

AnyRestorable = TypeVar("AnyRestorable", bound="Restorable")
Class = TypeVar("Class", bound=type)
State = dict[str, Any]

PACKAGE = "capmetrics_lightning"
VERSION = 1
# What is made at once from its arguments. None of these may read a file or import what a string names.
_DATA = {
    "array": "support.pickling:array_of",
    "path": "support.pickling:path_of",
    "CaptionCleaner": "text.cleaning:CaptionCleaner",
    "ClipReferences": "data.references:ClipReferences",
    "Cleaning": "text.cleaning:Cleaning",
    "DocumentFrequencies": "metrics.lexical.frequencies:DocumentFrequencies",
    "Event": "data.events:Event",
    "EventReferences": "data.events:EventReferences",
    "HumanJudgments": "data.judgments:judgments_of",
    "Preference": "data.formats.judgment_records:Preference",
    "RatedCaption": "data.formats.judgment_records:RatedCaption",
    "References": "data.references:references_with_segments",
    "Report": "scoring.report:Report",
    "Segment": "data.event_clips:Segment",
    "Statistics": "scoring.report:Statistics",
    "Tokenizer": "text.tokenizers.choice:shared_tokenizer",
    "VideoSegment": "video.segment:VideoSegment",
}
# Copies of an object share the functions that these arguments give.
_NEVER_COPIED = ("clean", "function", "parser", "tokenizer")

_building = threading.RLock()
is_building_from_file: ContextVar[bool] = ContextVar("is_building_from_file", default=False)


def restore(kind: str, version: int, arguments: Any, state: State) -> Any:
    """Make one of this library's objects from what a pickle holds. Pickles call it, and you need not."""
    if version != VERSION:
        raise ValueError(
            f"The file holds a {kind!r:.40} in format version {version!r:.20}, and this release reads version "
            f"{VERSION}. Upgrade capmetrics_lightning."
        )
    if kind in _DATA:
        return pkgutil.resolve_name(f"{PACKAGE}.{_DATA[kind]}")(*arguments, **state)
    package = sys.modules[PACKAGE]
    found = getattr(package, kind) if kind in package.__all__ else None
    if not (isinstance(found, type) and issubclass(found, Restorable)):
        raise ValueError(f"The file holds a {kind!r:.40}, which is not a class of this release that can be restored.")
    return found._unbuilt(dict(arguments), dict(state))


restore.__module__ = PACKAGE
# Users may import torch after us, and never again call into the library before they load a checkpoint.
wrapt.register_post_import_hook(lambda torch: torch.serialization.add_safe_globals([restore]), "torch")


def brief_in_yaml(kind: Class) -> Class:
    """Have PyYAML write an object as its ``repr``. Loggers dump hyperparameters, which for an index takes minutes."""

    def register(yaml: Any) -> None:
        yaml.add_multi_representer(kind, lambda dumper, value: dumper.represent_str(repr(value)))

    wrapt.register_post_import_hook(register, "yaml")
    return kind


def as_data(kind: str, /, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
    """Return the ``__reduce__`` of one of ``_DATA``, whose arguments must be plain."""
    return restore, (kind, VERSION, arguments, keywords)


class Call:
    """Is pickled as the value of a ``__reduce__``."""

    def __init__(self, reduced: tuple[Any, ...]) -> None:
        self._reduced = reduced

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def plain(value: Any) -> Any:
    """Replace the paths, NumPy values and unusual containers within a value, since ``torch.load`` refuses them."""
    if type(value) in (dict, defaultdict):
        return {plain(key): plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(item if type(item) is str else plain(item) for item in value)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        if not value.shape or value.dtype.hasobject:
            return plain(value.tolist())
        return Call(as_data("array", bytearray(value.tobytes()), value.dtype.str, value.shape))
    if type(value) is range:
        return list(value)
    if isinstance(value, Path):
        return Call(as_data("path", str(value)))
    return set(value) if type(value) is frozenset else value


def array_of(content: bytearray, dtype: str, shape: tuple[int, ...]) -> Any:
    import numpy as np

    return np.frombuffer(content, dtype).reshape(shape)


def path_of(text: str) -> Path:
    return Path(text)


class _Recipe(NamedTuple):
    """The arguments of a constructor; and the saved state, for as long as the object has not been built."""

    arguments: Mapping[str, Any]
    state: State | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Recipe":
        # Where a module that holds both a model and its metric is being copied, the copies belong together.
        copies = {
            name: memo.get(id(value), value) for name, value in self.arguments.items() if name not in _NEVER_COPIED
        }
        return _Recipe({**self.arguments, **copies}, self.state)


@brief_in_yaml
class Restorable:
    """Is pickled as the arguments of its constructor, which runs only when the restored object is first used.

    So opening a checkpoint loads no model, reads no file and contacts no server, and works where those are missing.
    """

    def __new__(cls: type[AnyRestorable], /, *args: Any, **kwargs: Any) -> AnyRestorable:
        made = super().__new__(cls)
        # A user's subclass may have state that we know nothing of.
        if cls.__module__.startswith(f"{PACKAGE}.") and cls.__name__ in sys.modules[PACKAGE].__all__:
            vars(made)["_recipe"] = _Recipe(_by_name(cls, args, kwargs))
        return made

    # What a subclass may change.

    def _save_as(self, **arguments: Any) -> None:
        """Have pickles hold these arguments in place of the given ones, such as the contents of a file."""
        if "_recipe" in vars(self):
            vars(self)["_recipe"] = _Recipe({**vars(self)["_recipe"].arguments, **arguments})

    def _copy_saved_as(self: AnyRestorable, **arguments: Any) -> AnyRestorable:
        """Return a shallow copy, which the caller will change to stand for these arguments."""
        other = copy.copy(self)
        other._save_as(**arguments)
        return other

    def _saved_state(self) -> State:
        """Return what has changed since the object was made, in plain data."""
        return {}

    def _load_saved_state(self, state: State) -> None:
        """Undo ``_saved_state``, after the constructor."""

    @classmethod
    def _rebuild(cls: type[AnyRestorable], arguments: Mapping[str, Any], state: State) -> AnyRestorable:
        made = cls(**arguments)
        made._load_saved_state(state)
        return made

    @classmethod
    def _unbuilt(cls: type[AnyRestorable], arguments: Mapping[str, Any], state: State) -> AnyRestorable:
        made = object.__new__(cls)
        scalars = {name: value for name, value in state.get("scalars", {}).items() if _is_scalar(cls, name, value)}
        vars(made).update(scalars, _recipe=_Recipe(arguments, state))
        return made

    def _saved(self) -> tuple[Mapping[str, Any], State]:
        arguments, state = vars(self)["_recipe"]
        if state is None:
            scalars = {name: value for name, value in vars(self).items() if _is_scalar(type(self), name, value)}
            state = {"scalars": scalars, **self._saved_state()}
        return arguments, state

    # Pickling, copying and the first use.

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if "_recipe" not in vars(self):
            return super().__reduce_ex__(protocol)
        return restore, (type(self).__name__, VERSION, *map(plain, self._saved()))

    def __copy__(self: AnyRestorable) -> AnyRestorable:
        self._ensure_built()
        return _with_attributes(object.__new__(type(self)), _attributes(self))

    def __deepcopy__(self: AnyRestorable, memo: dict[int, Any]) -> AnyRestorable:
        other = memo[id(self)] = object.__new__(type(self))
        # The recipe comes last, when all that it may name has been copied.
        ordered = dict(sorted(_attributes(self).items(), key=lambda item: item[0] == "_recipe"))
        return _with_attributes(other, copy.deepcopy(ordered, memo))

    @property
    def _is_unbuilt(self) -> bool:
        return vars(self).get("_recipe", (None, None))[1] is not None

    def _ensure_built(self) -> None:
        with _building:
            arguments, state = vars(self).get("_recipe", (None, None))
            if state is None:
                return
            if _is_within_safe_load():
                raise ValueError(f"The file tries to use a {type(self).__name__} while it is being loaded.")
            token = is_building_from_file.set(True)
            try:
                built = self._rebuild(arguments, state)
            except AttributeError as error:
                # Python would take it for a missing attribute of this object.
                raise TypeError(f"This {type(self).__name__} cannot be made from what was saved: {error}") from error
            finally:
                is_building_from_file.reset(token)
            vars(self).update(vars(built) | vars(self) | {"_recipe": vars(built)["_recipe"]})

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # Libraries probe for special methods, and that is no use of the object.
            if "_recipe" in vars(self) and not name.startswith("__"):
                self._ensure_built()
                if name in vars(self):
                    return vars(self)[name]
            inherited = getattr(super(), "__getattr__", None)
            return inherited(name) if inherited else object.__getattribute__(self, name)


def _by_name(kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    names = list(inspect.signature(kind.__init__).parameters)[1:] if args else []  # type: ignore[misc]
    given = dict(zip(names, args, strict=False)) | kwargs
    # The caller may go on to change a list. A mapping may be meant to grow, as that of videos is.
    return {name: value.copy() if type(value) in (list, set) else value for name, value in given.items()}


def _is_within_safe_load() -> bool:
    """A file can have torch's unpickler call or probe what it has just restored, and must build nothing that way."""
    return any(
        frame.f_globals.get("__name__", "").startswith("torch._weights_only") for frame, _ in traceback.walk_stack(None)
    )


def _is_scalar(kind: type, name: str, value: Any) -> bool:
    """These are restored at once. Users may have set them, and reading one that the class has too is no first use."""
    is_public = name == "__name__" or not name.startswith("_")
    return is_public and (type(value) in (bool, int, float, str) or (value is None and hasattr(kind, name)))


def _attributes(original: Restorable) -> State:
    return dict(getattr(original, "__getstate__", vars(original).copy)() or {})


def _with_attributes(made: AnyRestorable, attributes: State) -> AnyRestorable:
    getattr(made, "__setstate__", vars(made).update)(attributes)
    return made
