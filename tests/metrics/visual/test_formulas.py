"""Values worked by hand, and the plain one-sample formulas on the same weights."""

import pytest
import torch
from PIL import Image
from torch.nn.functional import pad

from capmetrics_lightning import (
    CLIPEncoder,
    CLIPScore,
    EMScore,
    EMScoreRef,
    PACScore,
    RefCLIPScore,
    References,
    evaluate,
    read_frames,
)
from capmetrics_lightning.encoders.clip.encoder import TextFeatures
from capmetrics_lightning.support.warning_types import WithheldWarning
from tests.support.datasets import msrvtt_test
from tests.support.plain_clip import END, START, PlainClip, as_images, idf_of
from tests.support.samples import arguments, make_samples
from tests.support.tiny_clip import OTHER_TINY_CLIP, TINY_CLIP, save_open_clip, save_transformers, seeded_clip

ODD = {"captions": "cat !( x", "references": ["dog !( cat", ""]}
SAMPLES = [*make_samples(), {**make_samples(12)[-1], **ODD}]
TRAINING = ["a man runs", "a man is slicing bread", "two cats !( on a stage"]


def vectors(*rows):
    return pad(torch.tensor(rows, dtype=torch.float32), (0, 16 - len(rows[0])))


class GivenTexts(CLIPEncoder):
    def __init__(self, given):
        super().__init__(TINY_CLIP)
        self.given = given

    def encode_texts(self, texts, device, **options):
        return [TextFeatures(torch.tensor(self.tokenize(text)), vectors(*self.given[text]), False) for text in texts]


def test_clip_score_is_clamped_for_each_sample():
    metric = CLIPScore(GivenTexts({"A photo depicts a": [(1, 0)]}))
    videos = [vectors((0.3, 0.91**0.5)), vectors((-0.1, 0.99**0.5))]
    assert metric.score(["a", "a"], videos=videos)["clip_score"].tolist() == pytest.approx([0.75, 0])
    assert metric(["a", "a"], videos=videos).item() == pytest.approx(0.375)


def test_ref_clip_score_takes_the_best_reference_without_the_factor():
    texts = {"cat": [(1, 0)], "kitten": [(0.8, 0.6)], "dog": [(0, 1)], "ball": [(-0.6, 0.8)]}
    metric = RefCLIPScore(GivenTexts(texts), prefix="")
    scores = metric.score(["cat", "cat"], [["dog", "kitten"], ["ball"]], videos=[vectors((3, 4))] * 2)
    assert scores["ref_clip_score"].tolist() == pytest.approx([2 * 1.5 * 0.8 / 2.3, 0])


# Among "a", "b" and "c", the start token, "a" and the end token weigh 0, ln 2 and (3 ln 2) / 6: as 0, 2 and 1.
@pytest.mark.parametrize(("idf", "expected"), [("uniform", 0.5536), (["a", "b", "c"], 0.5703)])
def test_emscore_of_three_tokens_and_two_frames(idf, expected):
    metric = EMScore(GivenTexts({"a": [(0, 0.6, 0.8), (0.8, 0.6, 0), (0.6, 0, 0.8)]}), idf=idf)
    assert metric(["a"], videos=[vectors((1, 0, 0), (0, 1, 0))]).item() == pytest.approx(expected, abs=5e-5)


def test_emscore_ref_takes_coarse_and_fine_from_different_references():
    east, north, up = (1, 0, 0), (0, 1, 0), (0, 0, 1)
    texts = {"a": [east, east, north], "b": [up, up, north], "c": [east, north, east]}
    # Against the frame all is 0. "b" has the coarse score 1 and the fine score 1/3; "c" has 0 and 1.
    assert EMScoreRef(GivenTexts(texts), idf="uniform")(["a"], [["b", "c"]], videos=[vectors(up)]).item() == 0.5


@pytest.fixture(scope="module")
def plain():
    return PlainClip(seeded_clip())


def assert_scores(metric, formula, plain, choose=slice(None)):
    expected = [formula(sample, plain.frames(as_images(sample["videos"][choose]))) for sample in SAMPLES]
    assert metric.score(**arguments(SAMPLES))[metric.name].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "frames"), [({}, [0] * 5 + [1] * 4 + [2]), ({"middle": True}, [1]), ({"num_frames": None}, [0, 1, 2])]
)
def test_clip_scores_equal_their_formulas(options, frames, plain):
    chosen = options or {"num_frames": 10}
    for weight, alone, with_references in (
        (2.5, CLIPScore(TINY_CLIP, **options), RefCLIPScore(TINY_CLIP, **options)),
        (2.0, PACScore(TINY_CLIP, **chosen), PACScore(TINY_CLIP, with_references=True, **chosen)),
    ):
        assert_scores(
            alone, lambda sample, video, w=weight: plain.clip_score(sample["captions"], video, w), plain, frames
        )
        assert_scores(
            with_references,
            lambda sample, video, w=weight: plain.ref_clip_score(sample["captions"], sample["references"], video, w),
            plain,
            frames,
        )


@pytest.mark.parametrize(
    ("idf", "weight"),
    [
        ("corpus", None),
        ("uniform", lambda token: 1),
        ("words", lambda token: token not in (START, END)),
        (TRAINING, lambda token: idf_of(TRAINING)(token)),
        (References({"a": TRAINING[:2], "b": TRAINING[2:]}), lambda token: idf_of(TRAINING)(token)),
    ],
)
def test_emscores_equal_their_formulas(idf, weight, plain):
    of_captions = weight or idf_of([sample["captions"] for sample in SAMPLES])
    of_references = weight or idf_of([text for sample in SAMPLES for text in sample["references"]])
    assert_scores(
        EMScore(TINY_CLIP, idf=idf), lambda sample, video: plain.emscore(sample["captions"], video, of_captions), plain
    )
    assert_scores(
        EMScoreRef(TINY_CLIP, idf=idf, clean=False),
        lambda sample, video: plain.emscore_ref(sample["captions"], sample["references"], video, of_references),
        plain,
    )


@pytest.mark.parametrize("options", [{}, {"middle": True}, {"num_frames": None}])
def test_embeddings_stand_for_their_frames(options, plain):
    metric = CLIPScore(TINY_CLIP, **options)
    given = [{**sample, "videos": 7 * plain.frames(as_images(sample["videos"]))} for sample in SAMPLES]
    assert metric(**arguments(given)).item() == pytest.approx(metric(**arguments(SAMPLES)).item(), abs=1e-5)


def test_long_texts_keep_their_end_token_and_are_counted(plain):
    captions = ["dog " * 120, "cat " * 120, "dog " * 72, "a dog"]
    references, video = [["a"], ["a"], ["a"], ["dog " * 73]], SAMPLES[0]["videos"][:1]
    with pytest.warns(UserWarning, match="context of 77 tokens"):
        report = RefCLIPScore(TINY_CLIP).evaluate(captions, references, videos=[video] * 4)
    frames = plain.frames(as_images(video))
    expected = [plain.ref_clip_score(*texts, frames) for texts in zip(captions, references, strict=True)]
    assert list(report.samples["ref_clip_score"].values()) == pytest.approx(expected, abs=1e-5)
    assert report.counts["truncated"] == 3


def test_one_sentence_gives_no_idf():
    with pytest.warns(WithheldWarning, match="single sentence"):
        assert EMScore(TINY_CLIP).score(**arguments(SAMPLES[:1]))["emscore"].isnan().all()


def test_the_signature_has_all_that_changes_a_score():
    metrics = [
        CLIPScore(TINY_CLIP),
        PACScore(OTHER_TINY_CLIP, with_references=True, middle=True),
        EMScore(TINY_CLIP),
        EMScoreRef(TINY_CLIP),
        *(EMScore(TINY_CLIP, idf=TRAINING[start : start + 2], name=f"fixed_{start}") for start in (0, 1)),
    ]
    given = arguments(SAMPLES)
    found = evaluate(given["preds"], given["target"], metrics, videos=given["videos"]).signature["metrics"]
    usual = {"activation": "quick_gelu", "frames": "uniform-10", "prefix": "A photo depicts ", "weight": 2.5}
    assert found["clip_score"].items() >= usual.items()
    assert found["ref_pac_score"].items() >= {"frames": "middle", "weight": 2.0, "with_references": True}.items()
    assert found["ref_pac_score"]["checksum"] != found["clip_score"]["checksum"]
    assert found["emscore"].items() >= {"frames": "all", "prefix": "", "idf": "candidates"}.items()
    assert found["emscore_ref"]["idf"] == "references"
    assert found["fixed_0"]["idf"] != found["fixed_1"]["idf"]


@pytest.mark.slow
def test_full_size_vit_b_32_through_both_libraries_on_real_clips_and_images(data, tmp_path):
    import open_clip

    config = open_clip.get_model_config("ViT-B-32-quickgelu")
    model = seeded_clip(config=config)
    clips, images = sorted(data.glob("videos/*")), sorted(data.glob("images/**/*.jpg"))[:8]
    predictions, references = msrvtt_test(data)
    ids = list(predictions)[: len(clips) + len(images)]
    captions, references = [predictions[name] for name in ids], [references[name][:3] for name in ids]

    plain, idf = PlainClip(model), idf_of([text for clip in references for text in clip])
    frames = [plain.frames(as_images(read_frames(path, num_frames=10))) for path in clips]
    frames += [plain.frames([Image.open(path).convert("RGB")]) for path in images]
    samples = list(zip(captions, references, frames, strict=True))
    expected = {
        "clip_score": [plain.clip_score(caption, video) for caption, _, video in samples],
        "ref_clip_score": [plain.ref_clip_score(*sample) for sample in samples],
        "emscore": [plain.emscore(caption, video, idf_of(captions)) for caption, _, video in samples],
        "emscore_ref": [plain.emscore_ref(*sample, idf) for sample in samples],
        "pac_score": [plain.clip_score(caption, video, 2) for caption, _, video in samples],
        "ref_pac_score": [plain.ref_clip_score(*sample, 2) for sample in samples],
    }
    assert all(max(scores) - min(scores) > 1e-3 for scores in expected.values())

    torch.save({"state_dict": model.state_dict()}, tmp_path / "pac.pth")
    folders = save_open_clip(model, tmp_path / "ours", config), save_transformers(model, tmp_path / "theirs", config)
    for folder, checkpoint in zip(folders, (tmp_path / "pac.pth", folders[1]), strict=True):
        metrics = [
            *(kind(folder, num_frames=10) for kind in (CLIPScore, RefCLIPScore, EMScore, EMScoreRef)),
            *(PACScore(checkpoint, with_references=choice) for choice in (False, True)),
        ]
        report = evaluate(captions, references, metrics, videos=clips + images)
        for key, scores in expected.items():
            assert list(report.samples[key].values()) == pytest.approx(scores, abs=1e-5)
