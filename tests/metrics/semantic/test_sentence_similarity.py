import pytest
import torch

from capmetrics_lightning import SentenceSimilarity
from capmetrics_lightning.encoders.text.encoder import SENTENCE_MODEL, TextEncoder
from tests.support.text_models import GYM_CAPTIONS, GYM_REFERENCES, TINY_ROBERTA, require_model, save_tiny_model


def plain_vector(model, tokenizer, text):
    with torch.no_grad():
        return model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)


@pytest.mark.parametrize("real", [False, True])
def test_it_is_the_mean_cosine_of_mean_token_vectors(real):
    import transformers

    name = require_model(SENTENCE_MODEL) if real else TINY_ROBERTA.__fspath__()
    parts = transformers.AutoModel.from_pretrained(name).eval(), transformers.AutoTokenizer.from_pretrained(name)
    references = torch.stack([plain_vector(*parts, text) for text in GYM_REFERENCES])
    expected = [torch.cosine_similarity(references, plain_vector(*parts, text)).mean().item() for text in GYM_CAPTIONS]
    scores = SentenceSimilarity(name).score(GYM_CAPTIONS, [GYM_REFERENCES] * 2)["sentence_similarity"]
    assert scores.tolist() == pytest.approx(expected, abs=1e-5)


def test_blank_texts_have_the_cosine_zero():
    scores = SentenceSimilarity(TINY_ROBERTA, clean=False).score([" ", "a dog"], [["", "a dog"]] * 2)[
        "sentence_similarity"
    ]
    assert scores.tolist() == pytest.approx([0, 0.5], abs=1e-6)


def test_truncation_is_counted_and_warned_of():
    with pytest.warns(UserWarning, match="ignores the end"):
        report = SentenceSimilarity(TINY_ROBERTA).evaluate(["dog " * 100, "a dog"], [["a dog"]] * 2)
    assert report.counts["truncated"] == 1


@pytest.mark.parametrize("cache_bytes", [0, 10**7])
def test_references_are_encoded_once_in_memory_or_on_disk(cache_bytes, tmp_path, monkeypatch):
    metric, seen = SentenceSimilarity(save_tiny_model(tmp_path), cache_bytes=cache_bytes), []
    first = metric.score(["a dog"], [["a man runs", "two cats"]])
    run = TextEncoder._hidden_states
    monkeypatch.setattr(TextEncoder, "_hidden_states", lambda *given: seen.append(len(given[1])) or run(*given))
    metric.score(["a woman"], [["a man runs", "two cats"]])
    assert seen == [1]
    assert metric.score(["a dog"], [["a man runs", "two cats"]]) == first


def test_an_untrained_model_is_refused(tmp_path):
    with pytest.raises(ValueError, match="allow_untrained=True"):
        SentenceSimilarity(save_tiny_model(tmp_path, trained=False))
