"""Consensus over 1,000 captions, beside pairwise pycocoevalcap: python -m benchmarks.consensus [ROWS]

The pool is the references of 50 MSR-VTT test clips, tokenized beforehand. The peer scores each of the 999,000 ordered
pairs as an item with one reference, in one call for each candidate. Its document frequencies are counted beforehand, as
ours are. It is timed on ROWS candidates and scaled up, and says so. With 1000 it takes minutes.
"""

import sys
from functools import partial

import numpy as np

from benchmarks.timing import data_folder, median_seconds, print_header, print_row, seconds
from capmetrics_lightning import BLEU, CIDErD, DocumentFrequencies, select_consensus
from tests.support.oracle_consensus import PairwiseCider, brute_force_sums, msrvtt_pool, pairwise_bleu

M = 125
ROWS = 50
REPEATS = 9


def main() -> None:
    pool, documents = msrvtt_pool(data_folder())
    rows = range(0, len(pool), len(pool) // (int(sys.argv[1]) if sys.argv[1:] else ROWS))
    frequencies = DocumentFrequencies.build(documents, tokenizer="none")
    cases = {
        "cider_d": (PairwiseCider(documents.values()), CIDErD(frequencies=frequencies, tokenizer="none")),
        "bleu_4": (pairwise_bleu, BLEU(tokenizer="none")),
    }
    print_header("Pairwise pycocoevalcap")
    for key, (peer, metric) in cases.items():
        expected: dict[int | None, list[float]] = {}
        theirs = seconds(lambda: expected.update(brute_force_sums(pool, peer, [M, None], rows)))  # noqa: B023
        ours = partial(select_consensus, [pool], metric, key=key, m=[M, None])
        for m, found in ours().items():
            np.testing.assert_allclose(found.scores[0][rows], expected[m], rtol=1e-9)
            assert len(rows) < len(pool) or found.indices[0] == np.argmax(expected[m])
        scaled = f" (peer timed on {len(rows)} of them, scaled up)" if len(rows) < len(pool) else ""
        case = f"Consensus of {len(pool):,} candidates, `{key}`{scaled}"
        print_row(case, theirs * len(pool) / len(rows), median_seconds(ours, REPEATS))


if __name__ == "__main__":
    main()
