"""TIGEr and REO against their formulas, written plainly over Pillow's crops and open_clip's own calls."""

import pickle

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy.spatial.distance import cosine, mahalanobis
from scipy.special import expit, softmax
from scipy.stats import entropy

from capmetrics_lightning import REO, VIFIDEL, CLIPEncoder, TIGEr, VideoError
from capmetrics_lightning.encoders.clip.from_open_clip import OpenCLIP
from capmetrics_lightning.encoders.detection import Detections, Detector
from capmetrics_lightning.support.warning_types import CoverageWarning
from capmetrics_lightning.video.clips import Clip
from tests.support.clips import write_clip
from tests.support.tiny_clip import TINY_CLIP, open_clip_tokenizer, seeded_clip
from tests.support.tiny_detr import TINY_DETR, save_detr
from tests.support.word_vectors import SAMPLE_VECTORS

CAPTION, REFERENCES = "a dog runs", ["the dog is on the grass", "a puppy"]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 7, 3), dtype=np.uint8).repeat(8, 0).repeat(12, 1)
GRID = [
    (x, y, x + 84 // parts, y + 48 // parts)
    for parts in (1, 2, 3)
    for y in range(0, 48 - 48 // parts + 1, 24 // parts)
    for x in range(0, 84 - 84 // parts + 1, 42 // parts)
]


def unit(vectors):
    vectors = np.asarray(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def contexts(regions, words):
    affinities = unit(regions) @ unit(words).T
    affinities = np.where(affinities > 0, affinities, 0.1 * affinities)
    return softmax(9 * affinities / (np.linalg.norm(affinities, axis=0) + 1e-8), axis=1) @ unit(words)


def plain_tiger(regions, caption, references):
    def grounding(words):
        return np.array([1 - cosine(*pair) for pair in zip(regions, contexts(regions, words), strict=True)])

    def gain(scores):
        order = np.argsort(-scores, kind="stable")
        return sum((t[region] - t.min()) / np.ptp(t) / np.log2(rank + 2) for rank, region in enumerate(order))

    s, t = grounding(caption), np.mean(list(map(grounding, references)), axis=0)
    distance = entropy(softmax(t), softmax(s)) + np.log(np.linalg.norm(t) / np.linalg.norm(s))
    return (gain(s) / gain(t) + 1 - expit(1.5 * distance)) / 2


def plain_reo(said, targets, covariance=None):
    if covariance is None:
        spread = np.cov(targets.T)
        covariance = 0.9 * spread + 0.1 * np.trace(spread) / len(spread) * np.eye(len(spread))

    def distance(x, onto):
        return mahalanobis(x, x - (x @ onto) / (onto @ onto) * onto, np.linalg.inv(covariance))

    return np.mean([(1 - cosine(a, g), distance(a, g), distance(g, a)) for a, g in zip(said, targets, strict=True)], 0)


@torch.no_grad()
def clip_vectors(model, boxes):
    transform = open_clip.image_transform(model.visual.image_size, is_train=False)
    regions = model.encode_image(torch.stack([transform(Image.fromarray(PIXELS).crop(box)) for box in boxes]))
    tokens, states = open_clip_tokenizer()([CAPTION, *REFERENCES]), []
    with model.ln_final.register_forward_hook(lambda *call: states.append(call[2])):
        model.encode_text(tokens)
    words = [row[: end + 1] @ model.text_projection for row, end in zip(states[0], tokens.argmax(1), strict=True)]
    return regions.numpy(), [vectors.numpy() for vectors in words]


def values(metric, videos=(PIXELS,), **arguments):
    return [score.item() for score in metric.score([CAPTION], [REFERENCES], videos=videos, **arguments).values()]


def assert_formulas_hold(regions, words, videos=(PIXELS,), /, **options):
    said, *targets = (contexts(regions, text) for text in words)
    expected = plain_tiger(regions, words[0], words[1:])
    assert values(TIGEr(**options), videos) == pytest.approx([expected], abs=1e-5)
    assert values(REO(**options), videos) == pytest.approx(plain_reo(said, unit(regions)), rel=1e-4)
    expected = np.mean([plain_reo(said, target) for target in targets], axis=0)
    assert values(REO(with_references=True, **options), videos) == pytest.approx(expected, rel=1e-4)


@pytest.fixture
def own():
    """Regions and words of the shapes that SCAN gives."""
    generator = torch.Generator().manual_seed(0)
    words = {text: torch.randn(len(text.split()) + 2, 1024, generator=generator) for text in (CAPTION, *REFERENCES)}
    return torch.randn(36, 1024, generator=generator), words


def test_clip_on_the_grid():
    assert len(GRID) == 35
    assert_formulas_hold(*clip_vectors(seeded_clip(), GRID), model=TINY_CLIP)


def test_clip_on_detected_boxes():
    found = Detector(TINY_DETR).detect(torch.tensor(PIXELS).permute(2, 0, 1), torch.device("cpu"))
    boxes = (Detections.unpack(found).boxes[:36] * torch.tensor([84, 48, 84, 48])).round().int().tolist()
    assert_formulas_hold(*clip_vectors(seeded_clip(), boxes), model=TINY_CLIP, detector=TINY_DETR)


@pytest.mark.slow
def test_the_default_architecture_with_seeded_weights():
    model = seeded_clip(config=open_clip.get_model_config("ViT-B-32-quickgelu"))
    assert_formulas_hold(*clip_vectors(model, GRID), model=CLIPEncoder(model))


def test_vectors_of_the_users_own(own):
    regions, words = own[0][:, :9], {text: vectors[:, :9] for text, vectors in own[1].items()}
    assert_formulas_hold(regions.numpy(), list(words.values()), [regions], words=words.get)
    said = contexts(regions, words[CAPTION])
    for choice, matrix in (("identity", np.eye(9)), (np.eye(9) + 0.5, np.eye(9) + 0.5)):
        found = values(REO(words=words, covariance=choice), [regions])
        assert found == pytest.approx(plain_reo(said, unit(regions), matrix))


@pytest.mark.parametrize("form", ["npz", "safetensors", "folder"])
def test_files_of_scan_features_give_the_bare_key_and_the_mean_over_frames(own, tmp_path, form):
    regions, words = own
    frames = torch.stack([regions, regions.roll(1, 1)])
    paths = {option: tmp_path / f"{option}.{form}" for option in ("features", "words")}
    for path, arrays in zip(paths.values(), ({"7": frames}, words), strict=True):
        if form == "safetensors":
            save_file(arrays, path)
        elif form == "npz":
            np.savez(path, **arrays)
        else:
            path.mkdir()
            for name, array in arrays.items():
                np.save(path / f"{name}.npy", array)
    metric = pickle.loads(pickle.dumps(TIGEr(**paths, backbone="scan", num_frames=None)))
    expected = [plain_tiger(frame.numpy(), words[CAPTION], list(words.values())[1:]) for frame in frames]
    assert metric.evaluate([CAPTION], [REFERENCES], ids=[7]).corpus == {"tiger": pytest.approx(np.mean(expected))}
    with pytest.raises(VideoError, match=r"id '8'.*no entry"):
        values(metric, ids=[8])


def test_only_scan_gives_the_bare_key(own):
    regions, words = own
    assert TIGEr(TINY_CLIP, name="tiger").result_keys == ("tiger_clip",)
    assert TIGEr(words=words, name="TIGEr").result_keys == ("tiger_custom",)
    assert REO(TINY_CLIP).result_keys == ("reo_clip_relevance", "reo_clip_extraness", "reo_clip_omission")
    assert REO(words=words, backbone="scan").result_keys[0] == "reo_relevance"
    with pytest.raises(ValueError, match="Pass words= too"):
        TIGEr(TINY_CLIP, backbone="scan")
    with pytest.raises(ValueError, match=r"\[10, 1024\].*SCAN"):
        values(TIGEr(words=words, backbone="scan"), [regions[:10]])


def test_given_regions_go_with_clips_words():
    regions, _ = clip_vectors(seeded_clip(), GRID)
    found = values(TIGEr(TINY_CLIP, features={"a": regions}), None, ids=["a"])
    assert found == pytest.approx(values(TIGEr(TINY_CLIP)), abs=1e-5)


def test_mistakes_with_features_are_refused(own, tmp_path):
    regions, words = own
    for options, video, message in (
        ({"words": {CAPTION: words[CAPTION]}}, regions, "nothing for 'the dog is on the grass'"),
        ({"words": words}, regions[:, :512], "512 dimensions.*1024"),
        ({"words": words}, PIXELS, "is pixels"),
        ({"words": lambda text: torch.eye(3, 1024) * torch.tensor([[1], [1], [0]])}, regions, "padding"),
        ({"words": lambda text: regions[0]}, regions, r"\[words, width\]"),
        ({"words": words, "features": {"a": regions * torch.nan}}, None, "'a' of features holds NaN"),
        ({"words": words, "features": {"a": regions[0]}}, None, "2 axes"),
        # They would be the frames of a clip to the CLIP metrics.
        ({"model": TINY_CLIP}, regions[:, :16], "needs pixels"),
    ):
        with pytest.raises(ValueError, match=message):
            values(TIGEr(**options), [video], ids=["a"])
    np.savez(tmp_path / "pickled.npz", a=np.array([{}]))
    with pytest.raises(ValueError, match=r"pickled\.npz"):
        values(TIGEr(words=words, features=tmp_path / "pickled.npz"), ids=["a"])
    for name in ("damaged.npz", "damaged.safetensors"):
        (tmp_path / name).write_text("not arrays")
        with pytest.raises(ValueError, match=name):
            TIGEr(words=tmp_path / name)
    with pytest.raises(ValueError, match="positive definite"):
        REO(words=words, covariance=np.ones((2, 2)))


@pytest.mark.parametrize("kind", [TIGEr, REO])
def test_a_black_frame_is_skipped_and_counted(kind):
    with pytest.warns(CoverageWarning, match="no score for .*'black'.*all alike"):
        report = kind(TINY_CLIP).evaluate(
            [CAPTION] * 2, [REFERENCES] * 2, ids=["black", "b"], videos=[0 * PIXELS, PIXELS]
        )
    assert list(report.corpus.values()) == pytest.approx(values(kind(TINY_CLIP), [PIXELS]))
    assert report.counts["skipped"] == 1


def test_a_model_that_the_user_changes_is_followed():
    model = seeded_clip(1)
    metric = TIGEr(model)
    model.load_state_dict(seeded_clip().state_dict())
    report = metric.evaluate([CAPTION], [REFERENCES], videos=[PIXELS])
    assert list(report.corpus.values()) == pytest.approx(values(TIGEr(TINY_CLIP)), abs=1e-5)
    assert report.signature["metrics"]["tiger_clip"]["checksum"] == TIGEr(TINY_CLIP).settings["checksum"]


def test_a_clip_is_decoded_detected_and_encoded_once_for_all_metrics_and_epochs(tmp_path, monkeypatch):
    write_clip(tmp_path / "clip.mp4", 7)
    clip, detector = CLIPEncoder(TINY_CLIP, cache_dir=tmp_path / "cache"), Detector(TINY_DETR)
    metrics = [
        TIGEr(clip, detector=detector),
        VIFIDEL(SAMPLE_VECTORS, detector=detector, threshold=0.1),
        REO(clip, detector=detector),
    ]
    detector.shared.features._lasting.clear()
    calls = []

    def record(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(name) or method(*args, **kwargs))

    for owner, name in ((Clip, "chunks"), (Detector, "_detect"), (OpenCLIP, "image_features")):
        record(owner, name)
    first = [values(metric, [tmp_path / "clip.mp4"]) for metric in metrics]
    clip.shared.features._lasting.clear()
    for metric, expected in zip(metrics, first, strict=True):
        assert values(metric.clone(), [tmp_path / "clip.mp4"]) == pytest.approx(expected, rel=1e-5)
    assert calls == ["chunks", "_detect", "image_features"]


@pytest.mark.parametrize("kind", [TIGEr, REO])
def test_a_frame_whose_regions_are_all_alike_is_left_out_of_its_clips_mean(own, kind):
    regions, words = own
    features = {"fade-in": torch.stack([regions[:1].expand(36, -1), regions, regions]), "sound": regions}
    metric = kind(features=features, words=words, num_frames=None)
    report = metric.evaluate([CAPTION] * 2, [REFERENCES] * 2, ids=list(features))
    assert report.counts["skipped"] == 0
    for scores in report.samples.values():
        assert scores["fade-in"] == pytest.approx(scores["sound"])


def test_a_detector_that_changed_under_a_pickled_metric_is_noticed(tmp_path):
    pickled = pickle.dumps(TIGEr(TINY_CLIP, detector=save_detr(tmp_path, seed=1)))
    (tmp_path / "model.safetensors").unlink()
    save_detr(tmp_path, seed=2)
    with pytest.raises(ValueError, match="have changed"):
        values(pickle.loads(pickled))
