import math
import re
import warnings
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from capmetrics_lightning import CIDErD, CIDErR, CIDErRReward, DocumentFrequencies
from tests.support.datasets import read_json

TABLE = DocumentFrequencies.build({1: ["a b c"], 2: ["a t-b d"], 3: ["e"]}, tokenizer="none")
texts = st.lists(st.sampled_from(["a", "b", "c", "t-b", "'s", "e", "?"]), min_size=1, max_size=9).map(" ".join)


def penalty(caption, reference):
    """The paper's two factors, word by word."""
    own, theirs = (Counter(re.findall(r"\w+", text)) for text in (caption, reference))
    factors = [1 / (1 + abs(count - theirs.get(word, 1))) for word, count in own.items()]
    gap = (len(caption.split()) - len(reference.split())) / len(reference.split())
    return (math.prod(factors) ** (1 / max(1, len(factors)))) ** 0.8 * math.exp(-(gap**2)) ** 0.2


def test_metric_and_reward_equal_the_authors_scorer(data):
    recorded = read_json(data / "cider_r/recorded.json")
    captions, references, expected = ([item[key] for item in recorded["items"]] for key in recorded["items"][0])
    report = CIDErR(tokenizer="none").evaluate(captions, references)
    assert report.corpus["cider_r"] == pytest.approx(recorded["cider_r"], abs=1e-12)
    assert list(report.samples["cider_r"].values()) == pytest.approx(expected, abs=1e-12)
    reward = CIDErRReward(dict(enumerate(references)), append_eos=False, tokenizer="none")
    assert reward([[caption] for caption in captions], range(200))[:, 0].tolist() == pytest.approx(expected, abs=1e-12)


@pytest.mark.filterwarnings("ignore:.*(document frequencies|cannot rank)")
@given(st.lists(texts | st.just(""), min_size=1, max_size=4), st.lists(texts, min_size=1, max_size=3))
def test_each_reference_has_its_own_penalties(captions, references):
    clipped = CIDErD(frequencies=TABLE, sigma=1e9, tokenizer="none")
    expected = [
        sum(clipped.score([caption], [[text]])["cider_d"].item() * penalty(caption, text) for text in references)
        / len(references)
        for caption in captions
    ]
    scores = CIDErR(frequencies=TABLE, tokenizer="none").score(captions, [references] * len(captions))
    assert scores["cider_r"].tolist() == pytest.approx(expected, abs=1e-12)
    reward = CIDErRReward({"y": ["e"]}, frequencies=TABLE, append_eos=False, tokenizer="none")
    rewards = reward.with_references({"y": ["a"], "x": references})([captions] * 2, ["y", "x"])
    assert rewards[1].tolist() == pytest.approx(expected, abs=1e-12)
    assert reward([["e"]], ["y"]).item() == pytest.approx(2.5)


def test_token_ids_score_as_their_words_do_and_an_empty_batch_has_no_rows():
    reward = CIDErRReward.from_token_ids({"a": [[5, 6, 7], [5, 7, 7]], "b": [[8, 9]]}, eos_id=0)
    text = CIDErRReward({"a": ["5 6 7", "5 7 7"], "b": ["8 9"]})
    expected = text([["5 5 7", "5 6 7", ""]], ["a"])
    torch.testing.assert_close(reward(torch.tensor([[[5, 5, 7, 0], [5, 6, 7, 0], [0, 3, 3, 3]]]), ["a"]), expected)
    assert len(text([], [])) == 0


def test_a_paragraph_half_as_long_again_keeps_its_score():
    words = [f"w{number}" for number in range(150)]
    references = [[" ".join(words[:100])], ["something else"]]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        score = CIDErR().score([" ".join(words), ""], references)["cider_r"][0]
    cosines = [math.sqrt((100 - order) / (150 - order)) for order in range(4)]
    assert score == pytest.approx(10 * sum(cosines) / 4 * math.exp(-0.25) ** 0.2)


def test_a_paragraph_against_one_sentence_is_warned_of():
    references, paragraph = {"a": ["a dog runs fast"], "b": ["two cats sleep"]}, "a dog runs fast " * 15
    with pytest.warns(UserWarning, match="cider_r cannot rank.*no such penalty. If"):
        CIDErR().evaluate([paragraph] * 2, references, ids=["a", "b"])
    with pytest.warns(UserWarning, match="cider_r cannot rank"):
        CIDErRReward(references)([[paragraph] * 2], ["a"])
    with pytest.warns(UserWarning, match="cider_d cannot rank.*or cider_r"):
        CIDErD().evaluate([paragraph * 2] * 2, [[paragraph], ["cats " * 60]])
