"""Paths of the n-gram engine that small corpora do not reach."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from capmetrics_lightning import BLEU, CIDErD, RougeL, RougeS, evaluate
from capmetrics_lightning.kernels import clips
from capmetrics_lightning.kernels.frequency_table import FrequencyTable, document_counts
from capmetrics_lightning.kernels.ngram_rows import ngram_rows
from capmetrics_lightning.kernels.numbering import number_keys
from capmetrics_lightning.kernels.padded_tfidf import TensorTable
from capmetrics_lightning.kernels.rows import Rows
from capmetrics_lightning.text.tokenizers.word_hashes import hash_sentences
from tests.support.oracle_counting import oracle_scores
from tests.support.samples import make_samples

int64 = st.integers(-(2**63), 2**63 - 2)


def sentences(longest):
    return st.lists(st.sampled_from("abcd"), min_size=1, max_size=longest).map(" ".join)


@given(st.sets(int64, max_size=200), st.lists(int64, max_size=20))
def test_keys_are_found_even_if_they_are_not_spread_evenly(keys, others):
    counts = {key: place + 1 for place, key in enumerate(sorted(keys))}
    known, queries = np.array(list(counts), np.int64), np.array([*others, *keys], np.int64)
    table, expected = FrequencyTable.of(known, np.array(list(counts.values()), np.int32), 300), map(counts.get, queries)
    expected = [count or 0 for count in expected]
    assert document_counts(table, queries).tolist() == number_keys(known, queries)[2].tolist() == expected
    weights = TensorTable.of(table, torch.device("cpu")).idf(torch.from_numpy(queries))
    assert weights.tolist() == pytest.approx([np.log(300 / max(1, count)) for count in expected])


@given(st.lists(sentences(7) | st.just(""), min_size=1, max_size=4), st.integers(1, 5))
def test_each_ngram_is_listed_with_a_key_of_its_own(texts, orders):
    rows = ngram_rows(Rows.from_bytes(hash_sentences(texts)), orders)
    expected = [
        [tuple(words[start : start + order]) for start in range(len(words) - order + 1)]
        for words in map(str.split, texts)
        for order in range(1, orders + 1)
    ]
    assert rows.lengths.tolist() == list(map(len, expected))
    ngrams, keys = [ngram for row in expected for ngram in row], rows.values.tolist()
    assert len(set(zip(ngrams, keys, strict=True))) == len(set(ngrams)) == len(set(keys))


@pytest.mark.parametrize("part_size", [1, 100])
def test_references_that_are_taken_in_parts_give_the_oracles_scores(monkeypatch, part_size):
    monkeypatch.setattr(clips, "_WORDS_IN_A_PART", part_size)
    samples = make_samples(20, seed=1000 + part_size)
    captions, references = ([sample[field] for sample in samples] for field in ("captions", "references"))
    report = evaluate(captions, references, [BLEU(tokenizer="none"), CIDErD(tokenizer="none")])
    expected = oracle_scores(captions, references)
    for key, scores in report.samples.items():
        assert list(scores.values()) == pytest.approx(expected[key][1], abs=1e-12)


@given(sentences(30), sentences(30), st.sampled_from([None, 0, 3]))
def test_skip_bigrams_equal_a_list_of_all_pairs(caption, reference, max_skip):
    def pairs(text):
        listed = combinations(enumerate(text.split()), 2)
        near = ((a, b) for (i, a), (j, b) in listed if max_skip is None or j - i - 1 <= max_skip)
        return Counter(near) + Counter(text.split())

    metric = RougeS(max_skip=max_skip, unigrams=True, measure="recall", tokenizer="none", name="score")
    expected = (pairs(caption) & pairs(reference)).total() / pairs(reference).total()
    assert metric.score([caption], [[reference]])["score"].item() == pytest.approx(expected)


def test_a_loop_of_100000_characters():
    """25,000 times "a b" against 200 times: all 400 words are common, and every pair of the reference."""
    caption, reference = " ".join(["a b"] * 25_000), " ".join(["a b"] * 200)
    scores = evaluate([caption], [[reference]], [RougeL(beta=1), RougeS(measure="precision"), BLEU()]).corpus
    assert scores["rouge_l"] == pytest.approx(2 * 400 / 50_400)
    assert scores["rouge_s"] == pytest.approx(400 * 399 / (50_000 * 49_999))
    assert scores["bleu_1"] == pytest.approx(400 / 50_000)
