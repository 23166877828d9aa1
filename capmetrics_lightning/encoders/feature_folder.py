"""Features of frames, and transcripts, in a folder that the user names."""

import hashlib
import os
from pathlib import Path

import torch
from torch import Tensor

from capmetrics_lightning.support.array_file import load_arrays, save_arrays
from capmetrics_lightning.support.warning_types import CacheWarning, StorageWarning, warn

_KIND = "frame-features"
# Raise it whenever the same file, sampling and model start to give other features.
_VERSION = 1


class FeatureFolder:
    """One safetensors file a key. Files appear atomically, so any number of processes can share the folder."""

    def __init__(self, folder: Path, kind: str = _KIND, version: int = _VERSION) -> None:
        self.folder, self._kind, self._version = folder, kind, version

    def __contains__(self, key: str) -> bool:
        return os.path.isfile(self._path(key))  # noqa: PTH113 (Path.is_file raises where access is denied)

    def get(self, key: str) -> Tensor | None:
        try:
            arrays, _ = load_arrays(self._path(key), kind=self._kind, version=self._version)
        except OSError:
            return None
        except ValueError as error:
            warn(StorageWarning, f"Encoding a clip again. {error}", topic=f"damaged in {self.folder}")
            return None
        # A process can keep only so many files mapped.
        return torch.from_numpy(arrays["features"].copy())

    def put(self, key: str, features: Tensor) -> None:
        arrays = {"features": features.numpy()}
        try:
            save_arrays(self._path(key), arrays, kind=self._kind, version=self._version, settings={})
        except OSError as error:
            warn(
                CacheWarning,
                f"Cannot write to the feature cache {self.folder} ({type(error).__name__}), so later runs will encode "
                "the videos again. Give cache_dir= a writable folder.",
            )

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()[:32]
        return self.folder / name[:2] / f"{name}.v{self._version}.safetensors"
