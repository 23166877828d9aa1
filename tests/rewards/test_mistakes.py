"""What a new user gets wrong shows on the first step, and what only looks like it does not."""

import random
import warnings

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from capmetrics_lightning import (
    CIDErDReward,
    CIDErRReward,
    FormatReward,
    MetricReward,
    RewardMix,
    greedy_advantages,
    self_critical_loss,
)

CHANCE = random.Random(0)
ROWS = [CHANCE.choices(range(2000, 2020), k=CHANCE.randint(2, 7)) for _ in range(12)]
TEXTS = {"a": ["a dog runs"], "b": ["two cats sleep"]}
FULL_STOP = 1012


def marked(start=(), end=()):
    return [[*start, *row, *end] for row in ROWS]


def padded(rows, padding=0):
    return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=padding)


def clips(rows):
    return {"a": rows[:4], "b": rows[4:8], "c": rows[8:]}


@pytest.mark.parametrize("kind", [CIDErDReward, CIDErRReward])
@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (marked([101], [102]), {"eos_id": 2, "bos_id": 101}, "Pass eos_id=102"),
        (marked(end=[50256]), {"eos_id": 0}, "Pass eos_id=50256"),
        (padded(ROWS), {"eos_id": 2}, "filled up with the id 0"),
        (marked([101], [102]), {"eos_id": 102}, "Pass bos_id=101"),
        (marked([128000]), {"eos_id": 128001}, "Pass bos_id=128000"),
        (marked([2, 0], [2]), {"eos_id": 3, "bos_id": [2, 0]}, "Pass eos_id=2"),
    ],
)
def test_references_show_a_wrong_end_id_or_a_forgotten_start_id(kind, rows, options, message):
    with pytest.raises(ValueError, match=message):
        kind.from_token_ids(clips(rows), **options)


@pytest.mark.parametrize(
    ("samples", "eos_id", "message"),
    [
        (padded(marked(end=[102])), 2, "No sample has eos_id=2"),
        (padded(marked([101], [102])), 102, "Each sample begins with the id 101"),
    ],
)
def test_the_first_samples_alone_lead_to_a_warning(samples, eos_id, message):
    with pytest.warns(UserWarning, match=message):
        CIDErDReward.from_token_ids(clips(ROWS), eos_id=eos_id)(samples[None], ["a"])


@pytest.mark.parametrize("padding", [0, 1])
def test_references_and_first_samples_that_stop_at_another_id_are_refused(padding):
    reward, samples = CIDErDReward.from_token_ids(clips(marked(end=[1])), eos_id=2), padded(marked(end=[1]), padding)
    with pytest.raises(ValueError, match=r"stop at the id 1\. No sample has eos_id=2"):
        reward(samples[None], ["a"])
    reward([ROWS], ["a"])
    # What a model writes later ends no run.
    assert reward(samples[None], ["a"]).shape == (1, 12)


@pytest.mark.parametrize(
    ("references", "samples", "options"),
    [
        (marked(end=[FULL_STOP]), padded(marked(end=[FULL_STOP, 0])), {}),
        (marked(end=[FULL_STOP]), marked(end=[FULL_STOP]), {"append_eos": False}),
        (marked(end=[3]), padded(marked(end=[3, 0])), {"bos_id": 1}),
        (marked([5]), padded(marked([5], [0])), {"bos_id": []}),
        (ROWS, torch.full((12, 9), 7), {}),
        (ROWS, torch.randint(1990, 2030, (12, 9), generator=torch.Generator().manual_seed(0)), {}),
        (ROWS, padded(marked(end=[2003] * 8), 2003), {}),
    ],
)
def test_full_stops_templates_and_untrained_models_pass(references, samples, options):
    assert CIDErDReward.from_token_ids(clips(references), eos_id=0, **options)([samples], ["a"]).isfinite().all()


TOKENS, LOGITS = torch.tensor([[[1, 2], [2, 0]]]), torch.tensor([[[2.0, -1.0], [0.5, -3.0]]])
LOG_PROBS = -LOGITS.abs()


@pytest.mark.parametrize("values", [LOGITS, LOGITS - 100, -LOG_PROBS, LOG_PROBS.exp()])
def test_only_log_probabilities_are_taken(values):
    with pytest.raises(ValueError, match="Take log_softmax"):
        self_critical_loss(values, TOKENS, torch.tensor([[1.0, -1.0]]), eos_id=0)


MAKERS = [
    lambda: CIDErDReward(TEXTS),
    lambda: CIDErRReward(TEXTS),
    lambda: MetricReward("rouge_l", TEXTS),
    lambda: RewardMix({"rouge": "rouge_l"}, {"rouge": -1}, references=TEXTS),
    lambda: FormatReward(reasoning_tag=None),
]
CAPTIONS = [["<answer>a dog runs</answer>", "a dog"]]


@pytest.mark.parametrize("make", MAKERS)
def test_rewards_are_no_advantages(make):
    for rewards in (make()(CAPTIONS, ["a"]), make().parts(CAPTIONS, ["a"])["total"]):
        with pytest.raises(ValueError, match="the rewards themselves"):
            self_critical_loss(LOG_PROBS, TOKENS, rewards, eos_id=0)
        assert self_critical_loss(LOG_PROBS, TOKENS, greedy_advantages(rewards, torch.zeros(1)), eos_id=0)
        rewards -= rewards.mean()
        assert self_critical_loss(LOG_PROBS, TOKENS, rewards, eos_id=0).isfinite()


def test_advantages_that_look_like_rewards_are_pointed_out():
    tokens, values = TOKENS.expand(20, 2, 2), torch.arange(40.0).view(20, 2)
    with pytest.warns(UserWarning, match="look like rewards"):
        self_critical_loss(-tokens.float(), tokens, values, eos_id=0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        self_critical_loss(-tokens.float(), tokens, values - 1, eos_id=0)


@pytest.mark.parametrize("make", MAKERS)
def test_a_bare_reward_names_its_adapter(make):
    with pytest.raises(TypeError, match=r"TRLReward\(reward\)"):
        make()(prompts=["Describe:"], completions=["a dog"], completion_ids=[[1]], id=["a"])
    with pytest.raises(TypeError, match=r"VerlReward\(reward\)"):
        make()(data_source="mine", solution_str="a dog", ground_truth=["a dog"])
