"""Named arrays in a safetensors file with a format name, a version and a checksum."""

import errno
import json
import sys
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from capmetrics_lightning.support.atomic import replacing
from capmetrics_lightning.support.storage import PathLike, exists, is_folder, local_copy

Arrays = dict[str, NDArray[Any]]


def checksum(arrays: Mapping[str, NDArray[Any]], settings: Mapping[str, Any]) -> str:
    """Return eight hexadecimal digits that depend on all the contents."""
    crc = zlib.crc32(json.dumps(settings, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(np.ascontiguousarray(array).data, crc)
    return f"{crc:08x}"


def save_arrays(
    path: PathLike, arrays: Mapping[str, NDArray[Any]], *, kind: str, version: int, settings: Mapping[str, Any]
) -> None:
    """Write the arrays atomically, with ``settings`` as JSON beside them."""
    header = {
        "kind": kind,
        "version": str(version),
        "settings": json.dumps(settings),
        "checksum": checksum(arrays, settings),
    }
    with replacing(path) as scratch:
        try:
            save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, scratch, header)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error


def load_arrays(path: PathLike, *, kind: str, version: int) -> tuple[Arrays, dict[str, Any]]:
    """Map the arrays of a file into memory, and return them with its settings.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The file is damaged, of another kind, or of a version after ``version``.
    """
    if not exists(path) or is_folder(path):
        raise FileNotFoundError(errno.ENOENT, f"No {kind} file here", str(path))
    try:
        # The torch reader maps the file, whereas the NumPy one copies it. That is still quicker than importing torch.
        framework = "pt" if "torch" in sys.modules else "np"
        with local_copy(path) as local, safe_open(local, framework=framework, device="cpu") as file:
            header = file.metadata() or {}
            if header.get("kind") != kind:
                raise ValueError(f"{path} is not a {kind} file.")
            if header.get("version") not in [str(known) for known in range(1, version + 1)]:
                raise ValueError(
                    f"{path} has format version {header.get('version')!r} and this release reads version {version}. "
                    "Upgrade capmetrics_lightning."
                )
            arrays = {name: np.asarray(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118 (not a mapping)
        settings = json.loads(header.get("settings", ""))
    except (SafetensorError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged or is not a {kind} file ({error}).") from error
    if checksum(arrays, settings) != header.get("checksum"):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum.")
    return arrays, settings
