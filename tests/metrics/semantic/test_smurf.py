import sys

import pytest
import torch

from capmetrics_lightning import SMURF
from capmetrics_lightning.metrics.semantic.smurf import GRAMMAR_MODEL, STYLE_MODEL
from capmetrics_lightning.text.parsing.concepts import word_tokenizer
from tests.support.datasets import read_json
from tests.support.text_models import GYM_CAPTIONS, GYM_REFERENCES, TINY_BERT, TINY_ROBERTA, require_model

PUBLISHED_NAMES = {"smurf_sparcs": "SPARCS", "smurf_spurts": "SPURTS", "smurf_mima": "MIMA", "smurf": "SMURF"}


def tiny():
    return SMURF(style_model=TINY_ROBERTA, grammar_model=TINY_BERT)


@pytest.fixture(scope="module")
def smurf():
    require_model(STYLE_MODEL), require_model(GRAMMAR_MODEL)
    return SMURF()


@pytest.fixture(scope="module")
def karpathy(data):
    references = {}
    for row in read_json(data / "coco/karpathy_ref.json"):
        references.setdefault(row["image_id"], []).append(row["caption"])
    rows = read_json(data / "coco/karpathy_cand.json")
    captions, targets = [row["caption"] for row in rows], [references[row["image_id"]] for row in rows]
    return captions, targets, read_json(data / "coco/smurf_scores.json")


@pytest.mark.parametrize("count", [40, pytest.param(20_000, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])])
def test_the_authors_published_scores(smurf, karpathy, count):
    captions, references, published = karpathy
    scores = smurf.score(captions[:count], references[:count])
    for key, name in PUBLISHED_NAMES.items():
        expected = torch.tensor(published[name][:count], dtype=torch.float64)
        torch.testing.assert_close(scores[key], expected, atol=1e-5, rtol=0)


def test_sparcs_of_published_rows_whose_references_have_single_quotes(karpathy):
    rows = zip(*karpathy[:2], karpathy[2]["SPARCS"], strict=True)
    captions, references, expected = zip(*(row for row in rows if " '" in " ".join(["", *row[1]])), strict=True)
    assert len(captions) >= 8
    assert tiny().score(captions, references)["smurf_sparcs"].tolist() == pytest.approx(expected, abs=1e-12)


def test_the_example_of_the_survey(smurf):
    scores = smurf.score([*GYM_CAPTIONS, "two zebras graze near a river"], [GYM_REFERENCES] * 3)
    # The survey prints 0.98 and 0.65. The further digits come from an independent implementation.
    expected = {
        "smurf": [0.979712, 0.654134, -1.166410],
        "smurf_sparcs": [0.551724, 0.468085, 0],
        "smurf_spurts": [0.407788, 0.381986, 0.513632],
        "smurf_mima": [0.459226, 0.546121, 0.501068],
    }
    for key, values in expected.items():
        assert scores[key].tolist() == pytest.approx(values, abs=1e-5)


def test_sparcs_by_hand():
    # dog weighs 1, and run, sit and grass 1/2 each. With cat unmatched, P = 1.5 / 2.5 and R = 1.5 / 2.5.
    references = ["A dog runs.", "The dogs sit on well-kept grass"]
    assert tiny().score(["a dog and a cat, running"], [references])["smurf_sparcs"].item() == pytest.approx(0.6)


def test_an_empty_caption_has_parts_of_zero():
    report = tiny().evaluate(["", " . "], [["a dog"]] * 2)
    fused = (-0.400853 / 0.171832 - 0.489233 / 0.035721 + 1.96) / 2
    assert report.corpus == pytest.approx({"smurf": fused, "smurf_sparcs": 0, "smurf_spurts": 0, "smurf_mima": 0})
    assert report.counts["empty"] == 2


def test_long_captions_are_counted_and_other_languages_noticed():
    with pytest.warns(UserWarning, match="context of 64 tokens"):
        assert tiny().evaluate(["dog " * 63, "dog " * 50], [["a dog"]] * 2).counts["truncated"] == 1
    with pytest.warns(UserWarning, match="made for English"):
        tiny().score(["un hombre en la cocina"], [["una mujer con el perro"]])


def test_the_style_model_must_be_a_roberta():
    with pytest.raises(ValueError, match="style_model must be a RoBERTa"):
        SMURF(style_model=TINY_BERT, grammar_model=TINY_BERT)


def test_without_nltk_the_constructor_gives_the_install_command(monkeypatch):
    word_tokenizer.cache_clear()
    monkeypatch.setitem(sys.modules, "nltk.tokenize", None)
    with pytest.raises(ImportError, match=r"pip install \"\.\[semantic\]\""):
        tiny()
