"""Find the weights of VisualFidelity.

    python recipes/fit_visual_fidelity.py CXC_ROWS MSRVTT_REFERENCES FRAMES VITATECS --output weights.safetensors

CXC_ROWS has a JSON line for each rating of Crisscrossed Captions, with image_id, caption, references and score. FRAMES
is a safetensors file with SigLIP's vectors [frames, 768] by MSR-VTT id, of which the first 800 in id order are used.
VITATECS has that data set's JSON lines. It takes 24 minutes on one core.

1. People's ratings fix what the references' signs are worth.
2. SigLIP's cosine is put on the same scale.
3. Pairs of a better and a worse caption fix how much each side counts, with one reference and with five.
"""

import argparse
import gzip
import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.optimize import minimize
from scipy.special import expit

from capmetrics_lightning import Batch, CLIPEncoder, References, VisualFidelity, make_probes, ptb_tokenize
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL
from capmetrics_lightning.encoders.text.entailment import DEFAULT_MODEL
from capmetrics_lightning.metrics.semantic.claim_models import ClaimModels
from capmetrics_lightning.metrics.semantic.fidelity_reading import FidelityReader
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE
from capmetrics_lightning.metrics.visual.visual_fidelity_parts import Signs, Weights, reference_signs
from capmetrics_lightning.video.inputs import check_videos

TRAINING_CLIPS, RATINGS, FAULTS_OF_A_KIND = 800, 2500, 100
FAULTS = ["swapped_roles", "replaced_object", "changed_count", "changed_color", "negation"]
COUNTS = (1, 5)


class Pair(NamedTuple):
    kind: str
    clip: str
    better: str
    worse: str
    references: list[str]


def logistic(features: np.ndarray, targets: np.ndarray, weights: np.ndarray, positive: int) -> np.ndarray:
    """Fit a logistic regression whose first weights cannot be negative, so that being more right never costs."""

    def loss(found: np.ndarray) -> tuple[float, np.ndarray]:
        odds = features @ found
        return weights @ (np.logaddexp(0, odds) - targets * odds), features.T @ (weights * (expit(odds) - targets))

    weights, size = weights / weights.sum(), features.shape[1]
    return minimize(
        loss, np.zeros(size), jac=True, bounds=[(0, None)] * positive + [(None, None)] * (size - positive)
    ).x


def evenly(groups: list[Any]) -> np.ndarray:
    """Return weights that make all groups count the same."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / sizes[members]


def ratings(path: Path) -> list[dict[str, Any]]:
    """Return those of the images that have most, since each image's references must be encoded."""
    by_image = defaultdict(list)
    with gzip.open(path, "rt", encoding="utf-8") if path.suffix == ".gz" else path.open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            by_image[row["image_id"]].append(row)
    return [row for rows in sorted(by_image.values(), key=lambda rows: -min(len(rows), 5)) for row in rows][:RATINGS]


def training_pairs(references: dict[str, list[str]], vitatecs: Path) -> list[Pair]:
    pairs, generator = [], random.Random(0)
    for row in map(json.loads, vitatecs.read_text(encoding="utf-8").splitlines()):
        if (clip := row["video_name"].removesuffix(".mp4")) in references:
            pairs.append(Pair("vitatecs", clip, row["caption"], row["counterfactual"], references[clip]))
    for probe in make_probes(references, kinds=FAULTS, pairs=FAULTS_OF_A_KIND):
        pairs.append(Pair("fault", probe.id, probe.intact, probe.corrupted, references[probe.id]))
    for clip, texts in references.items():
        other = generator.choice([name for name in references if name != clip])
        pairs.append(Pair("other clip", clip, texts[-1], references[other][-1], texts))
        pairs.append(Pair("vague", clip, texts[-1], " ".join(texts[-1].split()[:3]), texts))
    return [
        pair._replace(references=without(pair.references, pair.better)) for pair in pairs if pair.better != pair.worse
    ]


def without(references: list[str], caption: str) -> list[str]:
    *words, own = ptb_tokenize([*references, caption])
    return [text for text, theirs in zip(references, words, strict=True) if theirs != own]


def observe(metric: VisualFidelity, captions: list[str], references: list[Any], videos: list[Any]) -> list[Signs]:
    checked = check_videos(videos, None, len(videos))
    clips = metric.frame_source.encode_videos(checked, metric.sampling, metric.device, keep_errors=False)
    return [sample.signs for sample in metric.observe(Batch(captions, None, references), clips)]


def fit_references(rows: list[dict[str, Any]]) -> np.ndarray:
    reader = FidelityReader(ClaimModels(SENTENCE_MODEL, DEFAULT_MODEL, False, precision="float32"))
    captions = [row["caption"] for row in rows] * len(COUNTS)
    references = [row["references"][:count] for count in COUNTS for row in rows]
    signs = list(map(reference_signs, reader.compare(captions, references, torch.device("cpu"))))
    scores = np.array([row["score"] for row in rows] * len(COUNTS))
    # Most of these pairs fit well, and a metric must order poor captions too.
    return logistic(np.array(signs), scores / 5, evenly(scores.round().tolist()), positive=5)


def fit_frames(by_references: np.ndarray, pairs: list[Pair], signs: dict[int, list[Signs]]) -> list[np.ndarray]:
    """Return the frames' weights, their share, and the other weights. ``signs`` has each pair's two in turn."""
    columns = {
        count: np.array([[by_references @ one.of_references, one.cosine, one.seen, -one.vagueness] for one in found])
        for count, found in signs.items()
    }
    kinds = np.array([pair.kind for pair in pairs])
    odds, cosines = columns[max(COUNTS)][np.repeat(kinds == "other clip", 2), :2].T
    slope = odds.std() / cosines.std()
    shares, others = [], []
    for count in COUNTS:
        margins = (columns[count][::2] - columns[count][1::2]) * [1, slope, 1, 1]
        # Captions that were cut short say what vagueness costs. They would overrate the frames, which notice the cut.
        found, with_vague = (
            logistic(margins[rows], np.ones(rows.sum()), evenly(kinds[rows].tolist()), positive=4)
            for rows in (kinds != "vague", np.full(len(kinds), True))
        )
        shares.append(found[1] / found[:2].sum())
        others.append([found[2] / found[:2].sum(), -with_vague[3] / with_vague[:2].sum()])
    with_many = np.polyfit([1 / count for count in COUNTS], shares, 1)[1]
    return [
        np.array([slope, odds.mean() - slope * cosines.mean()]),
        np.array([with_many, shares[0]]),
        np.mean(others, 0),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("cxc_rows", "msrvtt_references", "frames", "vitatecs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()

    frames, loaded = load_file(options.frames), References.load(options.msrvtt_references, split="all")
    references = {clip: list(loaded[clip]) for clip in sorted(frames)[:TRAINING_CLIPS]}
    videos = torch.stack([frames[clip].double().mean(0) for clip in references])
    encoder, lasts = CLIPEncoder(SIGLIP_BASE), [texts[-1] for texts in references.values()]
    encoded = encoder.encode_texts(lasts, torch.device("cpu"), per_token=False, lasting=False)
    sides = torch.nn.functional.normalize(videos), torch.stack([text.sentence for text in encoded]).double()
    means = np.stack([side.mean(0).numpy() for side in sides])
    # The signs depend on no other weights than these.
    Weights(np.zeros(7), np.zeros(2), np.zeros(2), np.zeros(2), means).save(options.output)
    metric = VisualFidelity(encoder, weights=options.output, num_frames=None)

    by_references = fit_references(ratings(options.cxc_rows))
    pairs = training_pairs(references, options.vitatecs)
    captions, each = (
        [text for pair in pairs for text in (pair.better, pair.worse)],
        [one for one in pairs for _ in "ab"],
    )
    signs = {
        count: observe(
            metric, captions, [pair.references[:count] for pair in each], [frames[pair.clip] for pair in each]
        )
        for count in COUNTS
    }
    weights = Weights(by_references, *fit_frames(by_references, pairs, signs), means)
    weights.save(options.output)
    for name in Weights._fields[:-1]:
        print(name, getattr(weights, name).round(2))


if __name__ == "__main__":
    main()
