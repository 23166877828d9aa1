import pickle
from collections import defaultdict

import pytest

from capmetrics_lightning import DocumentFrequencies
from capmetrics_lightning.compat import CiderD
from tests.support.oracle_counting import oracle_scores

# A run of self-critical.pytorch's scorer: two samples for each of two images, then their greedy captions.
DOCUMENTS = [["1 2 3 0", "1 2 4 5 0"], ["6 7 8 9 2 0", "6 7 0"], ["1 9 0"]]
GTS = {0: ["1 2 3 0", "1 2 4 5 0"], 1: ["6 7 8 9 2", "6 7 0"]}
ROWS = [(0, "1 2 3 0"), (0, "1 4 0"), (1, "6 7 8 9 2"), (1, "0"), (0, "1 2 0"), (1, "6 7 0")]
RES = [{"image_id": image, "caption": [caption]} for image, caption in ROWS]
EXPECTED = [5.553365953408598, 0.9757709062137278, 6.3424647314905105, 0, 1.901152244534482, 5.0924647314905105]


@pytest.fixture
def project(tmp_path, monkeypatch):
    counts = defaultdict(float)
    for document in DOCUMENTS:
        sentences = [sentence.split() for sentence in document]
        for ngram in {tuple(s[i : i + n]) for s in sentences for n in range(1, 5) for i in range(len(s) - n + 1)}:
            counts[ngram] += 1
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train-idxs.p").write_bytes(pickle.dumps({"document_frequency": counts, "ref_len": 3}, protocol=2))
    DocumentFrequencies.build(dict(enumerate(DOCUMENTS)), tokenizer="none").save("ours.safetensors")


@pytest.mark.parametrize("df", ["train-idxs", "data/train-idxs.p", "ours.safetensors"])
def test_cached_frequencies_give_the_scores_of_self_critical_training(project, df):
    mean, scores = CiderD(df=df).compute_score(GTS, RES)
    assert (mean, scores.tolist()) == (pytest.approx(sum(EXPECTED) / 6), pytest.approx(EXPECTED, abs=1e-12))


def test_in_corpus_mode_each_row_is_a_document():
    _, expected = oracle_scores([caption for _, caption in ROWS], [GTS[image] for image, _ in ROWS])["cider_d"]
    assert CiderD(df="corpus").compute_score(GTS, RES)[1].tolist() == pytest.approx(expected, abs=1e-12)


def test_coco_val_needs_no_file(project):
    mean, _ = CiderD(df="coco-val-df").compute_score({0: ["a dog runs fast"]}, {0: ["a dog runs fast"]})
    assert mean == pytest.approx(10)


def test_a_missing_file_or_id_is_named(project):
    with pytest.raises(FileNotFoundError, match=r"data/coco-train-idxs\.p"):
        CiderD(df="coco-train-idxs")
    with pytest.raises(ValueError, match="no references: 5"):
        CiderD().compute_score(GTS, [{"image_id": 5, "caption": ["1"]}])
