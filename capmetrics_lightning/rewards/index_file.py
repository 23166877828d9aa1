"""A weighted index as named arrays: for its file, and for moving it to a device."""

from collections.abc import Mapping

import torch
from torch import Tensor

from capmetrics_lightning.kernels.ngrams import NgramIndex
from capmetrics_lightning.kernels.reference_set import ReferenceLayout
from capmetrics_lightning.kernels.tfidf import FrequencyTable, WeightedIndex
from capmetrics_lightning.metrics.lexical.base import USUAL_ORDER

KIND = "CIDEr-D reward"
# Users keep these files: a change to the arrays needs a new version, and a reader for the old one.
VERSION = 1

_INDEX_ARRAYS = (
    "keys",
    "orders",
    "clip_counts",
    "entry_codes",
    "entry_bounds",
    "entry_max_counts",
    "posting_references",
    "posting_counts",
)


def to_tensors(weighted: WeightedIndex) -> dict[str, Tensor]:
    index, table = weighted.index, weighted.table
    tensors = {name: getattr(index, name) for name in _INDEX_ARRAYS}
    tensors |= {"lengths": index.layout.lengths, "counts": index.layout.counts, "inverse_norms": weighted.inverse_norms}
    if not weighted.has_own_frequencies:
        documents = torch.tensor([table.documents], device=table.keys.device)
        tensors |= {"table_keys": table.keys, "table_counts": table.counts, "table_documents": documents}
    return tensors


def from_tensors(tensors: Mapping[str, Tensor]) -> WeightedIndex:
    layout = ReferenceLayout.of(tensors["lengths"], tensors["counts"])
    index = NgramIndex(layout, USUAL_ORDER, **{name: tensors[name] for name in _INDEX_ARRAYS})
    table = FrequencyTable.of(index)
    if "table_keys" in tensors:
        table = FrequencyTable(tensors["table_keys"], tensors["table_counts"], int(tensors["table_documents"]))
    return WeightedIndex(index, table, tensors["inverse_norms"])
