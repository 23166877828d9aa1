"""What becomes of samples with repeated, missing or unusual ids."""

from itertools import permutations

import numpy as np
import pytest
import torch
from torchmetrics import MetricCollection

from capmetrics_lightning import BLEU, CIDErD, References, RougeL


def report_of(samples):
    metric = RougeL()
    for name, caption, references in samples:
        metric.update([caption], [references], ids=None if name is None else [name])
    return metric.report()


@pytest.mark.parametrize(
    "ids", [[7, 8], ["7", "8"], torch.tensor([7, 8]), np.array([7, 8]), [torch.tensor(7), np.int32(8)]]
)
@pytest.mark.parametrize(
    "references", [{7: ["a"], 8: ["b"]}, {"7": ["a"], "8": ["b"]}, References({7: ["a"], 8: ["b"]})]
)
def test_integer_ids_become_strings(ids, references):
    assert RougeL().evaluate(["a", "c"], references, ids=ids).samples == {"rouge_l": {"7": 1, "8": 0}}


def test_equal_captions_of_different_clips_are_all_kept():
    assert report_of([("x", "a", ["a"]), ("y", "a", ["a"])]).counts["scored"] == 2


def test_without_ids_samples_are_numbered_and_nothing_is_dropped():
    report = report_of([(None, "a", ["a"])] * 11 + [(None, "b", ["a"])])
    assert list(report.captions.items()) == [(str(number), "a") for number in range(11)] + [("11", "b")]


def test_numbers_do_not_collide_with_given_ids():
    assert report_of([(None, "a", ["a"]), (0, "b", ["a"])]).captions == {"#0": "a", "0": "b"}


def test_conflicting_copies_are_settled_whatever_their_order():
    copies = [("x", "a", ["a b"]), ("x", "a b", ["a b"]), ("x", "c", ["a b"])]
    with pytest.warns(UserWarning, match=r"2 samples repeat an id.*'x'.*score\(\)"):
        first, *others = (report_of([*order, ("y", "a", ["a"]), ("y", "a", ["a"])]) for order in permutations(copies))
    assert all(report == first for report in others)
    assert [first.counts[kind] for kind in ("scored", "repeated", "conflicting")] == [2, 1, 2]


def test_score_keeps_repeated_ids():
    assert RougeL().score(["a", "b", "a"], {"x": ["a"]}, ids=["x"] * 3)["rouge_l"].tolist() == [1, 0, 1]


def compute_without_ids(rank):
    metric = RougeL()
    metric.update(["a"], [["a" if rank else "b"]])
    with pytest.warns(UserWarning, match="got no ids.*count twice"):
        return metric.compute().item()


def test_several_ranks_without_ids_get_a_warning(three_ranks):
    assert three_ranks.run(compute_without_ids) == [2 / 3] * 3


def test_square_references_from_a_references_object_are_not_taken_for_transposed():
    references = References({"x": ["a", "b"], "y": ["c", "d"]})
    assert RougeL().score(["b", "c"], [references["x"], references["y"]])["rouge_l"].tolist() == [1, 1]


def test_identical_members_of_a_collection_count_each_batch_once():
    collection = MetricCollection({"one": BLEU(), "two": BLEU()})
    collection.update(["a"], [["a"]])
    collection(["b"], [["b"]])
    collection.update(["c"], [["c"]])
    assert [member.report().counts["scored"] for member in collection.values()] == [3, 3]


@pytest.mark.parametrize("option", ["compute_with_cache", "dist_sync_on_step"])
def test_options_that_would_hang_ranks_are_refused(option):
    with pytest.raises(ValueError, match=option):
        CIDErD(**{option: True})
