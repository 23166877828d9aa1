"""What an epoch of each metric costs on MSR-VTT test, for the table in docs/choosing-a-metric.md.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.metric_costs [NAME ...]

These are CPU times on one thread, which other work on the machine disturbs less than it does the time on the clock.
"""

import sys
import time

import torch

from benchmarks.timing import data_folder
from capmetrics_lightning import clear_caches
from capmetrics_lightning.scoring.registry import make_metric
from tests.support.datasets import msrvtt_test

BATCH = 64
WITHOUT_NETWORK = "bleu meteor meteor_2005 rouge_l rouge_n rouge_w rouge_s cider_d cider_plain cider_r wmd wembsim"
WITH_NETWORK = "spice nneval lceval bertscore smurf sentence_similarity fidelity detail"
# The slow metrics get fewer clips, and their times are scaled up.
CLIPS = dict.fromkeys(WITHOUT_NETWORK.split(), 1000) | dict.fromkeys(WITH_NETWORK.split(), 32)
OPTIONS = {"bertscore": {"model": "distilbert-base-uncased"}}


def epoch_costs(name: str, predictions: dict[str, str], references: dict[str, list[str]]) -> list[float]:
    clear_caches()
    metric, ids, count = make_metric(name, **OPTIONS.get(name, {})), sorted(references), CLIPS[name]
    # Other clips load the models and the compiled code.
    metric.evaluate([predictions[clip] for clip in ids[-2:]], [references[clip] for clip in ids[-2:]])
    targets, costs = [references[clip] for clip in ids[:count]], []
    for epoch in range(2):
        # The number keeps a cache from knowing a caption of the epoch before.
        captions = [f"{predictions[clip]} {epoch * count + row}" for row, clip in enumerate(ids[:count])]
        began = time.process_time()
        for start in range(0, count, BATCH):
            metric.update(captions[start : start + BATCH], targets[start : start + BATCH])
        metric.compute()
        metric.reset()
        costs.append((time.process_time() - began) * 1000 / count)
    return costs


def main() -> None:
    torch.set_num_threads(1)
    predictions, references = msrvtt_test(data_folder())
    print("| Metric | Seconds for 1,000 clips, first epoch | Later epochs |\n|---|---:|---:|")
    for name in sys.argv[1:] or CLIPS:
        first, later = (float(f"{cost:.2g}") for cost in epoch_costs(name, predictions, references))
        print(f"| `{name}` | {first:g} | {later:g} |", flush=True)


if __name__ == "__main__":
    main()
