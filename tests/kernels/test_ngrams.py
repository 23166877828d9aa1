"""Paths of the n-gram engine that small corpora do not reach."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from capmetrics_lightning import BLEU, CIDErD, evaluate
from capmetrics_lightning.kernels import ngrams
from capmetrics_lightning.kernels.search import HashedKeys, find_within
from tests.support.oracle_counting import oracle_scores
from tests.support.samples import make_samples

int64 = st.integers(-(2**63), 2**63 - 1)


@given(st.sets(int64, max_size=200), st.lists(int64, max_size=20))
def test_hashed_keys_are_found_even_if_they_are_not_spread_evenly(keys, others):
    table, queries = sorted(keys), [*others, *keys]
    found, places = HashedKeys.of(torch.tensor(table, dtype=torch.int64)).find(torch.tensor(queries, dtype=torch.int64))
    expected = [(position, table.index(query)) for position, query in enumerate(queries) if query in keys]
    assert list(zip(found.tolist(), places.tolist(), strict=True)) == expected


@given(st.lists(st.sampled_from([1, 2, 16, 17, 33, 65, 300]), min_size=1, max_size=6))
def test_each_value_is_found_in_stretches_of_any_mix_of_sizes(stretches):
    sizes = torch.tensor(stretches)
    table = 2 * torch.arange(sum(stretches))
    queries = torch.arange(2 * len(table))
    starts, sizes = [column.repeat_interleave(2 * sizes) for column in (sizes.cumsum(0) - sizes, sizes)]
    found, places = find_within(table, queries, starts, sizes)
    assert (found.tolist(), places.tolist()) == (table.tolist(), list(range(len(table))))


@pytest.mark.parametrize("part_size", [1, 100, 1000])
def test_an_index_built_in_parts_gives_the_oracles_scores(monkeypatch, part_size):
    monkeypatch.setattr(ngrams, "_NGRAMS_IN_A_PART", part_size)
    samples = make_samples(20, seed=1000 + part_size)
    captions, references = ([sample[field] for sample in samples] for field in ("captions", "references"))
    report = evaluate(captions, references, [BLEU(tokenizer="none"), CIDErD(tokenizer="none")])
    expected = oracle_scores(captions, references)
    for key, scores in report.samples.items():
        assert list(scores.values()) == pytest.approx(expected[key][1], abs=1e-12)
