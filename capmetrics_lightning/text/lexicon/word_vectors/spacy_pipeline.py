"""The word vectors of a spaCy pipeline. spaCy itself is imported only to index them."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from capmetrics_lightning.data.formats.loading import naming_file
from capmetrics_lightning.support.array_file import Arrays
from capmetrics_lightning.support.extras import how_to_install
from capmetrics_lightning.text.lexicon.word_vectors.table import VectorTable, build_index, stored_index


def find_pipeline(name: str) -> Path:
    """Return the folder of an installed pipeline, or of one that ``nlp.to_disk`` wrote."""
    if find_spec("spacy") is None:
        raise ImportError(
            f"spaCy's word vectors need spaCy. {how_to_install('semantic')} && python -m spacy download {name}"
        )
    package = find_spec(name) if name.isidentifier() else None
    folder = Path(package.origin).parent if package and package.origin else Path(name).expanduser()
    found = [*folder.glob("vocab/strings.json"), *folder.glob("*/vocab/strings.json")]
    if len(found) != 1 and name.isidentifier():
        raise ImportError(f"The spaCy pipeline {name} is not installed. Run: python -m spacy download {name}")
    if len(found) != 1:
        raise FileNotFoundError(f"{folder} is not the folder of one spaCy pipeline.")
    return found[0].parents[1].resolve()


def pipeline_files(folder: Path) -> list[Path]:
    """Return the files that the vectors are read from."""
    files = [folder / "vocab" / name for name in ("vectors", "key2row", "strings.json")]
    if not all(file.is_file() for file in files):
        raise _no_vectors(folder)
    return files


def open_pipeline(folder: Path) -> VectorTable:
    """Map a pipeline's vectors into memory."""
    files = pipeline_files(folder)
    with naming_file(files[0]):
        matrix = np.load(files[0], mmap_mode="r", allow_pickle=False)
    if not matrix.size:
        raise _no_vectors(folder)

    def build() -> Arrays:
        from spacy.vocab import Vocab

        vocabulary = Vocab().from_disk(folder / "vocab", exclude=["lookups"])
        if vocabulary.vectors.mode != "default":
            raise ValueError(f"{folder} has vectors of subwords (floret), not of words. Use a file of word vectors.")
        if not np.isfinite(matrix).all():
            raise ValueError(f"{files[0]} holds something other than finite numbers. Install the pipeline again.")
        entries = ((vocabulary.strings[key].encode(), row) for key, row in vocabulary.vectors.key2row.items())
        return build_index(entries, (file.read_bytes() for file in files[:2]))

    meta = json.loads((folder / "meta.json").read_bytes())
    title = f"{meta['lang']}_{meta['name']}-{meta['version']}"
    return VectorTable(stored_index(files, build), lambda row: np.array(matrix[row], dtype=np.float32), title)


def _no_vectors(folder: Path) -> ValueError:
    return ValueError(f"The spaCy pipeline in {folder} has no word vectors. Use one whose name ends in _md or _lg.")
