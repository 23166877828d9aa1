import json
import re
import runpy
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file, save_file

from capmetrics_lightning import Report
from tests.recipes.running import RECIPES, run_recipe
from tests.support.clips import write_clip
from tests.support.oracle_consensus import PairwiseCider, brute_force_sums, pairwise_bleu
from tests.support.oracle_counting import oracle_scores

SUBJECTS = ["man", "woman", "dog", "cat", "child"]
ACTIONS = ["runs in a park", "sleeps on the sofa", "is eating", "plays with a red ball"]
COLOURS = {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}


def write_splits(folder, train, queries):
    (folder / "train.json").write_text(json.dumps(train))
    (folder / "queries.json").write_text(json.dumps(queries))


@pytest.fixture
def world(tmp_path):
    """Features show a clip's subject and action through noise, and one reference in four has the wrong subject."""
    chance = np.random.default_rng(0)
    references, features = {}, {}
    for number in range(80):
        subject, action = chance.integers(5), chance.integers(4)
        named = [subject if chance.random() < 0.75 else chance.integers(5) for _ in range(chance.integers(2, 5))]
        references[f"c{number}"] = [f"{chance.choice(['a', 'the'])} {SUBJECTS[one]} {ACTIONS[action]}" for one in named]
        signal = np.concatenate([np.eye(5)[subject], np.eye(4)[action]])
        # The scales differ, so that a dot product would find other neighbours than the cosine.
        features[f"c{number}"] = chance.uniform(1, 9) * (signal + chance.normal(0, 0.3, (3, 9)))
    train, queries = dict(list(references.items())[:60]), dict(list(references.items())[60:])
    write_splits(tmp_path, train, queries)
    np.savez(tmp_path / "features.npz", **features)
    return train, queries, features


@pytest.fixture
def run_here(tmp_path, monkeypatch):
    """Run the script without the seconds that a new process takes to import torch."""

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(
            sys, "argv", ["recipe", "train.json", "queries.json", "--output", "out", *map(str, arguments)]
        )
        runpy.run_path(str(RECIPES / "nearest_neighbour.py"), run_name="__main__")
        return Report.load(tmp_path / "out/report.json")

    return run


def cosines(train, query, features):
    unit = {clip: features[clip].mean(0) / np.linalg.norm(features[clip].mean(0)) for clip in [*train, query]}
    return {clip: unit[clip] @ unit[query] for clip in train}


def plain_baseline(train, queries, features, k, m, pairwise):
    chosen = []
    for query in queries:
        nearest = sorted(train, key=cosines(train, query, features).get, reverse=True)[:k]
        pool = [text for clip in nearest for text in train[clip]]
        sums = np.array(brute_force_sums(pool, pairwise, [m])[m])
        chosen.append(pool[np.argmax(sums >= sums.max() * (1 - 1e-12))])
    return chosen


def test_the_sweep_the_best_captions_and_the_bins_are_those_of_a_plain_version(world, tmp_path):
    train, queries, features = world
    (tmp_path / "mine.json").write_text(json.dumps(dict.fromkeys(queries, "a man is eating")))
    options = ["--features", "features.npz", "--k", 1, 3, "--m", 2, "all", "--predictions", "mine.json"]
    printed = run_recipe("nearest_neighbour.py", "train.json", "queries.json", *options, folder=tmp_path)

    cider = PairwiseCider(train.values())
    captions = {(k, m): plain_baseline(train, queries, features, k, m, cider) for k in (1, 3) for m in (2, None)}
    scores = {pair: oracle_scores(chosen, queries.values())["cider_d"] for pair, chosen in captions.items()}
    for k in (1, 3):
        assert re.search(rf"k={k} +{scores[k, 2][0]:.4f} +{scores[k, None][0]:.4f}\n", printed)
    k, m = max(scores, key=lambda pair: scores[pair][0])
    assert f"Best: k={k}, m={m or 'all'}. They were chosen on the queries" in printed
    output = tmp_path / "runs/nearest-neighbour"
    assert Report.load(output / "report.json").captions == dict(zip(queries, captions[k, m], strict=True))

    closeness = [sum(sorted(cosines(train, query, features).values())[-50:]) for query in queries]
    by_bin = np.array(scores[k, m][1])[np.argsort(closeness)].reshape(10, 2).mean(1)
    baseline_rows = printed.split("Nearest neighbours, from")[1].splitlines()[2:12]
    assert [float(row.split()[-1]) for row in baseline_rows] == pytest.approx(by_bin, abs=1e-4)
    assert "mine.json, from the least similar" in printed
    with Image.open(output / "similarity.png") as plot:
        assert len(plot.getcolors(10**6)) > 2


def test_other_feature_files_and_bleu(world, tmp_path, run_here):
    train, queries, features = world
    save_file({clip: frames.mean(0) for clip, frames in features.items()}, tmp_path / "features.safetensors")
    (tmp_path / "arrays").mkdir()
    for clip, frames in features.items():
        np.save(tmp_path / f"arrays/{clip}.npy", frames)
    expected = plain_baseline(train, queries, features, 2, 2, pairwise_bleu)
    for source in ("features.safetensors", "arrays"):
        report = run_here("--features", source, "--k", 2, "--m", 2, "--similarity", "bleu_4")
        assert report.captions == dict(zip(queries, expected, strict=True))


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (None, r"lacks 1 of 80 clips, such as \['c7'\]"),
        (np.zeros(9), "'c7' are zero or not finite"),
        (np.full(9, np.nan), "'c7' are zero or not finite"),
        (np.ones(8), "'c7' has the shape"),
        (np.ones((2, 9, 9)), "'c7' has the shape"),
        (np.array([{}], dtype=object), "allow_pickle"),
    ],
)
def test_bad_features_stop_it(world, tmp_path, run_here, vector, message):
    features = {**world[2], "c7": vector}
    np.savez(tmp_path / "features.npz", **{clip: array for clip, array in features.items() if array is not None})
    with pytest.raises(SystemExit, match=message):
        run_here("--features", "features.npz")


def test_a_query_among_the_training_clips_is_refused(world, tmp_path, run_here):
    train, queries, _ = world
    write_splits(tmp_path, train, {**queries, "c3": train["c3"]})
    with pytest.raises(SystemExit, match=r"\['c3'\], are training clips too"):
        run_here("--features", "features.npz")


def save_backbone(kind, folder):
    import transformers as hub

    size = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    pixels = {"size": {"shortest_edge": 16}, "crop_size": {"height": 16, "width": 16}}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        if kind == "clip":
            vision = {**size, "image_size": 16, "patch_size": 8}
            model = hub.CLIPModel(hub.CLIPConfig(text_config=size, vision_config=vision, projection_dim=12))
            processor = hub.CLIPImageProcessor(**pixels)
        elif kind == "dinov2":
            model = hub.Dinov2Model(hub.Dinov2Config(image_size=16, patch_size=8, initializer_range=0.2, **size))
            processor = hub.BitImageProcessor(**pixels)
        else:
            model = hub.ResNetModel(hub.ResNetConfig(embedding_size=8, hidden_sizes=[24], depths=[1]))
            processor = hub.ConvNextImageProcessor(size=pixels["size"])
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("kind", "width"),
    [
        ("clip", 12),
        ("dinov2", 16),
        ("resnet", 24),
        pytest.param("facebook/dinov2-small", 384, marks=pytest.mark.slow),
        pytest.param("microsoft/resnet-50", 2048, marks=pytest.mark.slow),
    ],
)
def test_videos_get_the_caption_of_their_colour(tmp_path, run_here, kind, width):
    (tmp_path / "videos").mkdir()
    for name, colour in COLOURS.items():
        for split, shift in (("train", 0), ("query", 6)):
            write_clip(
                tmp_path / f"videos/{split}-{name}.mp4", np.full((3, 32, 48, 3), np.add(colour, shift), np.uint8)
            )
    write_splits(
        tmp_path, *({f"{split}-{name}": [f"all is {name}"] for name in COLOURS} for split in ("train", "query"))
    )
    backbone = kind if "/" in kind else save_backbone(kind, tmp_path / "model")
    options = ["--videos", "videos", "--backbone", backbone, "--frames", 2, "--k", 1, 500, "--m", 1]
    assert run_here(*options).captions == {f"query-{name}": f"all is {name}" for name in COLOURS}
    assert [vector.shape for vector in load_file(tmp_path / "out/features.safetensors").values()] == [(width,)] * 6

    (tmp_path / "videos/query-red.mp4").unlink()
    with pytest.raises(SystemExit, match=r"videos lacks 1 of 6 clips, such as \['query-red'\]"):
        run_here(*options)
