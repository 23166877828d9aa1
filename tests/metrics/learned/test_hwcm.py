import pytest

from capmetrics_lightning.metrics.learned.hwcm import headword_chains, hwcm

# chases -> (dog -> the), (cat -> the)
CHASES = ["the", "dog", "chases", "the", "cat"], [1, 2, 2, 4, 2]


def test_chains_follow_words_and_not_equal_labels():
    # Joining by label would also give "sees dog big", although that dog hangs from another word.
    chains = headword_chains(["dog", "sees", "near", "big", "dog"], [1, 1, 1, 4, 2], 4)
    assert chains[0] == {("dog",): 2, ("sees",): 1, ("near",): 1, ("big",): 1}
    assert chains[2] == {("sees", "near", "dog"): 1, ("near", "dog", "big"): 1}
    assert chains[3] == {("sees", "near", "dog", "big"): 1}


def test_it_is_a_true_mean_of_clipped_shares_of_the_reference():
    candidate = headword_chains(["the", "dog", "chases"], [1, 2, 2], 4)
    # 3 of 5 words, 2 of 4 pairs, 1 of 2 triples, and the reference has no chain of four.
    expected = [0.6, (0.6 + 0.5) / 2, (0.6 + 0.5 + 0.5) / 3, (0.6 + 0.5 + 0.5 + 0) / 4]
    assert hwcm(candidate, [headword_chains(*CHASES, 4)]) == pytest.approx(expected)
    assert hwcm(headword_chains(*CHASES, 4), [candidate]) == [1, 1, 1, 0.75]


def test_each_order_takes_its_own_best_reference():
    references = [headword_chains(["dog"], [0], 2), headword_chains(["dog", "chases", "hens"], [1, 1, 1], 2)]
    assert hwcm(headword_chains(*CHASES, 2), references) == pytest.approx([1, (2 / 3 + 1 / 2) / 2])


def test_an_empty_side_scores_0():
    empty, full = headword_chains([], [], 2), headword_chains(*CHASES, 2)
    assert hwcm(empty, [full]) == hwcm(full, [empty]) == [0, 0]
