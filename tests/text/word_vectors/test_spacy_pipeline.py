import sys

import pytest

from capmetrics_lightning import WMD, WEmbSim
from capmetrics_lightning.text.lexicon.word_vectors.shared import WordVectors
from tests.support.word_vectors import require_spacy_vectors, seeded_vectors


def test_a_saved_pipeline_gives_its_vectors_and_shows_in_the_key(tmp_path):
    import spacy

    nlp, vectors = spacy.blank("xx"), seeded_vectors(["cat", "café"])
    nlp.to_disk(tmp_path / "bare")
    with pytest.raises(ValueError, match="has no word vectors"):
        WMD(f"spacy:{tmp_path / 'bare'}")
    for word, vector in vectors.items():
        nlp.vocab.set_vector(word, vector)
    nlp.to_disk(tmp_path / "full")
    source = f"spacy:{tmp_path / 'full'}"
    cat, cafe, dog = WordVectors.open(source).find(["cat", "café", "dog"])
    assert (cat.tolist(), cafe.tolist(), dog) == (vectors["cat"].tolist(), vectors["café"].tolist(), None)
    assert WMD(source).result_keys + WEmbSim(source).result_keys == ("wmd_spacy", "wembsim_spacy")


def test_what_is_missing_comes_with_its_install_command(monkeypatch):
    with pytest.raises(ImportError, match="python -m spacy download xx_absent_md"):
        WMD("spacy:xx_absent_md")
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(ImportError, match=r"pip install \"\.\[semantic\]\""):
        WEmbSim()


@pytest.mark.slow
def test_the_default_vectors_are_those_that_spacy_gives():
    import spacy

    require_spacy_vectors()
    vocabulary, words = spacy.load("en_core_web_md").vocab, ["dog", "Dog", "café", "n't", "sweeping", "0"]
    metric = WEmbSim()
    *vectors, unknown = metric.vectors.find([*words, "qqzzxxjj"])
    assert [vector.tolist() for vector in vectors] == [vocabulary[word].vector.tolist() for word in words]
    assert unknown is None
    assert metric.settings["vectors"].startswith("en_core_web_md-")
