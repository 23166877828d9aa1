import math
from collections import Counter
from random import Random

import pytest

from capmetrics_lightning import BLEU, METEOR, SPICE, WMD, CIDErD, LCEval, NNEval, RougeL
from capmetrics_lightning.metrics.learned import features
from capmetrics_lightning.metrics.learned.examples import draw_examples
from capmetrics_lightning.metrics.learned.training_data import check_training_data
from capmetrics_lightning.text.parsing.scene_graphs import pipeline
from tests.support.samples import arguments, make_samples
from tests.support.spacy_models import require_pipeline

TOY = "cat 1 0\nkitten 0.8 0.6\ndog 0 1\nball -0.6 0.8\n"


@pytest.fixture(autouse=True)
def _pipeline():
    require_pipeline("en_core_web_md")


def listed(scores):
    return {key: values.tolist() for key, values in scores.items()}


def test_the_features_are_the_scores_of_our_metrics_in_the_published_order():
    given = arguments(make_samples())
    texts, expected = (given["preds"], given["target"]), {}
    spice, cider = SPICE(model="en_core_web_md"), CIDErD(frequencies="coco-val")
    for metric in (BLEU(), METEOR(), RougeL(), WMD(), spice, cider):
        expected |= {key.removesuffix("_spacy"): values for key, values in listed(metric.score(*texts)).items()}
    of_nneval, of_lceval = listed(NNEval().features(*texts)), listed(LCEval().features(*texts))
    assert list(of_nneval) == ["meteor", "wmd", "bleu_1", "bleu_2", "bleu_3", "bleu_4", "spice", "cider_d"]
    assert (len(of_lceval), list(of_lceval)[5:10]) == (16, ["rouge_l", "meteor", "wmd", "spice", "cider_d"])
    for name, values in [*of_nneval.items(), *list(of_lceval.items())[5:10]]:
        assert values == pytest.approx(expected[name], abs=1e-12), name


def test_precisions_recall_and_chains_by_hand():
    found = LCEval().features(["The dog chases a ball."], [["the dogs chase the cat", "a ball is on the green lawn"]])
    expected = {
        "precision_1": 3 / 5,
        "precision_2": 1 / 4,
        "precision_3": 0,
        "precision_4": 0,
        "recall_1": 3 / 7,
        # Against the first reference: 3 of 5 lemmas, 2 of 4 pairs and 1 of 2 triples. The two trees have one shape.
        "hwcm_lemmas_2": (3 / 5 + 2 / 4) / 2,
        "hwcm_lemmas_3": (3 / 5 + 2 / 4 + 1 / 2) / 3,
        "hwcm_lemmas_4": (3 / 5 + 2 / 4 + 1 / 2) / 4,
        "hwcm_roles_2": 1,
        "hwcm_roles_3": 1,
    }
    assert {name: found[name].item() for name in expected} == pytest.approx(expected)


def test_the_cosine_is_signed_and_the_best_and_minus_one_without_words(tmp_path):
    (tmp_path / "toy.txt").write_text(TOY)
    metric = LCEval(vectors=tmp_path / "toy.txt")
    found = metric.features(
        ["kitten ball", "ball", "ball", "it is"], [["cat cat dog"], ["cat"], ["cat", "dog"], ["cat"]]
    )
    assert found["mean_vector_cosine"].tolist() == pytest.approx([1.8 / math.sqrt(2 * 5), -0.6, 0.8, -1], abs=1e-6)
    assert found["wmd"][0].item() == pytest.approx(0.438152, abs=1e-6)


def test_both_metrics_together_measure_each_feature_and_parse_each_text_once_with_one_pipeline(monkeypatch):
    measured, parsed = Counter(), Counter()
    measure, parse = features.unchecked_statistics, pipeline._parse
    monkeypatch.setattr(features, "unchecked_statistics", lambda m, b: measured.update([m.name]) or measure(m, b))
    monkeypatch.setattr(
        pipeline, "_parse", lambda texts, *by: parsed.update((t, by[0]) for t in texts) or parse(texts, *by)
    )
    for metric in (NNEval(), LCEval(), NNEval()):
        metric.score(["a heron wades"], [["a heron stands in a pond"]])
    assert (len(measured), set(measured.values())) == (8, {1})
    assert parsed == {("a heron wades", "en_core_web_md"): 1, ("a heron stands in a pond", "en_core_web_md"): 1}


def test_a_human_candidate_is_never_among_its_references_and_its_rivals_face_the_same():
    human = {"a": ["A dog runs.", "a dog runs", "the pup is fast"], "b": ["two cats nap", "pets on a sofa"]}
    data = check_training_data(human, {"a": "a dog", "b": ["a cat", "a sofa"]}, None)
    examples = draw_examples(data, Random(0), corruptions=True)
    assert examples.kinds == ["human", "machine", "other clip", "corrupted"] * 4
    assert dict(zip(examples.batch.captions[::4], examples.batch.references[::4], strict=True)) == {
        "a dog runs": ("the pup is fast",),
        "the pup is fast": ("A dog runs.", "a dog runs"),
        "two cats nap": ("pets on a sofa",),
        "pets on a sofa": ("two cats nap",),
    }
    assert examples.batch.references == [clip for clip in examples.batch.references[::4] for _ in range(4)]
    assert draw_examples(data, Random(0), corruptions=False).kinds == ["human", "machine"] * 4
