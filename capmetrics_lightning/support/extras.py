"""Importing the optional dependencies late."""

import importlib
from typing import Any


def how_to_install(*extras: str) -> str:
    """Return a sentence that ends in the command. It gives a path, since the package's name is not on PyPI."""
    return f'In your clone of capmetrics_lightning, run: pip install ".[{",".join(extras)}]"'


def import_extra(module: str, extra: str) -> Any:
    """Import a module that an extra of this package brings, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which cannot be imported ({error}). {how_to_install(extra)}"
        ) from error
