"""recipes/nearest_neighbour.py on MSR-VTT, without its videos: python -m benchmarks.nearest_neighbour [FOLDER]

A clip's feature is the mean sentence embedding of BLIP's captions of its frames. The test clips are the pool and the
validation clips the queries; VidIL is the model to compare with. It prints the figures of docs/consensus.md and draws
docs/nearest-neighbour.png. FOLDER keeps the features and the recipe's output.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

from benchmarks.timing import data_folder
from capmetrics_lightning import References
from tests.recipes.running import run_recipe
from tests.support.datasets import read_json

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 128


@torch.inference_mode()
def embed(sentences: set[str]) -> dict[str, torch.Tensor]:
    """Return the mean of each sentence's token vectors, at unit length, as the model was trained to be used."""
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    ordered, vectors = sorted(sentences, key=lambda sentence: (len(sentence), sentence)), []
    for start in range(0, len(ordered), BATCH):
        inputs = tokenizer(ordered[start : start + BATCH], padding=True, truncation=True, return_tensors="pt")
        sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        vectors.extend(torch.nn.functional.normalize(sums))
    return dict(zip(ordered, vectors, strict=True))


def save_features(path: Path, frame_captions: dict[str, list[str]]) -> None:
    vectors = embed({caption for captions in frame_captions.values() for caption in captions})
    save_file({clip: torch.stack([vectors[text] for text in texts]) for clip, texts in frame_captions.items()}, path)


def main() -> None:
    data, folder = data_folder().resolve() / "msrvtt", Path(sys.argv[1] if sys.argv[1:] else "runs/msrvtt").resolve()
    pool, queries, features = data / "test_videodatainfo.json.zip", data / "sgn_val.json", folder / "blip.safetensors"
    folder.mkdir(parents=True, exist_ok=True)
    if not features.exists():
        blip = read_json(data / "blip_frame_captions.json")
        save_features(features, {clip: blip[clip] for file in (pool, queries) for clip in References.load(file)})
    vidil = read_json(data / "vidil_predictions.json")
    (folder / "vidil.json").write_text(json.dumps({clip: vidil[clip][0] for clip in References.load(queries)}))
    options = ["--features", features, "--predictions", "vidil.json", "--output", "."]
    print(run_recipe("nearest_neighbour.py", pool, queries, *options, folder=folder))
    shutil.copy(folder / "similarity.png", Path(__file__).parents[1] / "docs/nearest-neighbour.png")


if __name__ == "__main__":
    main()
