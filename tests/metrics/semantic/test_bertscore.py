import pytest
import torch

from capmetrics_lightning import BERTScore, References
from capmetrics_lightning.support.warning_types import InputWarning, WithheldWarning
from tests.support.samples import arguments, feed, make_samples
from tests.support.text_models import GYM_CAPTIONS, GYM_REFERENCES, TINY_BERT, TINY_ROBERTA, require_model

SAMPLES = [sample for sample in make_samples() if sample["captions"]]
CAPTIONS, REFERENCES = arguments(SAMPLES)["preds"], arguments(SAMPLES)["target"]


def table(metric, captions, references):
    scores = metric.score(captions, references)
    return torch.stack([scores["bertscore_precision"], scores["bertscore_recall"], scores["bertscore"]], 1)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected, dtype=torch.float64), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("idf", "rescale", "layer"), [(False, True, 5), (True, False, 2), ([*GYM_REFERENCES, *CAPTIONS], False, 0)]
)
def test_equal_to_the_authors_package(idf, rescale, layer):
    from bert_score import BERTScorer

    model = require_model("distilbert-base-uncased")
    oracle = BERTScorer(model, layer, idf=bool(idf), rescale_with_baseline=rescale, lang="en", nthreads=0, device="cpu")
    if idf:
        oracle.compute_idf([text for clip in REFERENCES for text in clip] if idf is True else idf)
    expected = torch.stack(oracle.score(CAPTIONS, REFERENCES), 1)
    assert_close(table(BERTScore(model, layer=layer, idf=idf, rescale=rescale), CAPTIONS, REFERENCES), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "idf", "expected"),
    [
        ("roberta-base", False, [[0.95498, 0.96092, 0.95794], [0.96114, 0.94268, 0.93889]]),
        ("roberta-base", GYM_REFERENCES, [[0.93368, 0.96282, 0.94802], [0.96275, 0.92717, 0.93179]]),
        ("distilbert-base-uncased", False, [[0.90578, 0.93206, 0.91870], [0.91740, 0.84759, 0.87952]]),
    ],
)
def test_values_of_an_independent_implementation(model, idf, expected):
    assert_close(table(BERTScore(require_model(model), idf=idf), GYM_CAPTIONS, [GYM_REFERENCES] * 2), expected)


@pytest.mark.slow
def test_published_values_of_the_default_model():
    require_model("roberta-large")
    pair = (
        ["28-year-old chef found dead in San Francisco mall"],
        [["28-Year-Old Chef Found Dead at San Francisco Mall"]],
    )
    assert_close(table(BERTScore(), *pair), [[0.984330, 0.982384, 0.983356]])
    assert_close(BERTScore(rescale=True).score(*pair)["bertscore"], [0.901383])
    # From bert-score, given a tokenizer that adds the leading space.
    gym = BERTScore(rescale=True).score(GYM_CAPTIONS, [GYM_REFERENCES] * 2)["bertscore"]
    assert gym.tolist() == pytest.approx([0.7525, 0.6544], abs=1e-4)


def gather_with_corpus_idf(rank):
    return feed(BERTScore(TINY_ROBERTA, layer=2, idf=True), [*SAMPLES[rank::3], SAMPLES[0]], 2).report().corpus


def test_corpus_idf_counts_each_clip_of_all_ranks_once(three_ranks):
    fixed = References({sample["ids"]: sample["references"] for sample in SAMPLES})
    expected = BERTScore(TINY_ROBERTA, layer=2, idf=fixed).evaluate(**arguments(SAMPLES)).corpus
    assert three_ranks.run(gather_with_corpus_idf) == [pytest.approx(expected, abs=1e-5)] * 3


def test_empty_long_and_weightless_texts():
    metric = BERTScore(TINY_ROBERTA, layer=1, rescale=(0.5, 0.75, 0.8), clean=False)
    assert_close(table(metric, [" ", "a dog"], [["a dog"], [""]]), [[-1, -3, -4]] * 2)
    with pytest.warns(UserWarning, match="context of 64 tokens"):
        assert metric.evaluate(["dog " * 63, "dog " * 62], [["a dog"]] * 2).counts["truncated"] == 1
    with pytest.warns(InputWarning, match="weighs the tokens of some texts equally"):
        assert_close(
            table(BERTScore(TINY_BERT, layer=1, idf=["a dog", "a dog runs"]), ["a dog"], [["a dog"]]), [[1, 1, 1]]
        )
    with pytest.warns(WithheldWarning, match="idf gives it no weight"):
        assert BERTScore(TINY_BERT, layer=1, idf=True).evaluate(["a dog"], [["a dog"]]).corpus == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass layer="),
        ({"layer": 3}, "from 0 to 2"),
        ({"layer": 1, "rescale": True}, "no baseline"),
        ({"layer": 1, "rescale": (1, 1, 1)}, "three numbers below 1"),
        ({"layer": 1, "idf": "yes"}, "idf must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        BERTScore(TINY_BERT, **options)
