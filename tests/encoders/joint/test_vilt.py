"""Our ViLT against the processor and the forward pass of transformers."""

import pickle
import shutil
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch.nn.functional import normalize

from capmetrics_lightning import UMIC, ViLBERTScore
from capmetrics_lightning.encoders.joint.encoder import JointEncoder
from capmetrics_lightning.encoders.joint.vilt import VILT_COCO
from tests.support.picture_models import TINY_VILT, save_vilt, seeded, seeded_vilt
from tests.support.samples import arguments, make_samples
from tests.support.text_models import GYM_CAPTIONS, GYM_REFERENCES, TINY_BERT, require_model

CAPTIONS = ["A man is running.", "two cats"]
REFERENCES = [["a woman runs on the grass", "people"], ["the dog plays the guitar"]]


def noise(height, width):
    return Image.fromarray(np.random.default_rng(height).integers(0, 256, (height, width, 3), dtype=np.uint8))


def image_processor(folder):
    kind = getattr(transformers, "ViltImageProcessorPil", None) or transformers.ViltImageProcessor
    return kind.from_pretrained(folder)


def assert_equal_to_transformers(model, folder, captions, references, images):
    tokenizer, processor = transformers.AutoTokenizer.from_pretrained(folder), image_processor(folder)

    def inputs(text, image):
        return {**tokenizer(text, return_tensors="pt"), **processor(image, return_tensors="pt")}

    def states(text, image):
        pair = inputs(text, image)
        return normalize(model.vilt(**pair).last_hidden_state[0, 1 : pair["input_ids"].shape[1] - 1])

    matches, chances = [], []
    with torch.no_grad(), torch.random.fork_rng():
        for caption, clip, image in zip(captions, references, images, strict=True):
            cosines = [states(caption, image) @ states(reference, image).T for reference in clip]
            sides = [(pair.amax(1).mean().item(), pair.amax(0).mean().item()) for pair in cosines]
            matches.append(np.mean([(2 * p * r / (p + r), p, r) for p, r in sides], axis=0))
            chances.append(model(**inputs(caption, image)).logits.sigmoid().item())
    ours = ViLBERTScore(folder).score(captions, references, videos=images)
    assert list(ours) == ["vilbertscore_vilt", "vilbertscore_vilt_precision", "vilbertscore_vilt_recall"]
    assert torch.stack(list(ours.values()), 1).numpy() == pytest.approx(np.array(matches), abs=1e-5)
    ours = UMIC(folder, matching_head=True).score(captions, videos=images)
    assert ours["umic_vilt_matching_head"].tolist() == pytest.approx(chances, abs=1e-5)


def test_images_of_two_shapes_in_one_batch_score_as_with_transformers():
    assert_equal_to_transformers(
        seeded_vilt(), str(TINY_VILT.__fspath__()), CAPTIONS, REFERENCES, [noise(40, 64), noise(90, 45)]
    )


@pytest.mark.slow
def test_the_true_configuration_with_seeded_weights(data, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(require_model("google-bert/bert-base-uncased"))
    model = seeded(transformers.ViltForImageAndTextRetrieval, transformers.ViltConfig())
    folder, gym = save_vilt(model, tmp_path, tokenizer), Image.open(data / "survey/gym.jpg")
    assert_equal_to_transformers(model, folder, GYM_CAPTIONS, [GYM_REFERENCES[:2]] * 2, [gym, noise(300, 250)])


@pytest.mark.slow
def test_the_default_weights(data):
    try:
        model = transformers.ViltForImageAndTextRetrieval.from_pretrained(VILT_COCO).eval()
    except OSError:
        pytest.skip(f"needs the weights of {VILT_COCO}")
    gym = Image.open(data / "survey/gym.jpg")
    assert_equal_to_transformers(model, VILT_COCO, GYM_CAPTIONS, [GYM_REFERENCES[:2]] * 2, [gym, gym])


@pytest.mark.parametrize("shape", [(32, 32), (240, 320), (333, 250), (97, 301), (11, 13)])
def test_resized_pixels_are_those_of_the_image_processor(shape):
    model, image = JointEncoder(TINY_VILT).model, noise(*shape)
    expected = image_processor(TINY_VILT.__fspath__())(image, return_tensors="pt")["pixel_values"][0]
    resized = model.resize(torch.from_numpy(np.array(image)).permute(2, 0, 1))
    torch.testing.assert_close(resized / 127.5 - 1, expected)


def test_a_very_narrow_image_keeps_one_row_of_patches():
    assert JointEncoder(TINY_VILT).model.resize(torch.zeros(3, 4, 400, dtype=torch.uint8)).shape == (3, 16, 48)


def test_a_long_text_is_cut_to_the_context_and_counted():
    metric, image = UMIC(TINY_VILT, matching_head=True), noise(32, 32)
    with pytest.warns(UserWarning, match="ignores the end"):
        report = metric.evaluate(["dog " * 38, "dog " * 38 + "runs"], videos=[image, image])
    first, second = report.samples[metric.name].values()
    assert (first, report.counts["truncated"]) == (pytest.approx(second), 1)


def test_a_pair_is_encoded_once_for_all_epochs_and_metrics():
    samples, metric = arguments(make_samples(seed=77)), ViLBERTScore(TINY_VILT)
    with mock.patch.object(metric.encoder.model, "token_states", wraps=metric.encoder.model.token_states) as spy:
        metric.score(**samples)
        ViLBERTScore(TINY_VILT, name="again").score(**samples)
    distinct = sum(len({caption, *clip}) for caption, clip in zip(samples["preds"], samples["target"], strict=True))
    assert sum(len(call.args[0]) for call in spy.call_args_list) == distinct


@pytest.mark.parametrize("metric", [ViLBERTScore, UMIC])
def test_a_text_only_model_is_refused(metric):
    with pytest.raises(ValueError, match=r"is a 'bert'.*use BERTScore"):
        metric(TINY_BERT)


def test_untrained_weights_score_only_when_asked_for(tmp_path):
    save_vilt(seeded_vilt(trained=False), tmp_path)
    with pytest.raises(ValueError, match=r"untrained.*allow_untrained=True"):
        ViLBERTScore(tmp_path)
    metric = ViLBERTScore(JointEncoder(tmp_path, allow_untrained=True))
    assert metric.score(["a dog"], [["a dog"]], videos=[noise(32, 32)])[metric.name].item() == pytest.approx(1)


def test_a_model_without_a_matching_head_serves_vilbertscore_alone(tmp_path):
    save_vilt(seeded_vilt().vilt, tmp_path)
    images = [noise(32, 32)] * 2
    scores = [ViLBERTScore(model).score(CAPTIONS, REFERENCES, videos=images) for model in (tmp_path, TINY_VILT)]
    torch.testing.assert_close(*scores)
    with pytest.raises(ValueError, match=r"matching head.*has none"):
        UMIC(tmp_path, matching_head=True)


def test_a_folder_without_its_tokenizer_is_refused(tmp_path):
    folder = shutil.copytree(TINY_VILT, tmp_path / "vilt", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    with pytest.raises((ValueError, OSError), match="tokenizer"):
        ViLBERTScore(folder)


def test_weights_that_changed_under_a_pickled_metric_are_noticed(tmp_path):
    pickled = pickle.dumps(ViLBERTScore(save_vilt(seeded_vilt(1), tmp_path)))
    (tmp_path / "model.safetensors").unlink()
    save_vilt(seeded_vilt(2), tmp_path)
    with pytest.raises(ValueError, match="have changed"):
        pickle.loads(pickled).score(["a dog"], [["a cat"]], videos=[noise(32, 32)])
