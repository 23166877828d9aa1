"""A later epoch of VisualFidelity on MSR-VTT test, against Fidelity and SigLIPScore together, on two threads.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.visual_fidelity [CLIPS]

Frames and references are encoded by then. A thing that no earlier caption has named costs a pass of SigLIP.
"""

import sys

import torch
from safetensors.torch import load_file

from benchmarks.timing import data_folder, print_header, print_row, seconds
from capmetrics_lightning import CaptionMetric, Fidelity, SigLIPScore, VisualFidelity, clear_caches
from tests.support.datasets import msrvtt_test

CLIPS, REFERENCES = 64, 5


def main() -> None:
    torch.set_num_threads(2)
    predictions, references = msrvtt_test(data_folder())
    frames = load_file(data_folder() / "msrvtt/siglip_frames.safetensors")
    clips = sorted(frames)[: int(sys.argv[1]) if sys.argv[1:] else CLIPS]
    targets = [references[clip][:REFERENCES] for clip in clips]
    # The number keeps a cache from knowing a caption of the epoch before.
    first, again = ([f"{predictions[clip]} {epoch}" for clip in clips] for epoch in (1, 2))
    cases = {"the same things named": again, "another writer's captions": [references[clip][-1] for clip in clips]}

    def later_epochs(*metrics: CaptionMetric) -> list[float]:
        def epoch(captions: list[str]) -> float:
            return seconds(lambda: [metric.evaluate(captions, targets, ids=clips, videos=frames) for metric in metrics])

        clear_caches()
        return list(map(epoch, [first, *cases.values()]))[1:]

    peers = later_epochs(Fidelity(), SigLIPScore(num_frames=None))
    print_header("Fidelity and SigLIPScore")
    for case, peer, own in zip(cases, peers, later_epochs(VisualFidelity(num_frames=None)), strict=True):
        print_row(f"VisualFidelity, {len(clips)} clips, {case}", peer, own)


if __name__ == "__main__":
    main()
