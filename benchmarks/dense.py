"""Dense captioning on ActivityNet, beside the protocols written over pycocoevalcap: python -m benchmarks.dense

The predictions are BMT's, against both validation files. A number after the command takes only that many videos.
A first pass includes loading METEOR's data, on both sides. We get batches of 16 videos, as under the callback.
"""

import math
import sys
import time
import warnings
from functools import partial

from pycocoevalcap.meteor.meteor import Meteor

from benchmarks.timing import data_folder, in_new_process, median_seconds, print_header, print_row, seconds
from capmetrics_lightning import Event, EventReferences
from capmetrics_lightning.scoring.registry import make_metrics, metric_class
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer
from tests.support.activitynet import activitynet_events
from tests.support.oracle_dense import plain_dense, plain_paragraph, plain_soda, run_meteor

BATCH_SIZE = 16
PLAIN = {"dense": plain_dense, "soda_c": plain_soda, "paragraph": plain_paragraph}


def our_pass(names: list[str], predictions: dict[str, list[Event]], references: EventReferences) -> dict[str, float]:
    # Each epoch brings new captions, so none may be found tokenized.
    shared_tokenizer("ptb").cache.clear()
    metrics, ids = make_metrics(names), list(predictions)
    for start in range(0, len(ids), BATCH_SIZE):
        batch = ids[start : start + BATCH_SIZE]
        for metric in metrics:
            metric.update([predictions[video] for video in batch], references, ids=batch)
    return {key: score.item() for metric in metrics for key, score in metric.compute().items()}


def first_and_later_pass(names: list[str], videos: int | None) -> tuple[dict[str, float], float, float]:
    """Return the scores, and the seconds of a process's first pass and of a later one."""
    import numba  # noqa: F401 (imports are not timed)

    warnings.simplefilter("ignore")
    for name in names:
        metric_class(name)
    predictions, files = activitynet_events(data_folder(), videos)
    work = partial(our_pass, names, predictions, EventReferences(*files))
    start = time.perf_counter()
    scores = work()
    return scores, time.perf_counter() - start, median_seconds(work, 3)


def main() -> None:
    videos = int(sys.argv[1]) if sys.argv[1:] else None
    predictions, files = activitynet_events(data_folder(), videos)
    # Compiled code and the index of paraphrases are made once on a machine.
    in_new_process(first_and_later_pass, list(PLAIN), 10)
    jar = Meteor()
    loading = seconds(partial(run_meteor, jar, ["a dog"], [["a cat"]]))
    expected, theirs = {}, {}
    for name, plain in PLAIN.items():
        start = time.perf_counter()
        expected |= plain(jar, predictions, files)
        theirs[name] = time.perf_counter() - start

    print_header("Plain version")
    for names in (["dense"], ["soda_c"], ["paragraph"], list(PLAIN)):
        scores, first, later = in_new_process(first_and_later_pass, names, videos)
        for key, score in scores.items():
            assert math.isclose(score, expected[key], rel_tol=0, abs_tol=1e-9), key
        label, total = ", ".join(f"`{name}`" for name in names), sum(theirs[name] for name in names)
        print_row(f"{label}, a process's first pass", loading + total, first)
        print_row(f"{label}, a later epoch", total, later)


if __name__ == "__main__":
    main()
