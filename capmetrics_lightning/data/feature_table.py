"""Features that the user computed elsewhere, looked up by a clip's id or by a text."""

import os
import zipfile
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from capmetrics_lightning.support.ids import look_up
from capmetrics_lightning.support.storage import PathLike

FeatureChoice = PathLike | Mapping[Any, Any]

_FORMS = "a mapping, a .safetensors or .npz file, or a folder of .npy files"


class FeatureTable:
    """Float arrays by name. Of a file, only what is asked for is read. ``option`` names the table in messages."""

    def __init__(self, source: FeatureChoice, option: str) -> None:
        self._option = option
        self._source: Path | Mapping[Any, Any]
        if isinstance(source, Mapping):
            self._source = source
        elif isinstance(source, str | os.PathLike):
            self._source = Path(source).expanduser().resolve()
            if not self._source.exists():
                raise FileNotFoundError(f"There is no {self._source}. {option} must be {_FORMS}.")
        else:
            raise TypeError(f"{option} must be {_FORMS}, not {source!r:.80}.")
        self.identity = str(self._source if isinstance(self._source, Path) else id(source))
        self._read  # noqa: B018 (a bad file is reported at once)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_read"}

    def __deepcopy__(self, memo: dict[int, Any]) -> "FeatureTable":
        return self

    def get(self, name: str) -> Tensor | None:
        """Return the checked features of this name, or None."""
        try:
            found = self._read(name)
        except (ValueError, EOFError, zipfile.BadZipFile, SafetensorError) as error:
            raise ValueError(f"Cannot read {name!r:.80} in {self._source} ({error}). Write it again.") from error
        return None if found is None else check_features(found, f"The entry {name!r:.80} of {self._option}")

    @cached_property
    def _read(self) -> Callable[[str], Any]:
        source = self._source
        if isinstance(source, Mapping):
            return lambda name: look_up(source, name)
        if source.is_dir():
            files = {file.stem: file for file in source.glob("*.npy")}
            if not files:
                raise ValueError(f"{source} holds no .npy files. {self._option} must be {_FORMS}.")
            return lambda name: np.load(files[name]) if name in files else None
        try:
            if source.suffix == ".npz":
                return _archive_reader(source)
            file = safe_open(source, framework="pt", device="cpu")
        except (zipfile.BadZipFile, SafetensorError) as error:
            raise ValueError(f"Cannot read {source} ({error}). {self._option} must be {_FORMS}.") from error
        names = set(file.keys())
        return lambda name: file.get_tensor(name) if name in names else None


def check_features(features: Any, subject: str) -> Tensor:
    """Return an array of finite floats, none of whose vectors is padding, as a tensor on the CPU."""
    if isinstance(features, np.ndarray) and features.dtype in (np.float16, np.float32, np.float64):
        features = torch.from_numpy(features.copy())
    if not (isinstance(features, Tensor) and features.is_floating_point() and features.ndim and features.numel()):
        raise ValueError(f"{subject} must be a tensor or array of floats that is not empty, not {features!r:.80}.")
    if not features.isfinite().all():
        raise ValueError(f"{subject} holds NaN or infinity. Compute these features again, in float32.")
    if not (features != 0).any(-1).all():
        raise ValueError(f"{subject} holds a vector of zeros, which has no direction. If that is padding, cut it off.")
    return features.detach().cpu()


def _archive_reader(path: Path) -> Callable[[str], Any]:
    opened = {os.getpid(): zipfile.ZipFile(path)}
    names = set(opened[os.getpid()].namelist())

    def read(name: str) -> Any:
        if f"{name}.npy" not in names:
            return None
        # A fork would share its position in the file with its parent.
        if os.getpid() not in opened:
            opened[os.getpid()] = zipfile.ZipFile(path)
        with opened[os.getpid()].open(f"{name}.npy") as entry:
            return np.lib.format.read_array(entry, allow_pickle=False)

    return read
