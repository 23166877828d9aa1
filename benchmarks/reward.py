"""A self-critical step and the indexing of references, beside pycocoevalcap: python -m benchmarks.reward

The peer is ``CiderScorer.compute_cider`` with its frequencies counted beforehand, as self-critical.pytorch runs it.
Both sides get tokenized text, and the peer's cooking of a step's sentences is not counted.
"""

import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pycocoevalcap.cider.cider_scorer import CiderScorer

from benchmarks.timing import data_folder, in_new_process, peak_megabytes, print_header, print_row, seconds
from capmetrics_lightning import CIDErDReward, ptb_tokenize
from capmetrics_lightning.data.coco_distribution import coco_captions
from tests.support.datasets import msrvtt_test, read_json

CLIPS, SAMPLES, LENGTH = 64, 6, 20
STEPS, PEER_STEPS = 200, 5

Clips = dict[Any, list[str]]


class Vocabulary(dict[str, int]):
    def __missing__(self, word: str) -> int:
        return self.setdefault(word, len(self) + 1)

    def ids(self, text: str) -> list[int]:
        return [*map(self.__getitem__, text.split()), 0]


def steps(references: Clips, machine_captions: Clips) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Yield ids and their captions: those of real systems, filled up with references in which a word is replaced."""
    chance = random.Random(0)

    def perturbed(name: str) -> str:
        words, others = (chance.choice(references[clip]).split() for clip in (name, chance.choice(ids)))
        words[chance.randrange(len(words))] = chance.choice(others)
        return " ".join(words)

    while True:
        ids = chance.sample(list(references), CLIPS)
        groups = [[*machine_captions[name], *(perturbed(name) for _ in range(SAMPLES))][:SAMPLES] for name in ids]
        yield ids, [[" ".join(caption.split()[: LENGTH - 1]) for caption in group] for group in groups]


def counted_by_peer(references: Clips) -> CiderScorer:
    scorer = CiderScorer()
    for clip in references.values():
        scorer += (None, [f"{text} <eos>" for text in clip])
    scorer.compute_doc_freq()
    return scorer


def peer_step(counted: CiderScorer, references: Clips, ids: list[str], groups: list[list[str]]) -> tuple[float, Any]:
    class Fixed(CiderScorer):
        """``compute_cider`` sets the corpus size to that of the batch, which this ignores."""

        ref_len = property(lambda self: np.log(len(counted.crefs)), lambda self, value: None)

    scorer = Fixed()
    for name, group in zip(ids, groups, strict=True):
        for caption in group:
            scorer += (f"{caption} <eos>", [f"{text} <eos>" for text in references[name]])
    scorer.document_frequency = counted.document_frequency
    scores: list[float] = []
    return seconds(lambda: scores.extend(scorer.compute_cider())), scores


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    command = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(count)]
    try:
        for process in processes:
            process.stdout.readline()
        yield
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def coco() -> Clips:
    return {image: ptb_tokenize(clip) for split in ("train", "val") for image, clip in coco_captions(split).items()}


def index_coco(path: Path) -> tuple[float, float, float]:
    references, before, built = coco(), peak_megabytes(), []
    ours = seconds(lambda: built.append(CIDErDReward(references, tokenizer="none")))
    memory = peak_megabytes() - before
    built[0].save(path)
    return ours, memory, seconds(partial(CIDErDReward.load, path))


def count_coco() -> float:
    return seconds(partial(counted_by_peer, coco()))


def main() -> None:
    predictions, raw = msrvtt_test(data_folder())
    references = {name: ptb_tokenize(clip) for name, clip in raw.items()}
    blip = read_json(data_folder() / "msrvtt/blip_frame_captions.json")
    batches = steps(references, {name: ptb_tokenize([predictions[name], *blip[name]]) for name in references})
    vocabulary = Vocabulary()

    def from_ids(clips: Clips) -> CIDErDReward:
        return CIDErDReward.from_token_ids({name: list(map(vocabulary.ids, clip)) for name, clip in clips.items()}, 0)

    def as_tokens(groups: list[list[str]]) -> torch.Tensor:
        return torch.tensor([[(vocabulary.ids(text) + [0] * LENGTH)[:LENGTH] for text in group] for group in groups])

    def step_times(reward: CIDErDReward) -> list[float]:
        inputs = [next(batches) for _ in range(STEPS)]
        calls = [partial(reward, as_tokens(groups) if reward.takes_tokens else groups, ids) for ids, groups in inputs]
        return list(map(seconds, calls))

    def step_seconds(reward: CIDErDReward) -> float:
        return statistics.median(step_times(reward))

    by_id, by_text, counted, times = from_ids(references), CIDErDReward(references), counted_by_peer(references), []
    for _ in range(PEER_STEPS):
        ids, groups = next(batches)
        elapsed, scores = peer_step(counted, references, ids, groups)
        times.append(elapsed)
        for ours in (by_id(as_tokens(groups), ids), by_text(groups, ids)):
            assert np.allclose(ours.flatten(), scores, rtol=0, atol=1e-9)
    theirs = statistics.median(times)
    del counted

    print_header("pycocoevalcap")
    print_row("A self-critical step from token ids", theirs, step_seconds(by_id))
    print_row("From text, with PTB tokenizing", theirs, step_seconds(by_text))
    print_row(
        "From token ids, with COCO's references in the index too",
        theirs,
        step_seconds(from_ids(coco() | references)),
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "coco.safetensors")
        ours, memory, loading = in_new_process(index_coco, path)
        print_row("Indexing COCO's 616,767 references", in_new_process(count_coco), ours)
        size = path.stat().st_size / 1e6
    idle = [statistics.mean(step_times(reward)) for reward in (by_id, by_text)]
    with busy_processes(2):
        # The median would hide the steps that lose their turn on a core.
        slower = [
            statistics.mean(step_times(reward)) / usual for reward, usual in zip((by_id, by_text), idle, strict=True)
        ]
    print(
        "\nBeside two busy processes the mean step takes {:.1f} times as long from ids, {:.1f} from text.".format(
            *slower
        )
    )
    print(f"Indexing adds {memory:.0f} MB at its peak. The saved index has {size:.0f} MB and loads in {loading:.2f} s.")


if __name__ == "__main__":
    main()
