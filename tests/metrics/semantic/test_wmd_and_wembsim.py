import math
import pickle

import numpy as np
import pytest

from capmetrics_lightning import WMD, WEmbSim, ptb_tokenize
from capmetrics_lightning.support.warning_types import CoverageWarning, WithheldWarning
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.lexicon.word_vectors import shared
from tests.support.datasets import msrvtt_test
from tests.support.samples import make_samples, predictions_and_references
from tests.support.word_vectors import TOY, keyed_vectors, seeded_vectors, write_glove

both = pytest.mark.parametrize("kind", [WMD, WEmbSim])


@pytest.fixture
def toy(tmp_path):
    return write_glove(tmp_path / "toy.txt", {**TOY, "the": (5, 5), "mouse": (-2, 0)})


def one(metric, caption, *references):
    return metric.score([caption], [list(references)])[metric.name].item()


def test_the_worked_example(toy):
    caption, reference = "The kitten, a zebra and the ball.", "cat cat dog"
    # Half of the mass goes from kitten to cat, a sixth from ball to cat, and a third from ball to dog.
    distance = math.sqrt(0.4) / 2 + math.sqrt(3.2) / 6 + math.sqrt(0.4) / 3
    assert WMD(toy).distances([caption, "it"], [[reference]] * 2).tolist() == pytest.approx([distance, math.inf])
    assert one(WMD(toy), caption, reference) == pytest.approx(0.438152, abs=1e-6)
    assert one(WEmbSim(toy), caption, reference) == pytest.approx(0.569210, abs=1e-6)


def test_several_references(toy):
    references = ["kitten", "mouse", "zebra"]
    assert one(WMD(toy), "cat", *references) == pytest.approx(math.exp(-math.sqrt(0.4)))
    scores = [one(WEmbSim(toy, combine=way), "cat", *references) for way in ("mean", "max", "min")]
    assert scores == pytest.approx([(0.8 + 1) / 2, 1, 0.8])


def test_other_stop_words(toy):
    assert one(WEmbSim(toy, stop_words=["dog"]), "the dog", "cat") == pytest.approx(math.sqrt(0.5))
    assert WMD(toy, stop_words=[]).settings != WMD(toy).settings


@both
def test_a_caption_without_a_known_word_scores_zero_and_is_counted(kind, toy):
    report = kind(toy).evaluate(["it is the", "a zebra", "", "cat and zebra"], [["cat"]] * 4, ids=list("abcd"))
    name = kind.registry_name
    assert report.samples == {name: {"a": 0, "b": 0, "c": 0, "d": 1}}
    assert report.counts["empty"] == 3
    assert report.details == {"b": {name: "no vector: zebra"}, "d": {name: "no vector: zebra"}}


@both
def test_vectors_that_do_not_suit_the_references_give_no_score(kind, toy):
    with pytest.warns(CoverageWarning, match="no score for sample 0 .*no word of the references has a vector"):
        report = kind(toy).evaluate(["zebra", "cat"], [["zebra"], ["cat"]])
    assert (list(report.corpus.values()), report.counts["skipped"]) == ([pytest.approx(1)], 1)
    with pytest.warns(WithheldWarning, match="most words of the references have no vector"):
        assert kind(toy).evaluate(["cat"] * 3, [["cat zebra lion"]] * 2 + [["cat"]]).corpus == {}
    assert kind(toy).evaluate(["cat"] * 3, [["cat zebra lion"]] + [["cat"]] * 2).counts["scored"] == 3


def test_metrics_and_their_copies_share_one_table(tmp_path, monkeypatch):
    path = write_glove(tmp_path / "vectors", seeded_vectors([f"w{number}" for number in range(2000)]))
    metric = WMD(path)
    monkeypatch.delattr(shared, "open_vector_file")
    assert len(pickle.dumps(metric)) < 5000
    for number, other in enumerate([WEmbSim(path), metric.clone(), pickle.loads(pickle.dumps(metric))]):
        assert one(other, f"w{number}", f"w{number}") == pytest.approx(1)


def test_bad_options(toy):
    for error, message, make in (
        (FileNotFoundError, "no file of word vectors at .*en_core_web_md", lambda: WMD("en_core_web_md")),
        (TypeError, "vectors must be the path", lambda: WMD(TOY)),
        (TypeError, "normalize must be", lambda: WMD(toy, normalize="no")),
        (TypeError, "stop_words must be a list", lambda: WMD(toy, stop_words="english")),
        (ValueError, "combine must be", lambda: WEmbSim(toy, combine="sum")),
    ):
        with pytest.raises(error, match=message):
            make()


def assert_equal_to_gensim(predictions, references, folder):
    def words(texts):
        return [[word for word in text.split() if word not in STOP_WORDS] for text in ptb_tokenize(list(texts))]

    clips = [words([caption, *references[name]]) for name, caption in predictions.items()]
    vocabulary = sorted({word for clip in clips for text in clip for word in text})
    keyed = keyed_vectors(seeded_vectors([word for number, word in enumerate(vocabulary) if number % 10]))
    keyed.save_word2vec_format(str(folder / "vectors.bin"), binary=True)
    arguments = {"preds": list(predictions.values()), "target": references, "ids": list(predictions)}

    for normalize in (True, False):
        expected = [min(keyed.wmdistance(caption, text, norm=normalize) for text in texts) for caption, *texts in clips]
        scores = WMD(folder / "vectors.bin", normalize=normalize).score(**arguments)["wmd"]
        assert scores.tolist() == pytest.approx(np.exp(-np.array(expected)), abs=1e-6)

    def cosine(*texts):
        known = [[word for word in text if word in keyed] for text in texts]
        return abs(keyed.n_similarity(*known)) if all(known) else 0

    expected = [np.mean([cosine(caption, text) for text in texts]) for caption, *texts in clips]
    assert WEmbSim(folder / "vectors.bin").score(**arguments)["wembsim"].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*no word of the references")
def test_equal_to_gensim(tmp_path):
    assert_equal_to_gensim(*predictions_and_references(make_samples(40)), tmp_path)


@pytest.mark.slow
def test_equal_to_gensim_on_real_captions(data, tmp_path):
    predictions, references = msrvtt_test(data)
    assert_equal_to_gensim(dict(list(predictions.items())[:300]), references, tmp_path)


@both
def test_a_run_of_punctuation_is_no_word_although_it_has_a_vector(kind, tmp_path):
    metric = kind(write_glove(tmp_path / "toy.txt", {**TOY, "!!": (1, 1), "**": (1, 2)}))
    scores = [one(metric, caption, "cat") for caption in ("!!", "kitten!!", "**kitten**")]
    assert scores == [0, *[one(metric, "kitten", "cat")] * 2]
