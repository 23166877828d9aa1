"""Importing the optional dependencies late."""

import importlib
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import a module that an extra of this package brings, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which cannot be imported ({error}). "
            f"Install it with: pip install 'capmetrics-lightning[{extra}]'"
        ) from error
