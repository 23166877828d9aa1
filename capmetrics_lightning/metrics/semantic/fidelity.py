"""Fidelity: whether a caption says what its references say, and who does what to whom."""

from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.text import entailment
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL
from capmetrics_lightning.metrics.remarks import with_remark
from capmetrics_lightning.metrics.semantic.claim_models import ClaimModels
from capmetrics_lightning.metrics.semantic.fidelity_findings import FINDING_KINDS
from capmetrics_lightning.metrics.semantic.fidelity_parts import Parts
from capmetrics_lightning.metrics.semantic.fidelity_reading import (
    DEFAULT_CLASSIFIER,
    FidelityReader,
    paragraph_objection,
    paragraph_remark,
)
from capmetrics_lightning.metrics.stand_ins import name_with_stand_ins
from capmetrics_lightning.metrics.tokenized import TokenizedMetric
from capmetrics_lightning.metrics.truncation import is_truncated, warn_of_truncation
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.text.parsing.scene_graphs import pipeline

# It is part of the names of saved states. Raise `revision` when the scores change.
_DESIGN = 2


class Fidelity(TokenizedMetric):
    """This library's own metric of an English caption against its references, from 0 to 1, with its reasons.

    It is a weighted geometric mean of four parts, times two more. Each has a key, such as ``fidelity_recall``:

    - ``similarity``: the cosine of the caption's sentence vector with the centroid of the references'.
    - ``precision`` and ``recall``: how well content words match, by their vectors in context. Precision also falls
      where a caption says less than two thirds of what a reference does.
    - ``entailment``: whether the closest reference entails the caption or contradicts it.
    - ``consistency``: falls for each action whose roles are swapped, wrong colour or number, and false denial.
    - ``fluency``: falls with repetition, broken grammar, and junk such as tags and symbols.

    ``Report.details`` lists the claims that are supported, contradicted and unsupported, and what most references say
    and the caption omits. Case, punctuation and start and end tokens are ignored. A caption without words scores 0, and
    references without words are left out. The corpus scores are means. It is made for one sentence, and is withheld
    where the references or the captions are paragraphs.

    Args:
        model: The sentence encoder, as for ``SentenceSimilarity``.
        entailment_model: A classifier of natural language inference, as a name on the Hugging Face hub or a folder.
        cache_bytes: The most main memory that features take. Where metrics share a model, the largest holds.
        spill_bytes: The most disk space, for each process, taken by references that do not fit in memory.
        batch_tokens: The most tokens that a model sees at once.
        allow_untrained: Accept a model that is wholly or partly as it was initialised. Its scores mean nothing.
        precision: As for ``CLIPEncoder``.
        name: Replaces the start of the keys. With other models than the default ones, they start with
            ``fidelity_custom``, since the weights and thresholds were chosen for those.

    Raises:
        ImportError: transformers, spaCy or its pipeline ``en_core_web_sm`` is not installed.

    Example:
        >>> Fidelity().evaluate(["a dog is chasing a cat"], [["a cat chases a dog"]]).details  # doctest: +SKIP
    """

    registry_name = "fidelity"
    requirements = Requirements(
        extras=("semantic",),
        pipeline=pipeline.DEFAULT_MODEL,
        models=(SENTENCE_MODEL, entailment.DEFAULT_MODEL),
    )
    english_only = True
    finding_kinds = FINDING_KINDS
    revision = 3

    def __init__(
        self,
        model: PathLike = SENTENCE_MODEL,
        *,
        entailment_model: PathLike = entailment.DEFAULT_MODEL,
        cache_bytes: int = 2 * 10**9,
        spill_bytes: int = 16 * 10**9,
        batch_tokens: int = 2048,
        allow_untrained: bool = False,
        precision: Precision = "float32",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        models = ClaimModels(
            model, entailment_model, allow_untrained, batch_tokens, cache_bytes, spill_bytes, precision=precision
        )
        settings = {"design": _DESIGN, **models.settings}
        super().__init__(tokenizer="ptb", name=name, settings=settings, **kwargs)
        self._reader = FidelityReader(models)
        self._key = name_with_stand_ins(name, self.registry_name, models.stand_ins(DEFAULT_CLASSIFIER))

    @property
    def result_keys(self) -> tuple[str, ...]:
        return self._key, *(f"{self._key}_{part}" for part in Parts._fields)

    def measure(self, batch: Batch) -> Measured:
        compared = self._reader.compare(batch.captions, batch.references, self.device)
        usable = [one if one and one.references else None for one in compared]
        truncated = [bool(one and is_truncated(self, one.is_caption_cut, [one.is_reference_cut])) for one in usable]
        warn_of_truncation(self, truncated)
        rows = [[found.combined(), *found] for found in (one.parts if one else Parts() for one in usable)]
        findings = [
            one.findings({}) if one else self._reader.all_missed(references, self.device)
            for one, references in zip(compared, batch.references, strict=True)
        ]
        explanations = (
            one.explanation(own) if one else "the caption or its references have no words"
            for one, own in zip(usable, findings, strict=True)
        )
        return Measured(
            torch.tensor(rows, dtype=torch.float64, device=self.work_device),
            empty=[one is None for one in compared],
            truncated=truncated,
            details=list(map(with_remark, explanations, map(paragraph_remark, batch.references))),
            findings=findings,
        )

    def _review(self, records: Records, statistics: Tensor) -> None:
        if objection := paragraph_objection(records):
            self._withhold(objection)
