"""BERTScore against the authors' bert-score, on MSR-VTT clips with 20 references each.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.bertscore

Both run DistilBERT on the CPU, since under transformers 5 bert-score tokenizes wrongly for RoBERTa.
"""

import sys
import time

import torch
from bert_score import BERTScorer

from benchmarks.timing import data_folder, print_header, print_row
from capmetrics_lightning import BERTScore
from tests.support.datasets import msrvtt_test

MODEL = "distilbert-base-uncased"
CLIPS = 32


def main() -> None:
    predictions, references = msrvtt_test(data_folder())
    clips = sorted(references)
    targets = [references[clip] for clip in clips[:CLIPS]]
    ours, theirs = BERTScore(MODEL), BERTScorer(MODEL, device="cpu")
    print_header("bert-score")
    for epoch in (1, 2):
        # The captions of other clips stand for a model that has changed.
        captions = [predictions[clip] for clip in clips[(epoch - 1) * CLIPS : epoch * CLIPS]]
        start = time.perf_counter()
        expected = torch.stack(theirs.score(captions, targets))
        middle = time.perf_counter()
        scores = ours.score(captions, targets)
        print_row(
            f"BERTScore on DistilBERT, {CLIPS} clips, epoch {epoch}", middle - start, time.perf_counter() - middle
        )
        found = torch.stack([scores["bertscore_precision"], scores["bertscore_recall"], scores["bertscore"]])
        difference = (found - expected).abs().max().item()
        if not difference < 1e-5:
            sys.exit(f"The scores differ by {difference:.2g}.")


if __name__ == "__main__":
    main()
