"""The smallest learned metric: a bag of words that tells human captions from machine ones."""

import torch
from torch import nn

from capmetrics_lightning.metrics.learned.base import LearnedMetric
from capmetrics_lightning.metrics.learned.training import Schedule, TrainingTask, shuffled_batches
from capmetrics_lightning.scoring.measured import Measured

HUMAN = {f"clip{n}": [f"a {noun} leaps", f"the {noun} dozes"] for n, noun in enumerate(["dog", "cat", "fox", "hen"])}
MACHINE = {name: captions[0].replace("leaps", "is is") for name, captions in HUMAN.items()}


class WordCounter(LearnedMetric):
    registry_name = "word_counter"
    needs_references = False
    machine_captions_are = "required"
    schedule = Schedule(epochs=20, batch_size=4, learning_rate=0.05, decay=0.99, max_gradient_norm=1.0)
    free_settings = ("scale",)

    def __init__(self, *, weights=None, width=4, scale=1, **kwargs):
        self.width, self.scale = width, scale
        options = {"width": width, "scale": scale}
        super().__init__(weights=weights, options=options, settings=options, **kwargs)

    def _build(self, layout):
        layers = nn.Linear(len(layout["vocabulary"]), self.width), nn.Dropout(0.1), nn.Linear(self.width, 1)
        network = nn.Sequential(*layers)
        network.register_buffer("scalar", torch.tensor(1.0))
        return network

    def _training_task(self, data, rng):
        human = [caption for clip in data.references for caption in clip]
        machine = [caption for clip in data.machine_captions for caption in clip]
        vocabulary = sorted({word for caption in human + machine for word in caption.split()})
        counts = self._counts(human + machine, vocabulary)
        labels = torch.tensor([[1.0]] * len(human) + [[0.0]] * len(machine))
        return TrainingTask(
            batches=lambda size: ((counts[rows], labels[rows]) for rows in shuffled_batches(len(labels), size, rng)),
            loss=lambda network, batch: nn.functional.binary_cross_entropy_with_logits(network(batch[0]), batch[1]),
            layout={"vocabulary": vocabulary},
        )

    def measure(self, batch):
        with self._network() as network:
            return Measured(self.scale * network(self._counts(batch.captions, self._layout["vocabulary"])).sigmoid())

    def _counts(self, captions, vocabulary):
        rows = [[caption.split().count(word) for word in vocabulary] for caption in captions]
        return torch.tensor(rows, dtype=torch.float32, device=self.work_device)
