"""A lab's own metrics, written from public names alone."""

from pathlib import Path

import torch

from capmetrics_lightning import Batch, CaptionMetric, Measured, Requirements


def shared_words(caption, references):
    return len(set(caption.split()) & set(" ".join(references).split()))


def sizes(caption):
    return {"words": len(caption.split()), "spaces": caption.count(" ")} if caption else None


class Letters(CaptionMetric):
    """Letters in the captions over letters in their first references."""

    registry_name = "letters"

    def __init__(self, scale: float = 1, **kwargs):
        super().__init__(settings={"scale": scale}, **kwargs)
        self.scale = scale

    def measure(self, batch: Batch) -> Measured:
        pairs = zip(batch.captions, batch.references, strict=True)
        rows = [[self.scale * len(caption), len(references[0])] for caption, references in pairs]
        return Measured(torch.tensor(rows, dtype=torch.float64, device=self.work_device))

    @staticmethod
    def reduce(totals, count):
        return totals[..., :1] / totals[..., 1:]


class KnownWords(CaptionMetric):
    registry_name = "known_words"
    needs_references = False
    can_be_fitted = True
    requirements = Requirements(packages=("a_package_that_is_not_installed",))

    def __init__(self, weights: str | None = None):
        super().__init__()
        self.words = set(Path(weights).read_text().split()) if weights else set()

    def fit(self, references, **options):
        self.words = {word for texts in references.values() for text in texts for word in text.split()}

    def save(self, path):
        Path(path).write_text(" ".join(self.words))

    def measure(self, batch):
        return Measured(torch.tensor([[len(self.words & set(caption.split()))] for caption in batch.captions]))
