"""Every way to name a model gives the same scores, and a wrong model fails at construction."""

import json
import os
import pickle
import random
import shutil
import subprocess
import sys
from fractions import Fraction

import numpy as np
import open_clip
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from capmetrics_lightning import CLIPEncoder, CLIPScore, EMScoreRef, PACScore, VideoPACScore
from capmetrics_lightning.support.warning_types import WithheldWarning
from tests.support.plain_clip import PlainClip, as_images, idf_of, token_ids
from tests.support.samples import arguments, make_samples
from tests.support.tiny_clip import (
    TINY,
    as_transformers,
    save_open_clip,
    save_transformers,
    seeded_clip,
    transformers_tokenizer,
)

SAMPLES = make_samples(4)
GELU = {**TINY, "quick_gelu": False}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The same weights in every stored form. open_clip knows them as ``tiny:seeded``, which needs QuickGELU."""
    folder, model = tmp_path_factory.mktemp("saved"), seeded_clip()
    save_open_clip(model, folder / "open_clip")
    save_transformers(model, folder / "transformers")
    torch.save({"state_dict": {**model.state_dict(), "vocab_size": torch.tensor(49408)}}, folder / "weights.pth")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(open_clip.factory._MODEL_CONFIGS, "tiny", GELU)
        patch.setitem(open_clip.factory._MODEL_CONFIGS, "tiny-quickgelu", TINY)
        tags = {"seeded": {"file": str(folder / "open_clip/open_clip_model.safetensors"), "quick_gelu": True}}
        patch.setitem(open_clip.pretrained._PRETRAINED, "tiny", tags)
        yield folder


@pytest.fixture(scope="module")
def expected():
    plain, idf = PlainClip(seeded_clip()), idf_of([text for sample in SAMPLES for text in sample["references"]])
    return [
        plain.emscore_ref(sample["captions"], sample["references"], plain.frames(as_images(sample["videos"])), idf)
        for sample in SAMPLES
    ]


def scores(model):
    return EMScoreRef(model).score(**arguments(SAMPLES))["emscore_ref"].tolist()


def with_separate_text_tower(saved):
    model = open_clip.CustomTextCLIP(**TINY)
    open_clip.load_checkpoint(model, str(saved / "open_clip/open_clip_model.safetensors"))
    return model


FORMS = {
    "tag": lambda saved: "tiny:seeded",
    "open_clip folder": lambda saved: saved / "open_clip",
    "local-dir": lambda saved: f"local-dir:{saved / 'open_clip'}",
    "file": lambda saved: f"tiny-quickgelu:{saved / 'weights.pth'}",
    "safetensors": lambda saved: CLIPEncoder(
        f"tiny:{saved / 'open_clip/open_clip_model.safetensors'}", quick_gelu=True
    ),
    "transformers folder": lambda saved: str(saved / "transformers"),
    "open_clip module": lambda saved: seeded_clip(),
    "CustomTextCLIP": with_separate_text_tower,
    "transformers module": lambda saved: CLIPEncoder(
        as_transformers(seeded_clip()), tokenizer=transformers_tokenizer()
    ),
    "loaded transformers module": lambda saved: transformers.CLIPModel.from_pretrained(saved / "transformers"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_plain_formulas_scores(form, saved, expected):
    assert scores(FORMS[form](saved)) == pytest.approx(expected, abs=1e-5)


def test_the_activation_is_never_guessed(saved, expected):
    with pytest.raises(ValueError, match="quick_gelu=True"):
        CLIPEncoder(f"tiny:{saved / 'weights.pth'}")
    wrong = CLIPEncoder(f"tiny:{saved / 'weights.pth'}", quick_gelu=False)
    assert scores(wrong) != pytest.approx(expected, abs=1e-5)
    assert (wrong.signature["activation"], CLIPEncoder("tiny:seeded").signature["activation"]) == ("gelu", "quick_gelu")
    assert CLIPEncoder("tiny-quickgelu:seeded").shared is CLIPEncoder("tiny:seeded").shared


@pytest.mark.parametrize("library", ["open_clip", "transformers"])
def test_tokens_are_openais_in_both_libraries(library, saved):
    encoder = CLIPEncoder(saved / library)
    for text in ["", "cat !( x", "It’s 3 1/2 CAFÉS &amp; a\rdog", "cafÃ© 😀 狗", "\ud800 \x00", "dog " * 120]:
        assert encoder.tokenize(text) == token_ids(text)
    for marker in ["<|endoftext|>", "<end_of_text>", "&lt;START_OF_TEXT>"]:
        assert encoder.tokenize(f"a {marker} dog") == token_ids(f"a < {marker.removeprefix('&lt;').lstrip('<')} dog")


def test_a_signature_names_weights_and_not_their_place(saved, tmp_path):
    folder = shutil.copytree(saved / "open_clip", tmp_path / "copy")
    before = CLIPScore(folder)
    assert before.settings == CLIPScore(saved / "open_clip").settings
    save_open_clip(seeded_clip(seed=1), folder)
    os.utime(folder / "open_clip_model.safetensors", ns=(0, 0))
    assert CLIPScore(folder).settings != before.settings


def test_loading_is_isolated_from_its_surroundings(saved, tmp_path, expected):
    def random_state():
        return torch.get_rng_state().tolist(), random.getstate(), repr(np.random.get_state())

    for library in ("open_clip", "transformers"):
        folder, before = shutil.copytree(saved / library, tmp_path / library), random_state()
        torch.set_default_dtype(torch.bfloat16)
        try:
            with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
                encoder = CLIPEncoder(folder)
        finally:
            torch.set_default_dtype(torch.float32)
        assert random_state() == before
        assert not any(weights.is_inference() for weights in encoder.shared.model.parameters())
        assert scores(encoder) == pytest.approx(expected, abs=1e-5)


def test_half_precision_weights_run_in_float32(tmp_path):
    as_transformers(seeded_clip()).half().save_pretrained(save_transformers(seeded_clip(), tmp_path))
    assert scores(tmp_path) == pytest.approx(scores(seeded_clip().half()), abs=1e-5)


def test_untrained_weights_score_only_when_asked_for(model, tmp_path):
    untrained = open_clip.CLIP(**TINY)
    model.visual = untrained.visual
    for choice in (untrained, model, save_open_clip(untrained, tmp_path)):
        with pytest.raises(ValueError, match=r"untrained or partly loaded.*allow_untrained=True"):
            CLIPScore(choice)
        assert len(scores(CLIPEncoder(choice, allow_untrained=True))) == len(SAMPLES)


def drop_a_weight(folder):
    (path,) = folder.glob("*.safetensors")
    weights = {name: value.clone() for name, value in load_file(path).items() if "text_projection" not in name}
    save_file(weights, path)


def remove(*patterns):
    return lambda folder: [path.unlink() for pattern in patterns for path in folder.glob(pattern)]


def write(name, content):
    return lambda folder: (folder / name).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("library", "damage", "message"),
    [
        ("open_clip", remove("*.safetensors"), "could not be loaded"),
        ("open_clip", drop_a_weight, "Missing key.*text_projection"),
        (
            "open_clip",
            write("open_clip_config.json", {"model_cfg": TINY, "preprocess_cfg": {"resize_mode": "squash"}}),
            "squash",
        ),
        ("transformers", drop_a_weight, "1 missing weights.*text_projection"),
        ("transformers", remove("tokenizer*", "vocab*", "merges*"), "tokenizer"),
        ("transformers", lambda folder: (folder / "preprocessor_config.json").write_text("{"), "valid JSON"),
        ("transformers", write("config.json", {"model_type": "bert"}), "'bert' model"),
        ("transformers", write("preprocessor_config.json", {"do_center_crop": False}), "do_center_crop=False"),
    ],
)
def test_a_broken_folder_is_refused(library, damage, message, saved, tmp_path):
    folder = shutil.copytree(saved / library, tmp_path / library)
    damage(folder)
    with pytest.raises((ValueError, RuntimeError, OSError), match=message):
        CLIPScore(folder)


def test_a_saved_processor_of_the_usual_kind_is_accepted(saved, tmp_path, expected):
    folder = shutil.copytree(saved / "transformers", tmp_path / "transformers")
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    transformers.CLIPProcessor(images, transformers_tokenizer()).save_pretrained(folder)
    assert scores(folder) == pytest.approx(expected, abs=1e-5)


def test_a_folders_own_normalisation_is_used(saved, tmp_path, expected):
    options = {"size": 32, "crop_size": 32, "resample": 3, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    theirs = shutil.copytree(saved / "transformers", tmp_path / "transformers")
    write("preprocessor_config.json", options)(theirs)
    ours = shutil.copytree(saved / "open_clip", tmp_path / "open_clip")
    write("open_clip_config.json", {"model_cfg": TINY, "preprocess_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}})(ours)
    assert scores(theirs) == pytest.approx(scores(ours), abs=1e-5)
    assert scores(theirs) != pytest.approx(expected, abs=1e-4)


def other_text_tower(**options):
    return seeded_clip(config={**TINY, "text_cfg": {**TINY["text_cfg"], **options}})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: CLIPScore("ViT-B-32"), "names no model with weights"),
        (lambda: CLIPScore("/no/folder"), "not a folder"),
        (lambda: CLIPScore("ViT-B-32:no.pt"), "neither a file nor a tag.*openai"),
        (lambda: CLIPScore("ViT-X:openai"), "no architecture 'ViT-X'"),
        (lambda: CLIPScore(None), "model must be"),
        (lambda: CLIPScore(torch.nn.Linear(1, 1)), "not a CLIP model"),
        (lambda: CLIPScore(as_transformers(seeded_clip())), "no tokenizer"),
        (lambda: CLIPScore(as_transformers(seeded_clip()).text_model), "both towers"),
        (lambda: CLIPScore(other_text_tower(no_causal_mask=True)), "causal"),
        (lambda: CLIPScore(other_text_tower(pool_type="last")), "from its end token"),
        (lambda: CLIPScore(other_text_tower(vocab_size=100)), "has 100 tokens"),
        (lambda: CLIPEncoder("ViT-B-32:openai", quick_gelu=False), "quick_gelu= goes with"),
        (lambda: CLIPEncoder("ViT-B-32:openai", tokenizer=str.split), "tokenizer= goes with"),
        (lambda: CLIPEncoder("ViT-B-32:openai", normalization="half"), "normalization= goes with"),
        (lambda: CLIPEncoder(normalization=0.5), "normalization must be one of"),
        (lambda: PACScore(CLIPEncoder(seeded_clip()), normalization="half"), "Pass normalization= to CLIPEncoder"),
        (lambda: CLIPEncoder(batch_size=0), "batch_size must be"),
        (lambda: CLIPScore(num_frames=10, middle=True), "Choose one"),
        (lambda: CLIPScore(weight=0), "weight must be"),
        (lambda: EMScoreRef(seeded_clip(), idf=True), "idf must be"),
        (lambda: PACScore(), "needs its authors' weights"),
        (lambda: PACScore("missing.pth"), "no PAC-S checkpoint"),
        (lambda: PACScore(CLIPEncoder("tiny:seeded")), "is not PAC-S"),
    ],
)
def test_a_wrong_choice_is_refused(build, message, saved):
    with pytest.raises((TypeError, ValueError, FileNotFoundError), match=message):
        build()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: {"state_dict": weights, "rate": Fraction(1, 2)}, "not unpickled"),
        (lambda weights: {**weights, "visual.conv1.lora_A": torch.ones(4, 3)}, "LoRA.*Merge"),
        (lambda weights: {**weights, "extra": torch.ones(1)}, "exactly the weights"),
        (lambda weights: dict(list(weights.items())[1:]), "exactly the weights"),
        (lambda weights: {**weights, "text_projection": weights["text_projection"] * torch.nan}, "not finite"),
    ],
)
def test_a_wrong_checkpoint_is_refused(change, message, model, saved, tmp_path):
    torch.save(change(model.state_dict()), tmp_path / "pac.pth")
    with pytest.raises(ValueError, match=message):
        PACScore(tmp_path / "pac.pth", architecture="tiny-quickgelu")


def test_pac_score_reads_its_authors_kind_of_checkpoint(saved):
    plain = PlainClip(seeded_clip())
    metric = PACScore(saved / "weights.pth", architecture="tiny-quickgelu", num_frames=None)
    expected = [
        plain.clip_score(sample["captions"], plain.frames(as_images(sample["videos"])), 2) for sample in SAMPLES
    ]
    assert metric.score(**arguments(SAMPLES))["pac_score_frame_mean"].tolist() == pytest.approx(expected, abs=1e-5)


def test_pac_score_for_videos_is_emscore_with_the_checkpoint(saved, expected):
    file, plain = saved / "weights.pth", PlainClip(seeded_clip())
    found = VideoPACScore(file, architecture="tiny-quickgelu", with_references=True).score(**arguments(SAMPLES))
    assert found["ref_video_pac_score"].tolist() == pytest.approx(expected, abs=1e-5)
    idf = idf_of([sample["captions"] for sample in SAMPLES])
    alone = [plain.emscore(sample["captions"], plain.frames(as_images(sample["videos"])), idf) for sample in SAMPLES]
    found = VideoPACScore(file, architecture="tiny-quickgelu").score(**arguments(SAMPLES))
    assert found["video_pac_score"].tolist() == pytest.approx(alone, abs=1e-5)


def test_pac_scores_mean_of_frames_never_takes_the_published_key(saved):
    folder, frames = saved / "open_clip", SAMPLES[0]["videos"]
    for options, videos, key in (
        ({}, as_images(frames[:1]), "pac_score"),
        ({"middle": True}, [frames], "pac_score"),
        ({"num_frames": 10}, [frames], "pac_score_frame_mean"),
        ({"num_frames": 10, "name": "pac_score"}, [frames], "pac_score_frame_mean"),
        ({"num_frames": None, "with_references": True}, [frames], "ref_pac_score_frame_mean"),
    ):
        assert list(PACScore(folder, **options).evaluate(["a dog"], [["a cat"]], videos=videos).corpus) == [key]
    # LightningCLI passes the defaults too.
    for options in ({}, {"num_frames": "auto", "fps": None, "middle": False}):
        with pytest.warns(WithheldWarning, match="VideoPACScore"):
            assert PACScore(folder, **options).evaluate(["a dog"] * 2, videos=[frames[0], frames]).corpus == {}


def test_pac_scores_large_model_gets_its_own_normalisation_and_a_bare_file_is_refused(saved, monkeypatch):
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "ViT-L-14", GELU)
    file, model, images = saved / "weights.pth", seeded_clip(config=GELU), as_images(SAMPLES[0]["videos"])
    text = model.encode_text(open_clip.tokenize("A photo depicts a dog"), normalize=True)[0]
    for options, moments in (({}, (0.5, 0.5)), ({"normalization": "openai"}, (None, None))):
        pixels = torch.stack(list(map(open_clip.image_transform(32, False, *moments), images)))
        found = PACScore(file, architecture="ViT-L-14", **options).score(["a dog"] * 3, videos=images)["pac_score"]
        assert found.tolist() == pytest.approx(
            (2 * model.encode_image(pixels, normalize=True) @ text).tolist(), abs=1e-5
        )
    with pytest.raises(ValueError, match=r"ViT-L-14:laion2b_s32b_b82k.*normalization="):
        CLIPEncoder(f"ViT-L-14:{file}", quick_gelu=False)
    assert CLIPEncoder(f"ViT-L-14:{file}", quick_gelu=False, normalization="half").shared.processor.std == (0.5,) * 3


def test_a_folder_without_its_image_processor_is_refused(saved, tmp_path):
    folder = shutil.copytree(saved / "transformers", tmp_path / "clip")
    pickled = pickle.dumps(CLIPScore(folder))
    (folder / "preprocessor_config.json").unlink()
    loaded = transformers.CLIPModel.from_pretrained(folder)
    for use in (lambda: CLIPScore(folder), lambda: CLIPScore(loaded), lambda: pickle.loads(pickled).settings):
        with pytest.raises(ValueError, match=r"does not say how its images were normalised.*image processor"):
            use()


def test_a_missing_library_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "open_clip", None)
    with pytest.raises(ImportError, match=r"open_clip.*pip install \"\.\[clip\]\""):
        CLIPScore("RN50:openai")


def test_the_libraries_are_not_imported_with_the_encoder():
    code = "import sys; from capmetrics_lightning import CLIPEncoder; "
    code += "print({'open_clip', 'transformers', 'ftfy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"
