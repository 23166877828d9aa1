import io
import math

import numpy as np
import pytest
import torch

from capmetrics_lightning import MetricReward, RewardMix, TRLReward, VerlReward
from capmetrics_lightning.rewards.shares import shares_of


def field(position):
    return MetricReward(lambda caption, references: float(caption.split()[position]), {"a": ["x"], "b": ["x"]})


def make_mix(**options):
    return RewardMix({"wide": field(0), "narrow": field(1)}, **options)


# Within clips, the variances are 2 and 8 for the first part, and 0.02 for the second where it varies.
CAPTIONS, IDS = [["0 0.1", "2 0.3"], ["100 5", "104 5"]], ["a", "b"]
WEIGHTS = {"wide": 0.75 / math.sqrt(5), "narrow": 0.25 / math.sqrt(0.02)}


def test_a_weight_is_the_share_over_the_spread_within_clips():
    mix = make_mix(shares={"wide": 3, "narrow": 1})
    # The greedy captions may come first.
    mix([["7 1"], ["9 2"]], IDS)
    totals = mix(CAPTIONS, IDS)
    mix([["7 1"], ["9 2"]], IDS)
    assert mix.weights == pytest.approx(WEIGHTS)
    torch.testing.assert_close(totals, make_mix(weights=WEIGHTS)(CAPTIONS, IDS))


def test_a_sample_and_the_greedy_caption_of_the_next_call_are_a_pair():
    mix = make_mix(shares={"wide": 3, "narrow": 1})
    for column in (0, 1):
        mix([[clip[column]] for clip in CAPTIONS], IDS)
    assert mix.weights == pytest.approx(WEIGHTS)


def test_too_few_samples_give_the_monitor_no_shares():
    first, second, third = np.array([[[1.0, 2.0]], [[3.0, 1.0]], [[0.0, 5.0]]])
    assert shares_of({"total": first + second, "first": first, "second": second, "third": third}) == {}


def test_under_trl_the_rows_of_one_id_are_a_clip():
    mix = make_mix(shares={"wide": 3, "narrow": 1})
    TRLReward(mix)(completions=[*CAPTIONS[0], *CAPTIONS[1], "nan nan"], id=["a", "a", "b", "b", "b"])
    assert mix.weights == pytest.approx(WEIGHTS)


def test_under_trl_the_rows_of_one_prompt_are_a_clip_where_there_are_no_ids():
    mix = make_mix(shares={"wide": 3, "narrow": 1})
    TRLReward(mix, references_column="truth")(completions=[*CAPTIONS[0], *CAPTIONS[1]], truth=["x", "x", "y", "y"])
    assert mix.weights == pytest.approx(WEIGHTS)


def test_the_weights_are_fixed_after_the_first_samples_but_not_before_a_part_has_varied():
    mix = make_mix(shares={"wide": 1, "narrow": 1})
    mix([["0 1", "2 1"]] * 300, ["a"] * 300)
    fixed = mix.weights["wide"]
    assert (mix.is_measuring, mix.weights["narrow"], fixed) == (True, 0.5, pytest.approx(0.5 * math.sqrt(599 / 600)))
    with pytest.raises(ValueError, match="shares= cannot be measured"):
        VerlReward(mix)
    # However seldom a part is earned, its weight is that of the clips in which it is.
    mix([["0 1", "2 1"], ["0 0", "0 1"]], IDS)
    assert mix.weights["narrow"] == pytest.approx(0.5 / math.sqrt(0.5))
    mix([["0 0", "0 1"]] * 300, ["a"] * 300)
    weights = mix.weights
    mix([["0 0", "500 9"]], ["a"])
    assert (mix.is_measuring, mix.weights, weights["wide"]) == (False, weights, fixed)


def test_a_pickle_keeps_what_was_measured():
    mix = RewardMix({"length": "length", "repeats": "repeated_ngrams"}, shares={"length": -1, "repeats": 0})
    mix([["one", "one two three"]], ["a"])
    torch.save(mix, file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).weights == pytest.approx({"length": -(0.5**0.5), "repeats": 0})


def test_one_of_weights_and_shares_is_needed():
    for options in ({}, {"weights": WEIGHTS, "shares": WEIGHTS}):
        with pytest.raises(ValueError, match="either shares="):
            make_mix(**options)
    with pytest.raises(ValueError, match="shares must give a finite number for each"):
        make_mix(shares={"wide": 1})
