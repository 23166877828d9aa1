"""The cosine between the sentence vectors of a caption and its references."""

from typing import Any

import torch

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL, TextEncoder
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.truncation import is_truncated, warn_of_truncation
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.support.progress import with_progress
from capmetrics_lightning.support.storage import PathLike

# It bounds the features held at once when a whole data set comes as one batch.
_SAMPLES_AT_ONCE = 256


class SentenceSimilarity(CaptionMetric):
    """The mean cosine between a caption's sentence vector and those of its references, from -1 to 1.

    A sentence vector is the mean of the last layer's token vectors (Reimers and Gurevych, 2019). Text is encoded as it
    is given. A blank text has the cosine 0 with any other. The corpus score is the mean over captions. It follows
    people's ratings well, and is nearly blind to word order and repetition: ``Fidelity`` is not.

    Args:
        model: An encoder that was trained for mean pooling, as a name on the Hugging Face hub or a folder. Prompts and
            further layers that Sentence Transformers would add to it are not used.
        cache_bytes: The most main memory that features take. Where metrics share a model, the largest holds.
        spill_bytes: The most disk space, for each process, taken by references that do not fit in memory.
        batch_tokens: The most tokens that the model sees at once.
        allow_untrained: Accept a model that is wholly or partly as it was initialised. Its scores mean nothing.
        precision: As for ``CLIPEncoder``.
        name: Replaces ``sentence_similarity`` as the key.

    Example:
        >>> SentenceSimilarity().score(["a person is mopping"], [["a man sweeps the floor"]])  # doctest: +SKIP
    """

    registry_name = "sentence_similarity"
    requirements = Requirements(extras=("semantic",), models=(SENTENCE_MODEL,))

    def __init__(
        self,
        model: PathLike = SENTENCE_MODEL,
        *,
        cache_bytes: int = 2 * 10**9,
        spill_bytes: int = 16 * 10**9,
        batch_tokens: int = 2048,
        allow_untrained: bool = False,
        precision: Precision = "float32",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        encoder = TextEncoder(model, allow_untrained, batch_tokens, cache_bytes, spill_bytes, precision=precision)
        super().__init__(name=name, settings=encoder.signature, **kwargs)
        self.english_only = encoder.is_english
        self._encoder = encoder

    def measure(self, batch: Batch) -> Measured:
        scores, truncated = [], []
        for start in with_progress(range(0, len(batch.captions), _SAMPLES_AT_ONCE), self.name):
            part = slice(start, start + _SAMPLES_AT_ONCE)
            captions, clips = batch.captions[part], batch.references[part]
            encoded = iter(
                self._encoder.sentences([text for clip in clips for text in clip], self.device, lasting=True)
            )
            of_captions = self._encoder.sentences(captions, self.device, lasting=False)
            for caption, own, clip in zip(captions, of_captions, clips, strict=True):
                references = [next(encoded) for _ in clip]
                cosines = (torch.stack([other.vector for other in references]).double() @ own.vector.double()).tolist()
                total = sum(cosine for cosine, text in zip(cosines, clip, strict=True) if text.strip())
                scores.append([max(-1.0, min(total / len(clip), 1.0)) if caption.strip() else 0.0])
                truncated.append(is_truncated(self, own.truncated, (other.truncated for other in references)))
        warn_of_truncation(self, truncated, self._encoder.context_length)
        return Measured(torch.tensor(scores, dtype=torch.float64, device=self.work_device), truncated=truncated)
