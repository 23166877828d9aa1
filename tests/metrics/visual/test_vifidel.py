import math

import numpy as np
import ot
import pytest
import torch
import transformers
from gensim.parsing.preprocessing import STOPWORDS
from PIL import Image

from capmetrics_lightning import VIFIDEL
from capmetrics_lightning.encoders.detection import Detector
from capmetrics_lightning.support.warning_types import CoverageWarning
from capmetrics_lightning.text.lexicon.glasgow_stop_words import GLASGOW_STOP_WORDS
from tests.support.samples import video
from tests.support.tiny_clip import TINY_CLIP
from tests.support.tiny_detr import CLASSES, TINY_DETR, save_detr
from tests.support.word_vectors import SAMPLE_VECTORS, TOY, require_spacy_vectors, seeded_vectors, write_glove


@pytest.fixture
def toy(tmp_path):
    return write_glove(tmp_path / "toy.txt", {**TOY, "fire": (1, 1), "x": (1, 1)})


def score(vectors, labels, caption, references=None):
    metric = VIFIDEL(vectors, labels={7: labels}, with_references=references is not None)
    return metric.score([caption], references and [references], ids=[7])["vifidel"].item()


def test_worked_examples(toy):
    labels = ["cat", "cat", "dog"]
    assert score(toy, labels, "kitten ball") == pytest.approx(0.438152, abs=1e-6)
    assert score(toy, labels, "kitten ball", ["cat", "kitten dog"]) == pytest.approx(0.824258, abs=1e-6)


def test_labels_split_and_stop_words_single_letters_and_unknown_words_go(toy):
    assert score(toy, ["Cat fire", "cat-dog", "zebra"], "The KITTEN's x, ball!") == pytest.approx(0.438152, abs=1e-6)


def test_the_stop_words_are_scikit_learns():
    # gensim has the same list with these additions.
    added = (
        "computer did didn does doesn doing don just kg km make quite really regarding say unless used using various"
    )
    assert STOPWORDS - set(added.split()) == GLASGOW_STOP_WORDS


def test_no_cost_scores_one_and_an_empty_caption_zero(toy):
    assert score(toy, ["cat"], "dog", ["cat dog"]) == 1
    assert score(toy, ["dog"], "it is") == 0


@pytest.mark.parametrize(
    ("labels", "reference", "reason"),
    [
        ([], "dog", "no object"),
        (["zebra"], "dog", "no word of the labels"),
        (["dog"], "zebra", "no word of the references"),
    ],
)
def test_a_clip_on_which_any_caption_would_score_zero_is_skipped(toy, labels, reference, reason):
    metric = VIFIDEL(toy, labels={"a": ["dog"], "b": labels}, with_references=True)
    with pytest.warns(CoverageWarning, match=f"'b'.*{reason}"):
        report = metric.evaluate(["dog"] * 2, [["dog"], [reference]], ids=["a", "b"])
    assert (report.corpus, report.counts["skipped"]) == ({"vifidel": 1}, 1)


@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_the_formula_over_pots_transport(tmp_path, seed):
    vectors = seeded_vectors([f"w{number}" for number in range(12)])
    unit = {word: vector / np.linalg.norm(vector) for word, vector in vectors.items()}
    generator = np.random.default_rng(seed)
    labels, caption, *references = (generator.choice(list(unit), size).tolist() for size in (6, 5, 3, 4, 2))

    def weighted(word):
        return unit[word] * np.mean([(1 - max(unit[word] @ unit[other] for other in one)) / 2 for one in references])

    costs = [[np.linalg.norm(weighted(label) - weighted(word)) for word in caption] for label in labels]
    found = score(write_glove(tmp_path / "v.txt", vectors), labels, " ".join(caption), list(map(" ".join, references)))
    assert found == pytest.approx(math.exp(-ot.emd2([], [], np.array(costs, dtype=float))), abs=1e-6)


def test_a_video_scores_the_mean_over_what_transformers_detects_in_its_frames():
    frames, caption = video(0, 0), "a woman on a bike"
    model = transformers.DetrForObjectDetection.from_pretrained(TINY_DETR.__fspath__())
    processor = transformers.DetrImageProcessor.from_pretrained(TINY_DETR.__fspath__())
    expected = []
    for frame in frames:
        with torch.no_grad():
            output = model(**processor(images=Image.fromarray(frame.transpose(1, 2, 0)), return_tensors="pt"))
        classes = processor.post_process_object_detection(output, threshold=0.3)[0]["labels"]
        expected.append(score(SAMPLE_VECTORS, [CLASSES[number] for number in classes], caption))
    assert len(set(expected)) == 3
    for num_frames, value in (("middle", expected[1]), (None, np.mean(expected))):
        metric = VIFIDEL(SAMPLE_VECTORS, detector=TINY_DETR, threshold=0.3, num_frames=num_frames)
        assert metric.score([caption], videos=[frames])["vifidel_detr"].item() == pytest.approx(value)


def test_the_key_and_the_signature_show_what_was_used(toy):
    require_spacy_vectors()
    assert VIFIDEL(detector=TINY_DETR, name="vifidel").result_keys == ("vifidel_detr_spacy",)
    report = VIFIDEL(labels={"a": ["dog", "cat", "dog"]}).evaluate(["a dog zzzqq"], ids=["a"])
    assert report.details == {"a": {"vifidel_spacy": "objects: cat, dog (2); no vector: zzzqq"}}
    assert VIFIDEL(toy, labels={"a": ["dog"]}).settings != VIFIDEL(toy, labels={"a": ["cat"]}).settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": "dog"}', "labels of 'a' are 'dog'"),
        ('{"a": [18]}', "list of strings"),
        ('{"a": ["dog"], "a": ["cat"]}', "'a' more than once"),
        ('["dog"]', "must map each id"),
        ('{"a": []}\n{"b": []}', "2 JSON values"),
        ("a,dog", "Line 1"),
    ],
)
def test_a_bad_file_of_labels_is_named(toy, tmp_path, text, message):
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(ValueError, match=rf"labels\.json.*{message}"):
        VIFIDEL(toy, labels=tmp_path / "labels.json")


def test_mistakes_are_refused(toy, tmp_path):
    metric = VIFIDEL(toy, labels={"a": ["dog"]})
    with pytest.raises(ValueError, match=r"no labels for sample 1 \(id 'b'\)"):
        metric.update(["dog", "dog"], ids=["a", "b"])
    with pytest.raises(ValueError, match="Pass ids="):
        metric.update(["dog"])
    for options, message in (
        ({"labels": {}, "threshold": 0.5}, "no video is looked at"),
        ({"threshold": 70}, "from 0 to below 1"),
        ({"num_frames": "first"}, "'middle', a number"),
        ({"detector": "./nowhere"}, "is neither"),
        ({"detector": save_detr(tmp_path / "fresh", looks_trained=False)}, "untrained"),
    ):
        with pytest.raises(ValueError, match=message):
            VIFIDEL(toy, **options)
    assert VIFIDEL(toy, detector=Detector(tmp_path / "fresh", allow_untrained=True)).name == "vifidel_detr"
    with pytest.raises((OSError, ValueError)):
        Detector(TINY_CLIP)


def test_a_frame_in_which_nothing_is_detected_has_no_score():
    metric = VIFIDEL(SAMPLE_VECTORS, detector=TINY_DETR, threshold=0.999)
    with pytest.warns(CoverageWarning, match="no object"):
        assert metric.score(["a dog"], videos=[np.zeros((3, 32, 32), np.uint8)])[metric.name].isnan().all()
