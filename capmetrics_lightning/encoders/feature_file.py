"""A clip's frame features, or its transcript, in a folder that the user names."""

import hashlib
import os
from pathlib import Path

import torch
from torch import Tensor

from capmetrics_lightning.support.array_file import load_arrays, save_arrays
from capmetrics_lightning.support.warning_types import CacheWarning, StorageWarning, warn


class FeatureFile:
    """The safetensors file of a key. It appears atomically, so any number of processes can share the folder."""

    def __init__(self, folder: Path, key: str, kind: str, version: int) -> None:
        name = hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()[:32]
        self._path = folder / name[:2] / f"{name}.v{version}.safetensors"
        self._folder, self._kind, self._version = folder, kind, version

    def exists(self) -> bool:
        return os.path.isfile(self._path)  # noqa: PTH113 (Path.is_file raises where access is denied)

    def read(self) -> Tensor | None:
        try:
            arrays, _ = load_arrays(self._path, kind=self._kind, version=self._version)
        except OSError:
            return None
        except ValueError as error:
            warn(StorageWarning, f"Encoding a clip again. {error}", topic=f"damaged in {self._folder}")
            return None
        with torch.inference_mode(False):
            # A process can keep only so many files mapped.
            return torch.from_numpy(arrays["features"].copy())

    def write(self, features: Tensor) -> None:
        try:
            save_arrays(self._path, {"features": features.numpy()}, kind=self._kind, version=self._version, settings={})
        except OSError as error:
            warn(
                CacheWarning,
                f"Cannot write to the feature cache {self._folder} ({type(error).__name__}), so later runs will encode "
                "the videos again. Give cache_dir= a writable folder.",
            )
