"""The ``df`` option of the forks of pycocoevalcap."""

import os
from pathlib import Path

from capmetrics_lightning.metrics.lexical.frequencies import DocumentFrequencies, FrequenciesChoice

# The pickles of these names are often bare counts, for which the original code assumes this many documents.
_COCO_VAL_NAMES = ("coco-val", "coco-val-df")
_COCO_VAL_IMAGES = 40504


def find_frequencies(df: FrequenciesChoice) -> FrequenciesChoice:
    """Return the ``frequencies=`` that ``df`` stands for."""
    if isinstance(df, DocumentFrequencies) or df == "corpus":
        return df
    by_name = Path("data", f"{os.fspath(df)}.p")
    path = by_name if by_name.is_file() else Path(df)
    if path.is_file():
        if path.suffix == ".safetensors":
            return path
        return DocumentFrequencies.from_pickle(path, documents=_COCO_VAL_IMAGES if df in _COCO_VAL_NAMES else None)
    if df in _COCO_VAL_NAMES:
        return "coco-val"
    raise FileNotFoundError(f"df={os.fspath(df)!r} is not 'corpus', and neither {by_name} nor {path} is a file.")
