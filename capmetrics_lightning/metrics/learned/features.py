"""The scores of other metrics that NNEval and LCEval take as input, each computed once for both."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.kernels.rows import Floats
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.counting import BLEU, METEOR, CIDErD, RougeL, RougeN
from capmetrics_lightning.metrics.learned.hwcm import Chains, headword_chains, hwcm
from capmetrics_lightning.metrics.semantic.spice import SPICE
from capmetrics_lightning.metrics.semantic.wembsim import WEmbSim
from capmetrics_lightning.metrics.semantic.wmd import WMD
from capmetrics_lightning.metrics.semantic.word_vector_base import Bags
from capmetrics_lightning.scoring.scorer import unchecked_statistics
from capmetrics_lightning.support.memory_cache import MemoryCache, remembered
from capmetrics_lightning.support.transfer import as_tensor
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_PIPELINE, WordVectors
from capmetrics_lightning.text.lexicon.word_vectors.spacy_pipeline import find_pipeline
from capmetrics_lightning.text.parsing.scene_graphs.pipeline import dependencies, installed_version
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer

BLEUS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4")
PRECISIONS = ("precision_1", "precision_2", "precision_3", "precision_4")
HWCMS = ("hwcm_lemmas_2", "hwcm_lemmas_3", "hwcm_lemmas_4", "hwcm_roles_2", "hwcm_roles_3")

# It bounds the indexes that the counting metrics hold at once.
_SAMPLES_AT_ONCE = 4096

_rows: MemoryCache[Hashable, list[float]] = MemoryCache(2**28, lambda _, row: 300 + 32 * len(row))


class _ShiftedCosine(WEmbSim):
    """One more than the best signed cosine of mean vectors, so that the 0 of a text without words stands for -1."""

    def _compare(self, bags: Bags) -> Floats:
        return np.maximum.reduceat(bags.mean_vector_cosines(undefined=-1), bags.first_pairs) + 1


class Features:
    """Measures features by name, on the CPU. Get one from ``shared_features``.

    Attributes:
        settings: What the values depend on.
    """

    def __init__(self, vectors: WordVectors) -> None:
        # The pipeline of the default vectors also parses, so that one download serves.
        find_pipeline(DEFAULT_PIPELINE)
        self._vectors, self._parser_version = vectors, installed_version(DEFAULT_PIPELINE)
        with torch.device("cpu"):
            meteor, spice, cider = METEOR(), SPICE(model=DEFAULT_PIPELINE), CIDErD(frequencies="coco-val")
            self._bleu, self._cosine = BLEU(), _ShiftedCosine(vectors.source)
            metrics = {
                "meteor": meteor,
                "spice": spice,
                "cider_d": cider,
                "wmd": WMD(vectors.source),
                "rouge_l": RougeL(),
                "recall_1": RougeN(n=1),
            }
        self._groups: dict[tuple[str, ...], Callable[[Batch], Tensor]] = {
            (*BLEUS, *PRECISIONS): self._bleus_and_precisions,
            ("mean_vector_cosine",): lambda batch: _first_score(self._cosine, batch) - 1,
            HWCMS: self._hwcms,
            **{(name,): functools.partial(_first_score, metric) for name, metric in metrics.items()},
        }
        self.settings: dict[str, Any] = {
            "tokenizer": meteor.settings["tokenizer"],
            "vectors": vectors.fingerprint,
            "parser": spice.settings["parser"],
            "frequencies": cider.settings["frequencies"],
            "meteor_data": meteor.settings["data"],
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return shared_features, (self._vectors,)

    def measure(self, names: Sequence[str], batch: Batch) -> Tensor:
        """Return float64 ``[samples, names]``."""
        columns: dict[str, Tensor] = {}
        for group in self._groups:
            if not set(group).isdisjoint(names):
                values = torch.tensor(self._remembered(group, batch), dtype=torch.float64, device="cpu")
                columns |= zip(group, values.reshape(-1, len(group)).T, strict=True)
        return torch.stack([columns[name] for name in names], dim=1)

    def _remembered(self, group: tuple[str, ...], batch: Batch) -> list[list[float]]:
        samples = zip(batch.captions, batch.references, strict=True)
        keys: list[Hashable] = [(group, self._vectors.fingerprint, caption, clip.digest) for caption, clip in samples]
        ids = batch.ids or [str(position) for position in range(len(keys))]

        def measure(missing: list[int]) -> list[list[float]]:
            rows = []
            for start in range(0, len(missing), _SAMPLES_AT_ONCE):
                part = missing[start : start + _SAMPLES_AT_ONCE]
                captions, references = [batch.captions[at] for at in part], [batch.references[at] for at in part]
                rows += self._groups[group](Batch(captions, [ids[at] for at in part], references)).tolist()
            return rows

        return _rows.get_for(range(len(keys)), keys, measure)

    def _bleus_and_precisions(self, batch: Batch) -> Tensor:
        counts = unchecked_statistics(self._bleu, batch)
        matches, ngrams, _ = counts.split(len(BLEUS), dim=1)
        return torch.cat([BLEU.reduce(counts, 1), matches / ngrams.clamp(min=1)], dim=1)

    def _hwcms(self, batch: Batch) -> Tensor:
        @functools.cache
        def chains(text: str) -> tuple[Chains, Chains]:
            # The parse may end in a full stop that the text lacks.
            tree = dependencies(text, DEFAULT_PIPELINE, self._parser_version)[: len(text.split())]
            lemmas, roles, heads = [word[1] for word in tree], [word[3] for word in tree], [word[4] for word in tree]
            return headword_chains(lemmas, heads, 4), headword_chains(roles, heads, 3)

        tokenize, rows = shared_tokenizer("ptb"), []
        for caption, clip in zip(tokenize(batch.captions), batch.references, strict=True):
            kinds = zip(chains(caption), zip(*map(chains, tokenize(clip)), strict=True), strict=True)
            rows.append([score for candidate, references in kinds for score in hwcm(candidate, references)[1:]])
        return torch.tensor(rows, dtype=torch.float64, device="cpu")


@remembered(8)
def shared_features(vectors: WordVectors) -> Features:
    """Return the one set of metrics that measures with these word vectors."""
    return Features(vectors)


def _first_score(metric: CaptionMetric, batch: Batch) -> Tensor:
    return as_tensor(metric.reduce(unchecked_statistics(metric, batch), 1)[:, :1])
