"""The weighted references of a reward as named arrays, for its file."""

import numpy as np

from capmetrics_lightning.kernels.frequency_table import FrequencyTable
from capmetrics_lightning.kernels.ngram_rows import USUAL_ORDER
from capmetrics_lightning.kernels.rows import Rows, bounds_of
from capmetrics_lightning.kernels.tfidf import WeightedClips
from capmetrics_lightning.support.array_file import Arrays

KIND = "CIDEr-D reward"
# Users keep these files: a change to the arrays needs a new version, and a reader for the old one.
VERSION = 3


def to_arrays(references: WeightedClips, table: FrequencyTable) -> Arrays:
    return {
        "ngrams": references.ngrams.values,
        "ngram_bounds": references.ngrams.bounds,
        "clip_bounds": references.bounds,
        "inverse_norms": references.inverse_norms,
        "table_keys": table.keys,
        "table_counts": table.counts,
        "table_documents": np.array([table.documents]),
    }


def from_arrays(arrays: Arrays) -> tuple[WeightedClips, FrequencyTable]:
    if "ngrams" not in arrays:
        arrays = _from_version_1(arrays)
    ngrams = Rows(arrays["ngrams"], arrays["ngram_bounds"])
    table = FrequencyTable.of(arrays["table_keys"], arrays["table_counts"], int(arrays["table_documents"][0]))
    return WeightedClips(ngrams, arrays["clip_bounds"], arrays["inverse_norms"]), table


def _from_version_1(arrays: Arrays) -> Arrays:
    """Version 1 is an inverted index: an n-gram has an entry for each clip, and that a posting for each reference."""
    clips, counts = len(arrays["counts"]), arrays["posting_counts"]
    grams = (arrays["entry_codes"] // clips).repeat(np.diff(arrays["entry_bounds"])).repeat(counts)
    rows = arrays["posting_references"].repeat(counts).astype(np.int64) * USUAL_ORDER + arrays["orders"][grams]
    return {
        "ngrams": arrays["keys"][grams[rows.argsort(kind="stable")]],
        "ngram_bounds": bounds_of(np.bincount(rows, minlength=len(arrays["inverse_norms"]))),
        "clip_bounds": bounds_of(arrays["counts"]),
        # It holds a table only if that is not the references' own.
        "table_keys": arrays["keys"],
        "table_counts": arrays["clip_counts"],
        "table_documents": np.array([clips]),
        **arrays,
    }
