"""A validation pass over MSR-VTT test, beside pycocoevalcap and bleuscore: python -m benchmarks.validation

We get raw captions in batches of 64, as under the callback. The peers get everything at once.
"""

import math
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import Any

import bleuscore
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from benchmarks.timing import (
    data_folder,
    in_new_process,
    median_seconds,
    peak_megabytes,
    print_header,
    print_row,
    seconds,
)
from capmetrics_lightning import CaptionEvaluator, CaptionMetric, References
from capmetrics_lightning.scoring.names import DEFAULT_METRICS
from capmetrics_lightning.scoring.registry import make_metrics, metric_class
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer
from tests.callbacks.scripted import Scripted, loader, make_trainer
from tests.support.datasets import msrvtt_test

BATCH_SIZE = 64
COUNTING = ("bleu", "rouge_l", "cider_d")


def updated(names: Sequence[str], predictions: dict[str, str], references: References) -> list[CaptionMetric]:
    # Each epoch brings new captions, so none may be found tokenized.
    shared_tokenizer("ptb").cache.clear()
    metrics, ids = make_metrics(names), list(predictions)
    for start in range(0, len(ids), BATCH_SIZE):
        batch = ids[start : start + BATCH_SIZE]
        captions = [predictions[name] for name in batch]
        for metric in metrics:
            metric.update(captions, references, ids=batch)
    return metrics


def our_pass(names: Sequence[str], predictions: dict[str, str], references: References) -> list[float]:
    results = [metric.compute() for metric in updated(names, predictions, references)]
    return [(result["bleu_4"] if isinstance(result, dict) else result).item() for result in results]


def first_and_later_pass(names: Sequence[str], copies: int = 1) -> tuple[float, float, float]:
    """Return the seconds of a process's first pass and of a later one, and the megabytes that they add."""
    for name in names:
        metric_class(name)
    import numba  # noqa: F401 (imports are not timed)

    imports = peak_megabytes()
    predictions, references = msrvtt_test(data_folder())
    if copies > 1:
        # A word of its own keeps a copy from being found in any cache.
        marks = [f"copy{number}" for number in range(copies)]
        predictions = {name + mark: f"{text} {mark}" for mark in marks for name, text in predictions.items()}
        references = {
            name + mark: [f"{text} {mark}" for text in clip] for mark in marks for name, clip in references.items()
        }
    first = seconds(lambda: our_pass(names, predictions, References(references)))
    later = median_seconds(partial(our_pass, names, predictions, References(references)), 5)
    return first, later, peak_megabytes() - imports


def callback_seconds(predictions: dict[str, str], references: References) -> float:
    """Time ``Trainer.validate`` on a model that has its captions at hand."""
    batches = loader([{"ids": name, "captions": caption} for name, caption in predictions.items()], BATCH_SIZE)
    with tempfile.TemporaryDirectory() as folder:
        trainer = make_trainer(folder, CaptionEvaluator(references))

        def epoch() -> None:
            shared_tokenizer("ptb").cache.clear()
            trainer.validate(Scripted(), batches, verbose=False)

        return median_seconds(epoch, 7)


def their_tokenizing(predictions: dict[str, str], references: dict[str, list[str]]) -> tuple[Any, Any]:
    gts = {name: [{"caption": text} for text in clip] for name, clip in references.items()}
    res = {name: [{"caption": text}] for name, text in predictions.items()}
    return PTBTokenizer().tokenize(gts), PTBTokenizer().tokenize(res)


def main() -> None:
    predictions, raw_references = msrvtt_test(data_folder())
    references = References(raw_references)
    scores = dict(zip(DEFAULT_METRICS, our_pass(DEFAULT_METRICS, predictions, references), strict=True))

    gts, res = their_tokenizing(predictions, raw_references)
    tokenizing = median_seconds(partial(their_tokenizing, predictions, raw_references), 3)
    meteor = []
    cold_meteor = seconds(lambda: (meteor.append(Meteor()), meteor[0].compute_score(gts, res)))
    peers = {
        "bleu": lambda: Bleu(4).compute_score(gts, res, verbose=0)[0][3],
        "meteor": lambda: meteor[0].compute_score(gts, res)[0],
        "rouge_l": lambda: Rouge().compute_score(gts, res)[0],
        "cider_d": lambda: Cider().compute_score(gts, res)[0],
    }
    print_header("Peer")
    theirs = {}
    for name, peer in peers.items():
        assert math.isclose(peer(), scores[name], abs_tol=1e-9), name
        theirs[name] = median_seconds(peer, 3)
        ours = median_seconds(partial(our_pass, [name], predictions, references), 15)
        print_row(f"`{name}`, references prepared; pycocoevalcap's scorer alone", theirs[name], ours)

    rust = partial(bleuscore.compute, list(gts.values()), [res[name][0] for name in gts], 4, False, "closest")
    ours = median_seconds(partial(our_pass, ["bleu"], predictions, references), 15)
    print_row("`bleu`, references prepared; bleuscore (Rust)", median_seconds(rust, 15), ours)

    counting = tokenizing + sum(theirs[name] for name in COUNTING)
    first, _, _ = in_new_process(first_and_later_pass, COUNTING)
    print_row("`bleu`, `rouge_l` and `cider_d`, a process's first pass", counting, first)
    first, later, memory = in_new_process(first_and_later_pass, DEFAULT_METRICS)
    print_row("The four default metrics, a process's first pass", counting + cold_meteor, first)
    print_row("The four default metrics, a later epoch", counting + theirs["meteor"], later)
    whole = callback_seconds(predictions, references)
    print_row("A later epoch under the callback, with Lightning and saved files", counting + theirs["meteor"], whole)

    print(f"\nThe four default metrics need {memory:.0f} MB above the imports.")
    tenfold = in_new_process(first_and_later_pass, DEFAULT_METRICS, 10)
    growth = [many / few for many, few in zip(tenfold, (first, later, memory), strict=True)]
    print("Ten times the clips take {:.1f}× the time at first, {:.1f}× later, and {:.1f}× the memory.".format(*growth))


if __name__ == "__main__":
    main()
