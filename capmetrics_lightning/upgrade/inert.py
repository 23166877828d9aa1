"""Reading a pickle without importing or calling what it names, and writing it out again."""

import io
import pickle
import re
import uuid
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

_CONTAINERS = {"collections.OrderedDict": OrderedDict, "collections.Counter": Counter}
_CONTAINERS |= {f"__builtin__.{kind.__name__}": kind for kind in (set, frozenset)}
_STORAGE_TYPES = {"Long": "i8", "Int": "i4", "Short": "i2", "Char": "i1", "Byte": "u1", "Double": "f8", "Float": "f4"}


class Stored:
    """Notes how a pickle would have made an object. Each class or function that it names becomes a subclass."""

    module: ClassVar[str]
    name: ClassVar[str]
    arguments: tuple[Any, ...]
    state: Any = None
    is_call = False

    def __new__(cls, *arguments: Any) -> "Stored":
        made = super().__new__(cls)
        vars(made).update(arguments=arguments, appended=[], items=[])
        return made

    def __init__(self, *_: Any) -> None:
        self.is_call = True

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        vars(self)["items"].append((key, value))

    def append(self, item: Any) -> None:
        vars(self)["appended"].append(item)

    def __reduce__(self) -> tuple[Any, ...]:
        make = (type(self), self.arguments) if self.is_call else (__newobj__, (type(self), *self.arguments))
        return *make, self.state, iter(vars(self)["appended"]), iter(vars(self)["items"])


def __newobj__(kind: Any, *arguments: Any) -> Any:
    """Pickle writes a function of this name as its instruction to call ``__new__`` alone."""
    return kind.__new__(kind, *arguments)


@dataclass(frozen=True, eq=False)
class Storage:
    """Stands for the bytes of a tensor, which stay in their member of the archive."""

    persistent_id: tuple[Any, ...]
    read: Callable[[str], bytes]


def read_pickle(content: bytes, read_storage: Callable[[str], bytes]) -> Any:
    """Return built-in values, with a ``Stored`` for every other object."""
    kinds: dict[str, type] = dict(_CONTAINERS)

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type:
            return kinds.setdefault(f"{module}.{name}", type("Stored", (Stored,), {"module": module, "name": name}))

        def persistent_load(self, persistent_id: Any) -> Storage:
            return Storage(persistent_id, read_storage)

    return Unpickler(io.BytesIO(content)).load()


def write_pickle(content: Any, replace: Callable[[Stored], Any]) -> bytes:
    """Undo ``read_pickle``. ``replace`` gives the ``__reduce__`` of each ``Stored``."""
    # A pickler writes only names that it can import. So they go out as marked ids, which are then put right.
    mark, written = uuid.uuid4().hex, io.BytesIO()

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            if isinstance(value, type) and issubclass(value, Stored):
                return f"{mark}{value.module}\n{value.name}\n"
            return value.persistent_id if isinstance(value, Storage) else None

        def reducer_override(self, value: Any) -> Any:
            return replace(value) if isinstance(value, Stored) else NotImplemented

    Pickler(written, protocol=2).dump(content)
    marked_id = re.compile(rb"X.{4}%s([^\n]*\n[^\n]*\n)(?:q.|r.{4})Q" % mark.encode(), re.DOTALL)
    return marked_id.sub(rb"c\1", written.getvalue())


def real(value: Any) -> Any:
    """Return nested containers with real paths and arrays in the place of stored ones."""
    if type(value) is dict:
        return {key: real(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(real, value))
    if isinstance(value, Stored) and value.module.startswith("pathlib"):
        return Path(*value.arguments)
    if isinstance(value, Stored) and value.module.startswith("numpy") and value.name == "_reconstruct":
        _, shape, dtype, is_fortran, content = value.state
        flat = np.frombuffer("".join(content.arguments[:1]).encode("latin1"), dtype.state[1] + dtype.arguments[0])
        return flat.reshape(shape, order="F" if is_fortran else "C")
    return value


def tensor_values(tensor: Stored) -> Any:
    """Return a stored tensor as an array."""
    storage, offset, shape, strides = tensor.arguments[:4]
    _, kind, key = storage.persistent_id[:3]
    dtype = np.dtype(_STORAGE_TYPES[kind.name.removesuffix("Storage")])
    steps = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(shape, dtype, storage.read(key), offset * dtype.itemsize, steps).copy()
