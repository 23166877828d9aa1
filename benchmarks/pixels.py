"""How well the metrics that see pixels agree with people, for the table in docs/choosing-a-metric.md.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.pixels [--cache FOLDER] [ROW ...]

All rows take about two hours on one core.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from safetensors.torch import load_file
from scipy.stats import kendalltau

from benchmarks.timing import data_folder
from capmetrics_lightning import LEIC, CaptionMetric, CLIPEncoder, FAIEr, ptb_tokenize
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE
from capmetrics_lightning.scoring.registry import is_lower_better, make_metric
from capmetrics_lightning.support.warning_types import without_warnings
from tests.support.datasets import msrvtt_test

HELD_OUT_CLIPS, SAMPLE, CRITIC_IMAGES, REFERENCES = 200, 40, 400, 5
SIGLIP_2 = "google/siglip2-base-patch16-224"


class Row(NamedTuple):
    """``options`` gets a maker of encoders. A row that ``decodes`` cannot use the stored features of the clips."""

    metric: str
    options: Callable[[Callable[..., CLIPEncoder]], dict[str, Any]] = lambda siglip: {}
    is_sampled: bool = False
    decodes: bool = False
    with_one_reference: bool = False


def with_siglip(model: str = SIGLIP_BASE, **options: Any) -> Callable[[Callable[..., CLIPEncoder]], dict[str, Any]]:
    return lambda siglip: {"model": siglip(model), **options}


ROWS = {
    "cider_d": Row("cider_d"),
    "fidelity": Row("fidelity"),
    "visual_fidelity": Row("visual_fidelity", with_siglip(num_frames=None), with_one_reference=True),
    "without_references": Row("visual_fidelity", with_siglip(num_frames=None, with_references=False)),
    "siglip_score": Row("siglip_score", with_siglip(num_frames=None)),
    "clip_score": Row("clip_score", with_siglip(num_frames=None)),
    "emscore": Row("emscore", with_siglip(), is_sampled=True),
    "audiovisual": Row("audiovisual", with_siglip(num_frames=None, speech_model=None), is_sampled=True),
    "ref_clip_score": Row("ref_clip_score", with_siglip(num_frames=None), is_sampled=True),
    "siglip_2": Row("siglip_score", with_siglip(SIGLIP_2, num_frames=4), decodes=True),
    "sampled_cider_d": Row("cider_d", is_sampled=True),
    "sampled_siglip_score": Row("siglip_score", with_siglip(num_frames=None), is_sampled=True),
    "emscore_ref": Row("emscore_ref", with_siglip(), is_sampled=True),
    "tiger": Row("tiger", with_siglip(), is_sampled=True, decodes=True),
    "reo": Row("reo", with_siglip(with_references=True), is_sampled=True, decodes=True),
    "faier": Row("faier", with_siglip(), is_sampled=True, decodes=True),
    "vifidel": Row("vifidel", lambda siglip: {"with_references": True}, is_sampled=True, decodes=True),
    "leic": Row("leic", lambda siglip: {"model": "microsoft/resnet-50"}, is_sampled=True, decodes=True),
}


class Sample(NamedTuple):
    clip: str
    caption: str
    references: list[str]


def flickr8k(count: int | None) -> tuple[list[Sample], list[list[float]], dict[str, Any]]:
    """Return the rated captions of the first images in id order, their ratings, and the images."""
    folder = data_folder() / "human/flickr8k"
    content = json.loads((folder / "flickr8k.json").read_text(encoding="utf-8"))
    names, ratings = sorted(content)[:count], {}
    for name in names:
        for judged in content[name]["human_judgement"]:
            ratings.setdefault((name, " ".join(judged["caption"].split())), []).append(judged["rating"])
    samples = [Sample(name, caption, content[name]["ground_truth"]) for name, caption in ratings]
    return samples, list(ratings.values()), {name: folder / f"images/{name}.jpg" for name in names}


def vitatecs(count: int | None, decodes: bool) -> tuple[list[Sample], dict[str, Any]]:
    """Return each true caption of the held-out clips followed by its counterfactual, and the clips."""
    folder, references = data_folder() / "msrvtt", msrvtt_test(data_folder())[1]
    frames = load_file(folder / "siglip_frames.safetensors")
    rows = map(json.loads, (folder / "vitatecs.jsonl").read_text(encoding="utf-8").splitlines())
    by_clip: dict[str, list[dict[str, str]]] = {clip: [] for clip in sorted(frames)[-HELD_OUT_CLIPS:]}
    for row in rows:
        by_clip.get(row["video_name"].removesuffix(".mp4"), []).append(row)
    clips, samples = [clip for clip in by_clip if by_clip[clip]][:count], []
    for clip in clips:
        asked = set(ptb_tokenize([row["caption"] for row in by_clip[clip]]))
        others = [
            text
            for text, words in zip(references[clip], ptb_tokenize(references[clip]), strict=True)
            if words not in asked
        ]
        samples += [
            Sample(clip, row[key], others[:REFERENCES])
            for row in by_clip[clip]
            for key in ("caption", "counterfactual")
        ]
    return samples, {clip: folder / f"clips/{clip}.mp4" if decodes else frames[clip] for clip in clips}


def scores(
    metric: CaptionMetric, samples: list[Sample], videos: dict[str, Any], count: int = REFERENCES
) -> dict[str, Any]:
    """Return the scores by key, with more being better. FAIEr is first fitted on these clips' references."""
    clips, captions, references = map(list, zip(*samples, strict=True))
    if isinstance(metric, FAIEr):
        metric.fit(dict(zip(clips, references, strict=True)), videos=videos)
    found = metric.score(captions, [texts[:count] for texts in references], ids=clips, videos=videos)
    keys = [metric.name] if metric.name in found else found
    return {key: found[key].numpy() * (-1 if is_lower_better(metric, key) else 1) for key in keys}


def tau_c(values: np.ndarray, ratings: list[list[float]]) -> str:
    pairs = [
        (value, one) for value, own in zip(values, ratings, strict=True) for one in own if not np.isnan(value + one)
    ]
    return f"{100 * kendalltau(*zip(*pairs, strict=True), variant='c').statistic:.1f}"


def measure(row: Row, metric: CaptionMetric) -> Iterator[str]:
    count = SAMPLE if row.is_sampled else None
    if isinstance(metric, LEIC):
        # It skips the images that it was fitted on.
        others, _, images = flickr8k(None)
        unrated = sorted(images)[-CRITIC_IMAGES:]
        metric.fit({one.clip: one.references for one in others if one.clip in unrated}, videos=images)
    rated, ratings, images = flickr8k(count)
    taus = {key: tau_c(values, ratings) for key, values in scores(metric, rated, images).items()}
    for key, values in scores(metric, rated, images, 1).items() if row.with_one_reference else ():
        taus[key] += f" ({tau_c(values, ratings)})"
    for key, values in scores(metric, *vitatecs(count, row.decodes)).items():
        margins = values[::2] - values[1::2]
        wins = 50 + 50 * np.sign(margins[~np.isnan(margins)])
        yield f"`{key}` | {taus[key]} | {wins.mean():.1f} of {len(wins)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--cache", help="a folder that keeps the features of the images")
    options, held = parser.parse_args(), []

    def siglip(model: str) -> CLIPEncoder:
        # Holding an encoder keeps its features for the next row.
        held.append(CLIPEncoder(model, cache_dir=options.cache))
        return held[-1]

    print("| Row | Key | Flickr8k-Expert, τc | VITATECS, accuracy |\n|---|---|---:|---:|")
    for name in options.rows or ROWS:
        with without_warnings():
            for cells in measure(ROWS[name], make_metric(ROWS[name].metric, **ROWS[name].options(siglip))):
                print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
