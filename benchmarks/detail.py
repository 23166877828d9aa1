"""An epoch of DetailScore on DREAM-1K, against BERTScore with DistilBERT, on two threads.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.detail [CLIPS]

An epoch of one short caption prepares the references. The timed one has captions that neither metric has seen.
"""

import sys

import torch

from benchmarks.fidelity import run_epoch
from benchmarks.timing import data_folder, print_header, print_row, seconds
from capmetrics_lightning import BERTScore, CaptionMetric, DetailScore, References, load_predictions

CLIPS = 50


def later_epoch(metric: CaptionMetric, captions: list[str], references: list[list[str]]) -> float:
    run_epoch(metric, ["A dog runs."] * len(captions), references)
    return seconds(lambda: run_epoch(metric, captions, references))


def main() -> None:
    torch.set_num_threads(2)
    path = data_folder() / "long_video/dream_example.jsonl"
    predictions, references = load_predictions(path), References.load(path)
    clips = sorted(references)[: int(sys.argv[1]) if sys.argv[1:] else CLIPS]
    texts = [predictions[clip] for clip in clips], [list(references[clip]) for clip in clips]
    print_header("BERTScore")
    peer, own = (later_epoch(metric, *texts) for metric in (BERTScore("distilbert-base-uncased"), DetailScore()))
    print_row(f"DetailScore, {len(clips)} clips, a later epoch", peer, own)


if __name__ == "__main__":
    main()
