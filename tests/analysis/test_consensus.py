import math
import random
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.text import CHRFScore

from capmetrics_lightning import (
    BLEU,
    CIDErD,
    CIDErDReward,
    CIDErPlain,
    DocumentFrequencies,
    RougeL,
    select_consensus,
)
from capmetrics_lightning.analysis import consensus_pairs
from tests.support.oracle_consensus import PairwiseCider, brute_force_sums, msrvtt_pool, pairwise_bleu, pairwise_rouge

MS = [1, 2, 7, 10_000, None]


def random_pools(seed, sizes):
    """Decimal words, so that they can be token ids too; a few are common, repeat within a caption, and 0 is none."""
    chance = random.Random(seed)
    weights = [1 / rank**1.3 for rank in range(1, 60)]
    return [
        [" ".join(map(str, chance.choices(range(1, 60), weights, k=chance.randrange(12)))) for _ in range(size)]
        for size in sizes
    ]


DOCUMENTS = [[*pool, "1"] for pool in random_pools(0, [3] * 40)]
TABLE = DocumentFrequencies.build(dict(enumerate(DOCUMENTS)), tokenizer="none")
# The largest has more candidates than the compiled code takes at once.
POOLS = random_pools(1, [5, 1, 80, 2, 12])


class CiderByPairs(CIDErD):
    pass


def cider(kind=CIDErD, **options):
    return kind(frequencies=TABLE, tokenizer="none", **options)


CASES = {
    "cider_d": (cider(), None, PairwiseCider(DOCUMENTS)),
    "narrow cider_d": (cider(sigma=2.0), None, PairwiseCider(DOCUMENTS, sigma=2.0)),
    "cider_d by the general path": (cider(CiderByPairs), None, PairwiseCider(DOCUMENTS)),
    "bleu_1": (BLEU(tokenizer="none"), "bleu_1", partial(pairwise_bleu, order=1)),
    "bleu_4": (BLEU(tokenizer="none", name="b"), "b_4", pairwise_bleu),
    "rouge_l": (RougeL(tokenizer="none"), None, pairwise_rouge),
}


def first_best(sums):
    return next(index for index, value in enumerate(sums) if math.isclose(value, max(sums), rel_tol=1e-12))


def check_against_brute_force(pools, metric, key, oracle, ms=MS):
    results = select_consensus(pools, metric, key=key, m=ms)
    assert list(results) == ms
    for clip, pool in enumerate(pools):
        for m, expected in brute_force_sums(pool, oracle, ms).items():
            assert results[m].scores[clip].tolist() == pytest.approx(expected, rel=1e-11, abs=0)
            assert results[m].indices[clip] == first_best(expected)
            assert results[m].captions[clip] == pool[first_best(expected)]


def as_lists(result):
    return result.indices.tolist(), [pytest.approx(scores.tolist(), rel=1e-13, abs=0) for scores in result.scores]


def plain(result):
    return result.indices.tolist(), [scores.tolist() for scores in result.scores]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("error")
def test_every_sum_and_choice_is_that_of_brute_force(case):
    check_against_brute_force(POOLS, *CASES[case])


@given(
    st.lists(st.lists(st.lists(st.sampled_from("123"), max_size=6).map(" ".join), min_size=1, max_size=6), max_size=3)
)
def test_pools_full_of_copies_repeats_and_blanks(pools):
    for case in ("cider_d", "bleu_4"):
        check_against_brute_force(pools, *CASES[case], ms=[2, None])


@pytest.mark.slow
def test_a_thousand_real_candidates(data):
    pool, documents = msrvtt_pool(data)
    metric = CIDErD(frequencies=DocumentFrequencies.build(documents, tokenizer="none"), tokenizer="none")
    check_against_brute_force([pool], metric, None, PairwiseCider(documents.values()), ms=[1, 125, None])


@pytest.mark.parametrize("case", ["cider_d", "bleu_4", "rouge_l"])
def test_neither_the_batch_nor_the_block_size_nor_the_sweep_matters(case, monkeypatch):
    metric, key, _ = CASES[case]
    alone = [select_consensus([pool], metric, key=key, m=3) for pool in POOLS]
    expected = [one.indices.item() for one in alone], [as_lists(one)[1][0] for one in alone]
    assert plain(select_consensus(POOLS, metric, key=key, m=[None, 3, 1])[3]) == expected
    monkeypatch.setattr(consensus_pairs, "_PAIRS_IN_A_BLOCK", 1000)
    monkeypatch.setattr(consensus_pairs, "_PAIRS_IN_A_CALL", 500)
    assert plain(select_consensus(POOLS, metric, key=key, m=3)) == expected


def test_the_candidate_is_the_caption_and_its_fellow_the_reference():
    # "a b" has precision 1 and the brevity penalty exp(1 - 4 / 2); "a b c d" has precision 1/2.
    result = select_consensus([["a b", "a b c d"]], "bleu", key="bleu_1")
    assert result.scores[0].tolist() == pytest.approx([math.exp(-1), 0.5])
    assert select_consensus([["a b", "a b c"]], lambda caption, reference: caption in reference).indices == 0
    assert select_consensus([["a b", "a b c"]], lambda caption, reference: reference in caption).indices == 1


def test_copies_vote_and_a_small_m_prefers_a_tight_cluster():
    pool = ["a b", "a c", "a d", "x y", "a e", "x y"]
    results = select_consensus([pool], "rouge_l", m=[1, None])
    assert results[1].scores[0].tolist() == pytest.approx([0.5, 0.5, 0.5, 1, 0.5, 1])
    assert results[None].scores[0].tolist() == pytest.approx([1.5, 1.5, 1.5, 1, 1.5, 1])
    assert (results[1].indices.item(), results[None].indices.item()) == (3, 0)


def test_a_rounding_error_breaks_no_tie_but_a_small_lead_does():
    def choice(first, second):
        return select_consensus([["x", "y"]], lambda caption, _: {"x": first, "y": second}[caption]).captions

    assert choice(0.3, 0.1 + 0.2) == choice(-0.1 - 0.2, -0.3) == choice(0, 0) == ["x"]
    assert choice(0.3, 0.3 + 1e-11) == choice(1e-20, 2e-20) == ["y"]


def test_a_distance_is_minimised_over_the_nearest_and_each_pair_is_scored_once():
    calls = []

    def gap(caption, reference):
        calls.append((caption, reference))
        return abs(int(caption) - int(reference))

    gap.higher_is_better = False
    results = select_consensus([["9", "0", "4", "9", "1"], ["5", "7"]], gap, m=[1, 2, None])
    assert plain(results[1]) == ([0, 0], [[0, -1, -3, 0, -1], [-2, -2]])
    assert plain(results[2]) == ([4, 0], [[-5, -5, -7, -5, -4], [-2, -2]])
    assert plain(results[None]) == ([2, 0], [[-22, -23, -17, -22, -20], [-2, -2]])
    assert len(calls) == len(set(calls)) == 4 * 3 + 1 + 2


@pytest.mark.parametrize("of_one_key", [False, True])
def test_a_metric_for_which_lower_is_better(of_one_key):
    class RougeDistance(RougeL):
        higher_is_better = of_one_key
        lower_is_better = ("rouge_l",) if of_one_key else ()

        @staticmethod
        def reduce(totals, count):
            return 1 - RougeL.reduce(totals, count)

    result = select_consensus([["x y", "a b", "a c"]], RougeDistance(), m=1)
    assert plain(result) == ([1], [pytest.approx([-1, -0.5, -0.5])])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "kind"), [("cider_d", CIDErD), ("cider_plain", CIDErPlain)])
def test_cider_by_name_has_cocos_frequencies_and_says_so(name, kind):
    pool = ["Two cats sleep.", "A man rides a horse.", "a man rides a brown horse"]
    result = select_consensus([pool], name)
    others = [pool[:index] + pool[index + 1 :] for index in range(3)]
    expected = 2 * kind(frequencies="coco-val").score(pool, others)[name]
    assert result.scores[0].tolist() == pytest.approx(expected.tolist())
    assert result.scores[0][1] > 1
    assert result.signature.items() >= {"metric": name, "frequencies": "coco-val", "m": None}.items()


def padded(pool, start=(), end=0, pad=0):
    rows = [[*start, *map(int, text.split()), end] for text in pool]
    return torch.tensor([row + [pad] * (16 - len(row)) for row in rows])


@pytest.mark.parametrize("case", ["cider_d", "bleu_4"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_token_ids_in_every_form_equal_their_text(case, device):
    metric, key, _ = CASES[case]
    choose = partial(select_consensus, metric=metric, key=key, m=3)
    expected = as_lists(choose(POOLS))
    lists = [[list(map(int, text.split())) for text in pool] for pool in POOLS]
    assert plain(choose(lists, eos_id=0)) == expected
    # Whatever follows the end id is ignored.
    assert plain(choose([padded(pool, pad=1).to(device) for pool in POOLS], eos_id=0)) == expected
    bart = [padded(pool, start=(102, 100), end=102, pad=101).to(device) for pool in POOLS]
    assert plain(choose(bart, eos_id=102, bos_id=[102, 100], pad_id=101)) == expected

    even = random_pools(2, [6, 6, 6])
    tokens = torch.stack(list(map(padded, even))).to(device)
    with torch.device("meta"), torch.autocast(device, dtype=torch.bfloat16):
        result = choose(tokens, eos_id=0)
    assert plain(result) == as_lists(choose(even))
    assert torch.equal(torch.stack(result.captions), tokens[torch.arange(3), result.indices])
    assert result.indices.device == result.scores[0].device == tokens.device
    assert result.signature["tokenizer"] == "token ids"


def test_a_rewards_frequencies_serve_token_ids():
    references = {number: padded(texts) for number, texts in enumerate(DOCUMENTS)}
    metric = CIDErD(frequencies=CIDErDReward.from_token_ids(references, eos_id=0).frequencies)
    result = select_consensus(list(map(padded, POOLS)), metric, eos_id=0)
    assert plain(result) == as_lists(select_consensus(POOLS, cider()))


@pytest.mark.parametrize("case", ["cider_d", "bleu_4", "rouge_l"])
def test_text_ignores_the_default_device(case):
    metric, key, _ = CASES[case]
    with torch.device("meta"):
        result = select_consensus(POOLS, metric, key=key, m=2)
    assert plain(result) == as_lists(select_consensus(POOLS, metric, key=key, m=2))


def test_no_clips_give_no_choices():
    assert plain(select_consensus([], cider())) == ([], [])
    assert plain(select_consensus(torch.zeros(0, 4, 5, dtype=torch.int64), cider(), eos_id=0)) == ([], [])


def test_text_that_the_tokenizer_or_the_table_does_not_fit_is_warned_of():
    with pytest.warns(UserWarning, match="frequencies lack most words"):
        select_consensus([["a dog", "a cat"]], cider())
    with pytest.warns(UserWarning, match="tokenizer='chinese'"):
        select_consensus([["一只狗在草地上奔跑", "一只猫在沙发上睡觉"]], BLEU(tokenizer="ptb"), key="bleu_1")


TWO = [["a dog", "a cat"]]
IDS = torch.ones(2, 3, 4, dtype=torch.int64)


@pytest.mark.parametrize(
    ("candidates", "options", "message"),
    [
        (["a dog", "a cat"], {}, r"Clip 0 must have a list.*pass \[candidates\]"),
        ("a dog", {}, "bare string"),
        ({"a": ["a dog"]}, {}, "not dict"),
        ([["a dog"], []], {}, "Clip 1 has no candidates"),
        ([["a dog"], ["a cat", None]], {}, "Candidate 1 of clip 1 must be a string"),
        (IDS, {}, "pass eos_id="),
        (IDS, {"pad_id": 0}, "need eos_id"),
        (TWO, {"eos_id": 0}, "candidate 0 of clip 0 must be a list of token ids"),
        (IDS[0], {"eos_id": 0}, "must be integers of shape"),
        (IDS[:, :0], {"eos_id": 0}, "Clip 0 has no candidates"),
        ([IDS[0], IDS[1].float()], {"eos_id": 0}, "clip 1 must be integers"),
        (IDS, {"eos_id": 0, "metric": "rouge_l"}, "decode them"),
        (IDS, {"eos_id": 0, "metric": "cider_d"}, "not of token ids"),
        *((TWO, {"m": m}, "m must be an integer of at least 1") for m in (0, -1, 2.5, True, "all", [3, 0])),
        (TWO, {"m": []}, "empty list"),
        (TWO, {"metric": CIDErD()}, "change with its batch"),
        *((TWO, {"metric": name}, "does not tell how similar") for name in ("length", "repeated_ngrams", "soda_c")),
        (TWO, {"metric": "bleu"}, "key must be one of"),
        (TWO, {"metric": "cider"}, "ambiguous"),
        (TWO, {"metric": BLEU}, "an instance such as"),
        (TWO, {"metric": CHRFScore()}, "plain function"),
        (TWO, {"metric": CIDErDReward({1: ["a"], 2: ["b"]})}, "reward.frequencies"),
        (TWO, {"metric": lambda a, b: 1, "key": "f1"}, "Leave it out"),
        (TWO, {"metric": lambda a, b: math.nan}, "'a dog' to 'a cat' is nan"),
        (TWO, {"metric": lambda a, b: "0.5"}, "must be one number"),
        (TWO, {"metric": lambda a, b: torch.ones(2)}, "must be one number"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(candidates, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        select_consensus(candidates, **{"metric": cider(), **options})


def test_a_runaway_candidate_is_cut_for_comparing_and_ends_nothing():
    with pytest.warns(UserWarning, match="1 candidates are compared by their first 100,000 characters"):
        chosen = select_consensus([["b " * 60_000, "a dog runs", "a dog runs"]], "bleu", key="bleu_1")
    assert chosen.captions == ["a dog runs"]


def test_cider_r_by_name_has_the_frequencies_of_coco():
    chosen = select_consensus([["a cat", "a dog runs", "a dog runs"]], "cider_r")
    assert (chosen.captions, chosen.signature["frequencies"]) == (["a dog runs"], "coco-val")
