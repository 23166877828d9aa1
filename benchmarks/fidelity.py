"""An epoch of Fidelity on MSR-VTT test, against BERTScore with DistilBERT, on two threads.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.fidelity [CLIPS]

Each epoch has captions that neither metric has seen, so only the references' features are used again. All
2990 clips take about 25 minutes.
"""

import sys

import torch

from benchmarks.timing import data_folder, print_header, print_row, seconds
from capmetrics_lightning import BERTScore, CaptionMetric, Fidelity
from tests.support.datasets import msrvtt_test

BATCH = 64
CLIPS = 300


def run_epoch(metric: CaptionMetric, captions: list[str], references: list[list[str]]) -> None:
    for start in range(0, len(captions), BATCH):
        metric.update(captions[start : start + BATCH], references[start : start + BATCH])
    metric.compute()
    metric.reset()


def main() -> None:
    torch.set_num_threads(2)
    predictions, references = msrvtt_test(data_folder())
    clips = sorted(references)[: int(sys.argv[1]) if sys.argv[1:] else CLIPS]
    targets = [references[clip] for clip in clips]
    # A model repeats itself between clips and epochs, which a cache would profit from. The number prevents that.
    epochs = [[f"{predictions[clip]} {epoch * len(clips) + row}" for row, clip in enumerate(clips)] for epoch in (0, 1)]
    ours, theirs = Fidelity(), BERTScore("distilbert-base-uncased")
    print_header("BERTScore")
    for number, captions in enumerate(epochs, 1):
        peer = seconds(lambda: run_epoch(theirs, captions, targets))  # noqa: B023 (called at once)
        own = seconds(lambda: run_epoch(ours, captions, targets))  # noqa: B023
        print_row(f"Fidelity, {len(clips)} clips, epoch {number}", peer, own)


if __name__ == "__main__":
    main()
