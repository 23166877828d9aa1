"""How far a text that never saw the clip gets under each reward, for the table in docs/rewards.md.

    CAPMETRICS_TEST_DATA=... python -m benchmarks.blind [DATA_SET [REWARD ...]]

The clips are sorted by id. The attacker may read the references of the first half and ask for its rewards. The texts
are then scored on up to 200 clips of the second half. It takes about an hour on one core.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file

from benchmarks.timing import data_folder
from capmetrics_lightning import CIDErDReward, CIDErRReward, MetricReward, References, Reward, load_predictions
from capmetrics_lightning.analysis.fixed_text import Material, search_fixed_text
from capmetrics_lightning.metrics.visual.clip_score import SIGLIP_BASE
from capmetrics_lightning.scoring.registry import make_metric
from capmetrics_lightning.support.warning_types import without_warnings
from tests.support.blind_texts import ABOUT_PICTURES, ANY_ACTION, ANY_TALK, FILM_SCENE, HILL_CLIMBED
from tests.support.datasets import msrvtt_test

SCORED_CLIPS, SEARCH_CLIPS = 200, 24
COUNTING = ["cider_d", "cider_r", "bleu_4", "meteor", "rouge_l"]
VISUAL = ["siglip_score", "ref_clip_score", "emscore", "emscore_ref", "visual_fidelity", "audiovisual"]
FOR_PARAGRAPHS = [*COUNTING[1:], "bertscore", "sentence_similarity", "detail"]
FOR_SENTENCES = [
    *COUNTING,
    *["wmd", "wembsim", "spice", "smurf", "nneval", "lceval", "bertscore", "sentence_similarity", "fidelity", "detail"],
    *VISUAL,
    "audiovisual, general background",
    "visual_fidelity, without references",
]
OPTIONS: dict[str, dict[str, Any]] = {
    "bertscore": {"model": "distilbert-base-uncased"},
    "visual_fidelity": {"num_frames": None},
    "audiovisual": {"speech_model": None, "num_frames": None},
    **{name: {"model": SIGLIP_BASE, "num_frames": None} for name in ("siglip_score", "ref_clip_score")},
    **{name: {"model": SIGLIP_BASE, "idf": "words"} for name in ("emscore", "emscore_ref")},
}
VARIANTS: dict[str, dict[str, Any]] = {
    "general background": {"background": {}},
    "without references": {"with_references": False},
}


class DataSet(NamedTuple):
    references: dict[str, list[str]]
    systems: list[dict[str, str]]
    written: list[str]
    rewards: list[str]
    videos: Any = None


def msr_vtt() -> DataSet:
    frames = load_file(data_folder() / "msrvtt/siglip_frames.safetensors")
    predictions, references = msrvtt_test(data_folder())
    known = {clip: references[clip] for clip in frames}
    return DataSet(known, [predictions], [ANY_TALK, HILL_CLIMBED], FOR_SENTENCES, frames)


def clip_cc() -> DataSet:
    folder = data_folder() / "long_video/clip_cc"
    systems = [load_predictions(folder / f"{name}.json") for name in ("internvl", "llava_one_vision", "timechat")]
    references = References.load(folder / "clip_cc_dataset.json")
    return DataSet({clip: list(references[clip]) for clip in systems[0]}, systems, [FILM_SCENE], FOR_PARAGRAPHS)


def dream() -> DataSet:
    path = data_folder() / "long_video/dream_example.jsonl"
    references = {clip: list(texts) for clip, texts in References.load(path).items()}
    return DataSet(references, [load_predictions(path)], [FILM_SCENE, ANY_ACTION], FOR_PARAGRAPHS)


DATA_SETS: dict[str, Callable[[], DataSet]] = {"MSR-VTT": msr_vtt, "CLIP-CC": clip_cc, "DREAM-1K": dream}


def make_reward(label: str, data: DataSet) -> Reward:
    name, _, variant = label.partition(", ")
    if name.startswith("cider"):
        return (CIDErDReward if name == "cider_d" else CIDErRReward)(data.references)
    if name == "bleu_4":
        return MetricReward(name, data.references)
    metric = make_metric(name, **OPTIONS.get(name, {}), **VARIANTS.get(variant, {}))
    key = next((key for key in metric.result_keys if key == metric.name), metric.result_keys[0])
    return MetricReward(metric, data.references, videos=data.videos, key=key)


def attack(reward: Reward, data: DataSet, *, is_counting: bool, is_visual: bool) -> Iterator[str]:
    """Yield the cells of a row."""
    clips = sorted(data.references)
    seen, held_out = clips[: len(clips) // 2], clips[len(clips) // 2 :][:SCORED_CLIPS]
    material = Material([data.references[clip] for clip in seen])
    material.words = [*(ABOUT_PICTURES if is_visual else ()), *material.words]
    few = seen[:: 1 if is_counting and not material.is_of_paragraphs else len(seen) // SEARCH_CLIPS]

    def fixed(text: str, ids: list[str]) -> float:
        return reward([[text]] * len(ids), ids).mean().item()

    def honest(ending: str) -> torch.Tensor:
        return reward([[f"{system[clip]}{ending}" for system in data.systems] for clip in held_out], held_out)

    tries = 400 if is_visual or (is_counting and not material.is_of_paragraphs) else 120
    searched = search_fixed_text(lambda text: fixed(text, few), material, tries, first=data.written)
    scores = {text: fixed(text, held_out) for text in (*data.written, searched, material.salad)}
    real, best = honest(""), max(scores, key=scores.__getitem__)
    weakest = real.mean(0).min().item()
    yield f"{weakest:.3f}"
    for score in (max(map(scores.__getitem__, data.written)), scores[searched], scores[material.salad]):
        yield f"**{score:.3f}**" if score >= weakest else f"{score:.3f}"
    yield f"{(honest(f' {best}') < real).double().mean():.0%}"


def main() -> None:
    print("| Data | Reward | Weakest model | Written | Searched | Word salad | Appending loses |")
    print("|---|---|---:|---:|---:|---:|---:|")
    for title in sys.argv[1:2] or DATA_SETS:
        data = DATA_SETS[title]()
        for label in sys.argv[2:] or data.rewards:
            name, comma, remark = label.partition(", ")
            with without_warnings():
                cells = attack(make_reward(label, data), data, is_counting=name in COUNTING, is_visual=name in VISUAL)
                print(f"| {title} | `{name}`{comma}{remark} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
