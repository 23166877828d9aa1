"""CLIPScore, RefCLIPScore and EMScore_ref together, against a loop that works clip by clip and metric by metric.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.visual

Both sides use ViT-B/32 in float32, the same decoder, 10 frames and 20 MSR-VTT references a clip, and new captions in
the second epoch. The weights are seeded, since speed does not depend on them. Loading the model is not timed.
"""

import argparse
import itertools
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import open_clip
import torch
from torch import Tensor
from torchmetrics import MetricCollection

from benchmarks.timing import data_folder, print_header, print_row
from capmetrics_lightning import CLIPEncoder, CLIPScore, EMScoreRef, RefCLIPScore, read_frames
from tests.support.datasets import msrvtt_test, read_json
from tests.support.plain_clip import END, as_images, greedy_f, harmonic, idf_of, pillow_pipeline, unit
from tests.support.tiny_clip import open_clip_tokenizer, save_open_clip, seeded_clip

FRAMES = 10
BATCH_SIZE = 32
PREFIX = "A photo depicts "
Scores = dict[str, list[float]]


class Loop:
    """What the research scripts do. A clip's frames are one batch, and so are its texts, padded to 77 tokens."""

    def __init__(self, model: Any, device: str) -> None:
        self.model, self.device, self.pipeline = model.to(device), device, pillow_pipeline(224)

    def frames(self, path: Path) -> Tensor:
        pixels = torch.stack([self.pipeline(image) for image in as_images(read_frames(path, num_frames=FRAMES))])
        return unit(self.model.encode_image(pixels.to(self.device)))

    def sentences(self, texts: list[str]) -> Tensor:
        return unit(self.model.encode_text(open_clip_tokenizer()([PREFIX + text for text in texts]).to(self.device)))

    def clip_score(self, caption: str, path: Path) -> float:
        return 2.5 * max(float(self.sentences([caption])[0] @ unit(self.frames(path).mean(0))), 0)

    def ref_clip_score(self, caption: str, references: list[str], path: Path) -> float:
        sentences = self.sentences([caption, *references])
        with_video = 2.5 * max(float(sentences[0] @ unit(self.frames(path).mean(0))), 0)
        return harmonic(with_video, max(float((sentences[1:] @ sentences[0]).max()), 0))

    def emscore_ref(self, caption: str, references: list[str], path: Path, idf: Callable[[int], float]) -> float:
        frames, padded = self.frames(path), open_clip_tokenizer()([caption, *references])
        layers = self.model.forward_intermediates(
            text=padded.to(self.device), text_indices=1, normalize_intermediates=True
        )
        vectors = unit(layers["text_intermediates"][-1] @ self.model.text_projection)
        rows = [row[: row.index(END) + 1] for row in padded.tolist()]
        (tokens, weights), *others = [
            (text[: len(row)], list(map(idf, row))) for text, row in zip(vectors, rows, strict=True)
        ]
        with_video = float(tokens[-1] @ unit(frames.mean(0))) + greedy_f(tokens, weights, frames, [1] * FRAMES)
        coarse = max(float(tokens[-1] @ other[-1]) for other, _ in others)
        return (with_video + coarse + max(greedy_f(tokens, weights, *other) for other in others)) / 4

    @torch.no_grad()
    def epoch(self, captions: list[str], references: list[list[str]], paths: list[Path]) -> Scores:
        idf = idf_of([text for clip in references for text in clip])
        samples = list(zip(captions, references, paths, strict=True))
        return {
            "clip_score": [self.clip_score(caption, path) for caption, _, path in samples],
            "ref_clip_score": [self.ref_clip_score(*sample) for sample in samples],
            "emscore_ref": [self.emscore_ref(*sample, idf) for sample in samples],
        }


def library_epoch(
    metrics: MetricCollection, captions: list[str], references: list[list[str]], paths: list[Path]
) -> Scores:
    metrics.reset()
    for start in range(0, len(captions), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        metrics.update(captions[batch], references[batch], videos=paths[batch])
    return {metric.name: list(metric.report().samples[metric.name].values()) for metric in metrics.values()}


def timed(epoch: Callable[..., Scores], *arguments: Any) -> tuple[float, Scores]:
    start = time.perf_counter()
    scores = epoch(*arguments)
    return time.perf_counter() - start, scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clips", type=int, default=8)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    data = data_folder()
    # The library computes in full float32, which a GPU's convolutions do not by default.
    torch.backends.cudnn.allow_tf32 = False

    first, all_references = msrvtt_test(data)
    of_frames = read_json(data / "msrvtt/blip_frame_captions.json")
    ids = list(first)[: options.clips]
    references = [all_references[name] for name in ids]
    epochs = {"first": [first[name] for name in ids], "later": [of_frames[name][0] for name in ids]}

    with tempfile.TemporaryDirectory() as scratch:
        # The few real clips are copied under new names, and no cache knows that the copies are alike.
        sources = zip(ids, itertools.cycle(sorted(data.glob("videos/*"))))
        paths = [shutil.copy(source, Path(scratch, name + source.suffix)) for name, source in sources]
        config = open_clip.get_model_config("ViT-B-32-quickgelu")
        model = seeded_clip(config=config)
        encoder = CLIPEncoder(save_open_clip(model, Path(scratch, "model"), config))
        metrics = MetricCollection([kind(encoder, num_frames=FRAMES) for kind in (CLIPScore, RefCLIPScore, EMScoreRef)])
        metrics, loop = metrics.to(options.device), Loop(model, options.device)

        warm_up = ["a dog"], [["a cat", "a bird"]], [shutil.copy(paths[0], Path(scratch, f"warm{paths[0].suffix}"))]
        loop.epoch(*warm_up)
        library_epoch(metrics, *warm_up)

        print_header("A loop by clip and metric")
        for name, captions in epochs.items():
            slow, expected = timed(loop.epoch, captions, references, paths)
            fast, found = timed(library_epoch, metrics, captions, references, paths)
            gap = max(abs(a - b) for key in expected for a, b in zip(found[key], expected[key], strict=True))
            print_row(f"CLIPScore, RefCLIPScore and EMScore_ref on {len(ids)} clips, {name} epoch", slow, fast)
            if not gap < 1e-5:
                raise SystemExit("The scores do not agree.")


if __name__ == "__main__":
    main()
