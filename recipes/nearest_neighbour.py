"""How well does mere copying score? Caption each clip with the consensus of its nearest training clips' captions.

    python recipes/nearest_neighbour.py TRAIN QUERIES --features features.safetensors
    python recipes/nearest_neighbour.py TRAIN QUERIES --videos FOLDER [--backbone clip|dinov2|resnet]

This is the baseline of Devlin et al. (2015). TRAIN and QUERIES are files of references. It tries each number of
neighbours k with each size of consensus m, and plots the best pair's score against similarity to the training set.
"""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import tqdm

from capmetrics_lightning import (
    BLEU,
    CIDErD,
    DocumentFrequencies,
    References,
    Report,
    VideoError,
    compare,
    evaluate,
    read_frames,
    scores_by_slice,
    select_consensus,
)

BACKBONES = {"clip": "openai/clip-vit-base-patch32", "dinov2": "facebook/dinov2-base", "resnet": "microsoft/resnet-50"}
MEDIA = {".avi", ".gif", ".jpeg", ".jpg", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".png", ".webm", ".webp"}
METRICS = ["bleu", "rouge_l", "cider_d"]
PLOTTED = {"cider_d": "CIDEr-D", "bleu_4": "BLEU-4"}
BINS = 10
# A query's similarity to the training set is its mean cosine with this many neighbours, whatever k is.
NEIGHBOURS_FOR_BINS = 50


def parse_options() -> argparse.Namespace:
    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError
        return int(text)

    def positive_or_all(text: str) -> int | None:
        return None if text == "all" else positive(text)

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path, help="the references to copy from")
    parser.add_argument("queries", type=Path, help="the references of the clips to caption")
    parser.add_argument("--train-split", help="for a file with several splits")
    parser.add_argument("--query-split")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--features", type=Path, help="arrays by id: .safetensors, .npz or a folder of ID.npy")
    source.add_argument("--videos", type=Path, help="a folder of videos, images or folders of frames, named by id")
    parser.add_argument("--backbone", default="clip", help="clip, dinov2, resnet, or a transformers name or folder")
    parser.add_argument("--frames", type=positive, default=8, help="how many frames of a video are averaged")
    parser.add_argument("--k", type=positive, nargs="+", default=[1, 5, 10, 20, 50, 80, 130], help="neighbours")
    parser.add_argument("--m", type=positive_or_all, nargs="+", default=[10, 25, 50, 100, 200, None], help="or 'all'")
    parser.add_argument("--similarity", choices=list(PLOTTED), default="cider_d", help="between captions")
    parser.add_argument("--predictions", type=Path, help="your model's captions of the queries, to compare with")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--output", type=Path, default=Path("runs/nearest-neighbour"))
    return parser.parse_args()


def require(ids: list[str], held: Any, place: Path) -> None:
    if missing := [clip for clip in ids if clip not in held]:
        raise ValueError(f"{place} lacks {len(missing)} of {len(ids)} clips, such as {missing[:3]}. Name each by id.")


def load_features(path: Path) -> Mapping[str, Any]:
    if path.is_dir():
        return {file.stem: np.load(file) for file in path.glob("*.npy")}
    if path.suffix not in (".npz", ".safetensors"):
        raise ValueError(f"{path} is not a .safetensors file, an .npz file or a folder of ID.npy files.")
    return np.load(path) if path.suffix == ".npz" else load_file(path)


@torch.inference_mode()
def encode_videos(splits: list[References], options: argparse.Namespace) -> dict[str, Tensor]:
    """Return the mean of each clip's frame vectors."""
    from transformers import AutoImageProcessor, AutoModel

    entries = [path for path in sorted(options.videos.iterdir()) if path.is_dir() or path.suffix.lower() in MEDIA]
    files = {name: path for path in entries for name in (path.stem, path.name)}
    videos = {}
    for references in splits:
        # A timed event becomes a segment of its video.
        located = references.locate_videos(files)
        videos |= {clip: located[clip] for clip in references if located.get(clip)}
    require([clip for references in splits for clip in references], videos, options.videos)
    name = BACKBONES.get(options.backbone, options.backbone)
    model, loading = AutoModel.from_pretrained(name, output_loading_info=True, dtype=torch.float32)
    if loading["missing_keys"]:
        raise ValueError(f"{name} has no weights for {sorted(loading['missing_keys'])[:3]}. Use another backbone.")
    processor, model = AutoImageProcessor.from_pretrained(name), model.to(options.device)
    features = {}
    for clip, video in tqdm(videos.items(), desc="Encoding", unit="clip"):
        pixels = processor(images=list(read_frames(video, options.frames)), return_tensors="pt")["pixel_values"]
        output = getattr(model, "get_image_features", model)(pixel_values=pixels.to(options.device))
        features[clip] = getattr(output, "pooler_output", output).flatten(1).mean(0).cpu()
    return features


def unit_vectors(features: Mapping[str, Any], ids: list[str]) -> Tensor:
    """Return ``[clips, width]``. A clip with ``[frames, width]`` gets the mean of its frames."""
    vectors: list[Tensor] = []
    for clip in ids:
        frames = torch.atleast_2d(torch.as_tensor(features[clip])).double()
        vectors.append(frames.mean(0))
        if frames.ndim > 2 or vectors[-1].shape != vectors[0].shape:
            raise ValueError(
                f"Clip {clip!r} has the shape {list(frames.shape)}. All need [frames, width] of one width."
            )
        if not 0 < vectors[-1].norm() < torch.inf:
            raise ValueError(f"The features of clip {clip!r} are zero or not finite, and so have no cosine.")
    return normalize(torch.stack(vectors))


def find_neighbours(queries: Tensor, train: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the cosines and positions of each query's nearest training clips; of equal ones the earlier is first."""
    cosines, positions = [], []
    for batch in queries.split(256):
        ranked = (batch @ train.T).sort(descending=True, stable=True)
        cosines.append(ranked.values[:, :count].clone())
        positions.append(ranked.indices[:, :count].clone())
    return torch.cat(cosines), torch.cat(positions)


def sweep(train: References, queries: References, neighbours: Tensor, options: argparse.Namespace) -> Report:
    """Print the CIDEr-D of each k and m, and return the report of the best."""
    captions, ms = list(train.values()), list(dict.fromkeys(options.m))
    similarity = BLEU() if options.similarity == "bleu_4" else CIDErD(frequencies=DocumentFrequencies.build(train))
    print("CIDEr-D of the queries\n" + " " * 7 + "".join(f"m={m or 'all'}".rjust(8) for m in ms))
    best = None
    for k in sorted({min(k, len(train)) for k in options.k}):
        pools = [[text for clip in row for text in captions[clip]] for row in neighbours[:, :k].tolist()]
        results = select_consensus(pools, similarity.to(options.device), key=options.similarity, m=ms)
        reports = [evaluate(dict(zip(queries, results[m].captions, strict=True)), queries, METRICS) for m in ms]
        print(f"k={k:<5}" + "".join(f"{report.corpus['cider_d']:8.4f}" for report in reports), flush=True)
        for m, report in zip(ms, reports, strict=True):
            if best is None or report.corpus["cider_d"] > best[2].corpus["cider_d"]:
                best = k, m, report
    if len(options.k) * len(ms) > 1:
        print(f"\nBest: k={best[0]}, m={best[1] or 'all'}. They were chosen on the queries, which flatters the score.")
    return best[2]


def plot_by_similarity(reports: dict[str, Report], ids: list[str], closeness: Tensor, path: Path) -> None:
    """Score bins of equally many queries, from the least like the training set to the most."""
    bins = closeness.argsort(stable=True).tensor_split(min(BINS, len(ids)))
    groups = {ids[query]: number for number, members in enumerate(bins, start=1) for query in members.tolist()}
    means = [closeness[members].mean().item() for members in bins]
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = figure.subplots(1, len(PLOTTED))
    for label, report in reports.items():
        slices = scores_by_slice(report, groups)
        print(f"\n{label}, from the least similar queries to the most\n{slices}")
        for axes, key in zip(panels, PLOTTED, strict=True):
            axes.plot(means, [part.corpus[key] for part in slices.values()], marker="o")
    for axes, title in zip(panels, PLOTTED.values(), strict=True):
        axes.set(xlabel="mean cosine with the nearest training clips", ylabel=title, ylim=(0, None))
    panels[0].legend(panels[0].lines, [label.replace("$", r"\$") for label in reports], frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    options = parse_options()
    train = References.load(options.train, options.train_split)
    queries = References.load(options.queries, options.query_split)
    if shared := [clip for clip in queries if clip in train]:
        raise ValueError(f"{len(shared)} queries, such as {shared[:3]}, are training clips too. Use separate splits.")
    own = evaluate(options.predictions, queries, METRICS) if options.predictions else None
    if own and len(own.captions) < len(queries):
        raise ValueError(f"{options.predictions} captions {len(own.captions)} of {len(queries)} queries. All need one.")
    options.output.mkdir(parents=True, exist_ok=True)

    ids = [*train, *queries]
    if options.videos:
        features = encode_videos([train, queries], options)
        save_file(features, options.output / "features.partial")
        print("For --features:", (options.output / "features.partial").replace(options.output / "features.safetensors"))
    else:
        features = load_features(options.features)
        require(ids, features, options.features)
    train_vectors, query_vectors = unit_vectors(features, ids).split([len(train), len(queries)])
    cosines, neighbours = find_neighbours(query_vectors, train_vectors, max(*options.k, NEIGHBOURS_FOR_BINS))

    baseline = sweep(train, queries, neighbours, options)
    baseline.save(options.output / "report.json")
    print(baseline)
    reports = {"Nearest neighbours": baseline}
    if own:
        reports[options.predictions.name] = own
        print(f"\nThe baseline (a) and your model (b)\n{compare(baseline, own)}")
    closeness = cosines[:, :NEIGHBOURS_FOR_BINS].mean(1)
    plot_by_similarity(reports, list(queries), closeness, options.output / "similarity.png")
    print(f"\nThe captions are in {options.output / 'report.json'}, and the plot is similarity.png beside it.")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, VideoError) as error:
        sys.exit(f"Error: {error}")
