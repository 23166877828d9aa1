from collections import namedtuple

import torch

from capmetrics_lightning import collate_captions

RAGGED = [["a dog", "dogs"], ["a cat"]]
SQUARE = [["a dog", "dogs"], ["a cat", "cats"]]


def test_mappings_keep_lists_of_strings_whole_and_stack_the_rest():
    samples = [
        {"id": f"v{n}", "frames": torch.zeros(3), "text": {"all": RAGGED[n]}, "references": SQUARE[n]} for n in (0, 1)
    ]
    batch = collate_captions(samples)
    assert batch["frames"].shape == (2, 3)
    assert (batch["id"], batch["text"], batch["references"]) == (["v0", "v1"], {"all": RAGGED}, SQUARE)


def test_tuples_are_records():
    frames, references = collate_captions([(torch.zeros(3), tuple(clip)) for clip in SQUARE])
    assert (frames.shape, references) == ((2, 3), SQUARE)
    assert collate_captions([("v0", "0.mp4"), ("v1", "1.mp4")]) == [["v0", "v1"], ["0.mp4", "1.mp4"]]
    Sample = namedtuple("Sample", "id references")
    assert collate_captions([Sample("v0", RAGGED[0]), Sample("v1", RAGGED[1])]) == Sample(["v0", "v1"], RAGGED)
