"""Several ranks, many clips and changing subsets, beside our own single process: python -m benchmarks.scale"""

import random
import statistics
import time

import torch

from benchmarks.timing import data_folder, in_new_process, peak_megabytes, print_header, print_row
from benchmarks.validation import COUNTING, our_pass, updated
from capmetrics_lightning import CIDErDReward, References
from capmetrics_lightning.data.coco_distribution import coco_captions
from capmetrics_lightning.scoring.names import DEFAULT_METRICS
from tests.support.datasets import msrvtt_test
from tests.support.ranks import Ranks

RANKS, EPOCHS, MANY_CLIPS = 4, 15, 300_000


def processor_seconds(rank: int, size: int) -> tuple[float, list[float]]:
    """Return the CPU time of all this rank's threads in a later epoch, and the scores."""
    predictions, raw = msrvtt_test(data_folder())
    references, share, times = References(raw), dict(list(predictions.items())[rank::size]), []
    for _ in range(EPOCHS):
        start = time.process_time()
        scores = our_pass(COUNTING, share, references)
        times.append(time.process_time() - start)
    return statistics.median(times), scores


def on_ranks(size: int) -> list[tuple[float, list[float]]]:
    ranks = Ranks(size)
    try:
        return ranks.run(processor_seconds, size)
    finally:
        ranks.stop()


def many_clips() -> tuple[float, float]:
    """Return the seconds of CIDEr-D, and the peak of the whole process."""
    images = [clip[:5] for split in ("train", "val") for clip in coco_captions(split).values()]
    predictions, references = {}, {}
    for number in range(MANY_CLIPS):
        copy, image = divmod(number, len(images))
        # Each copy of COCO has its words in another order, and so n-grams of its own.
        clip = [" ".join(random.Random(copy).sample(words := text.split(), len(words))) for text in images[image]]
        references[str(number)], predictions[str(number)] = clip, f"a {clip[0]}"
    start = time.perf_counter()
    our_pass(["cider_d"], predictions, References(references))
    return time.perf_counter() - start, peak_megabytes()


def changing_subsets() -> float:
    """Return the megabytes that 100 random halves add to the peak, after one pass over all clips."""
    predictions, raw = msrvtt_test(data_folder())
    references, chance = References(raw), random.Random(0)
    our_pass(DEFAULT_METRICS, predictions, references)
    before = peak_megabytes()
    for _ in range(100):
        our_pass(DEFAULT_METRICS, dict(chance.sample(list(predictions.items()), len(predictions) // 2)), references)
    return peak_megabytes() - before


def long_samples(on_tensors: bool) -> float:
    """Return the megabytes that 32 × 16 samples of 512 tokens add, with 20 references of that length each."""
    torch.manual_seed(0)
    reward = CIDErDReward.from_token_ids(dict(enumerate(torch.randint(1, 2000, (32, 20, 512)))), 0)
    tokens, before = torch.randint(1, 2000, (32, 16, 512)), peak_megabytes()
    if on_tensors:
        reward.score_resolved(tokens, reward.resolve_ids(range(32)))
    else:
        reward(tokens, range(32)), reward.diversity(tokens)
    return peak_megabytes() - before


def state_megabytes() -> float:
    predictions, references = msrvtt_test(data_folder())
    states = [metric.metric_state for metric in updated(DEFAULT_METRICS, predictions, References(references))]
    return sum(chunk.nbytes for state in states for chunks in state.values() for chunk in chunks) / 1e6


def main() -> None:
    [(alone, expected)], shared = on_ranks(1), on_ranks(RANKS)
    assert all(scores == expected for _, scores in shared)
    print_header("One process", f"The busiest of {RANKS} ranks")
    print_row("CPU time of `bleu`, `rouge_l` and `cider_d`, a later epoch", alone, max(taken for taken, _ in shared))
    print(f"\nThe state of the four default metrics, which is all that ranks send, has {state_megabytes():.1f} MB.")
    print(f"100 epochs on changing halves of the clips add {in_new_process(changing_subsets):.0f} MB to the peak.")
    compiled, tensors = (in_new_process(long_samples, on_tensors) for on_tensors in (False, True))
    print(f"Rewards of 32 × 16 samples of 512 tokens add {compiled:.0f} MB with `diversity`,", end=" ")
    print(f"and {tensors:.0f} MB on the tensor path.")
    taken, peak = in_new_process(many_clips)
    print(f"CIDEr-D of {MANY_CLIPS:,} clips with five references takes {taken:.0f} s,", end=" ")
    print(f"and the process peaks at {peak / 1e3:.1f} GB with its imports and texts.")


if __name__ == "__main__":
    main()
