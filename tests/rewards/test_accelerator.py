"""The reward's tensor path: on the CPU through ``score_resolved``, on ``meta``, and on a GPU if there is one."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from capmetrics_lightning import (
    CIDErDReward,
    RewardMix,
    greedy_advantages,
    group_normalized_advantages,
    leave_one_out_advantages,
    self_critical_loss,
)
from capmetrics_lightning.kernels import padded_tfidf
from capmetrics_lightning.kernels.padded_tfidf import TensorTable
from tests.support.devices import every_device, without_waiting

SPECIAL_IDS = [
    {"eos_id": 0},
    {"eos_id": 0, "append_eos": False},
    {"eos_id": [0, 1], "pad_id": 2},
    {"eos_id": 0, "bos_id": 0, "pad_id": 0},
    {"eos_id": 0, "bos_id": [0, 1], "pad_id": 2, "sigma": 2},
    {"eos_id": [1, 0], "bos_id": 2, "append_eos": False},
]
WORDS = [3, 4, 5, 6, 2**40]


def ragged_references(clips=6, longest=9):
    chance = random.Random(0)
    return {
        f"clip{clip}": [chance.choices(WORDS, k=chance.randint(1, longest)) for _ in range(chance.randint(1, 5))]
        for clip in range(clips)
    }


REFERENCES = ragged_references()
IDS = list(REFERENCES)


def random_tokens(*shape, seed=0):
    choices = torch.tensor([0, 1, 2, *WORDS, *WORDS, *WORDS, 99])
    return choices[torch.randint(len(choices), shape, generator=torch.Generator().manual_seed(seed))]


def step(reward, log_probs, tokens, clips):
    rewards = reward(tokens, clips)
    advantages = leave_one_out_advantages(rewards) + group_normalized_advantages(rewards)
    return self_critical_loss(log_probs, tokens, advantages + greedy_advantages(rewards, rewards[:, 0]), eos_id=0)


@every_device
@pytest.mark.filterwarnings("ignore:Every sample")
@given(
    st.sampled_from(SPECIAL_IDS), st.integers(0, 3), st.sampled_from([1, 2, 19]), st.integers(0, 18), st.integers(0, 99)
)
def test_tensors_give_the_rewards_of_the_compiled_pass(device, options, clips, samples, length, seed):
    reward, ids = CIDErDReward.from_token_ids(REFERENCES, **options), random.Random(seed).choices(IDS, k=clips)
    tokens = random_tokens(clips, samples, length, seed=seed)
    expected, tokens = reward(tokens, ids), tokens.to(device)
    for rewards in (reward.score_resolved(tokens, reward.resolve_ids(ids, device)), reward(tokens, ids)):
        torch.testing.assert_close(rewards, expected.to(device), atol=0, rtol=1e-12)


def test_references_that_are_taken_in_parts_give_the_same(monkeypatch):
    monkeypatch.setattr(padded_tfidf, "_PAIRS_AT_ONCE", 1)
    reward, tokens = CIDErDReward.from_token_ids(REFERENCES, 0), random_tokens(6, 3, 9)
    torch.testing.assert_close(reward.score_resolved(tokens, reward.resolve_ids(IDS)), reward(tokens, IDS))


@every_device
@pytest.mark.parametrize("length", [7, 131])
def test_equal_samples_get_equal_rewards_and_so_no_advantage(device, length):
    reward = CIDErDReward.from_token_ids(ragged_references(longest=length), -1)
    tokens = random_tokens(6, 1, length).repeat(1, 21, 1).to(device)
    for rewards in (reward(tokens, IDS), reward.score_resolved(tokens, reward.resolve_ids(IDS, device))):
        assert rewards.count_nonzero() > rewards.numel() / 2
        assert not group_normalized_advantages(rewards).any()


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("options", SPECIAL_IDS)
def test_a_step_never_waits_for_the_device(device, options):
    """A meta tensor has no values, so any attempt to read one raises."""
    reward = RewardMix({"cider": CIDErDReward.from_token_ids(REFERENCES, **options)}, {"cider": 2})
    tokens, log_probs = random_tokens(6, 4, 9).to(device), torch.zeros(6, 4, 9, device=device, requires_grad=True)
    step(reward, log_probs, tokens, IDS)
    with without_waiting(device):
        step(reward, log_probs, tokens, IDS).backward()
    assert log_probs.grad.device.type == device


@every_device
def test_a_step_is_one_graph_once_ids_are_resolved(device):
    reward, tokens = CIDErDReward.from_token_ids(REFERENCES, **SPECIAL_IDS[4]), random_tokens(6, 4, 9)
    log_probs = -torch.rand(6, 4, 9, generator=torch.Generator().manual_seed(0))
    compiled = torch.compile(step, fullgraph=True, backend="inductor" if device == "cuda" else "eager")
    for length in (9, 5):
        inputs = log_probs[..., :length].contiguous(), tokens[..., :length].contiguous()
        loss = compiled(reward.score_resolved, *(part.to(device) for part in inputs), reward.resolve_ids(IDS, device))
        assert loss.item() == pytest.approx(step(reward, *inputs, IDS).item(), rel=1e-5)


def test_a_compiled_step_may_call_the_reward_with_ids():
    reward, inputs = CIDErDReward.from_token_ids(REFERENCES, 0), (-torch.ones(6, 4, 9), random_tokens(6, 4, 9))
    assert torch.compile(step, backend="eager")(reward, *inputs, IDS) == step(reward, *inputs, IDS)


def test_clips_that_were_not_resolved_for_the_device_are_refused():
    with pytest.raises(ValueError, match=r"resolve_ids\(ids, 'cpu'\)"):
        CIDErDReward.from_token_ids(REFERENCES, 0).score_resolved(random_tokens(1, 2, 3), torch.tensor([0]))


def test_threads_share_one_reward():
    reward, batches = CIDErDReward.from_token_ids(REFERENCES, 0), random_tokens(40, 6, 50, 12)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda tokens: reward(tokens, IDS).tolist(), batches))
    assert together == [reward(tokens, IDS).tolist() for tokens in batches]


def long_samples():
    generator = torch.Generator().manual_seed(0)
    references = dict(enumerate(torch.randint(1, 2000, (32, 20, 512), generator=generator)))
    return CIDErDReward.from_token_ids(references, 0), torch.randint(1, 2000, (32, 16, 512), generator=generator)


def test_long_samples_need_under_a_gigabyte_on_the_cpu():
    reward, tokens = long_samples()
    # Compiling under tracemalloc would take minutes.
    reward(tokens[:1], [0]), reward.diversity(tokens[:1])
    tracemalloc.start()
    try:
        reward(tokens, range(32)), reward.diversity(tokens)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 4 * tokens.nbytes < peak < 1e9


@pytest.mark.cuda
def test_long_samples_need_under_a_gigabyte_on_a_gpu():
    reward, tokens = long_samples()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    torch.testing.assert_close(reward(tokens.cuda(), range(32)).cpu(), reward(tokens, range(32)), atol=0, rtol=1e-12)
    reward.diversity(tokens.cuda())
    assert torch.cuda.max_memory_allocated() - before < 1e9


def test_rewards_over_other_references_share_the_table_on_a_device():
    reward, tokens = CIDErDReward.from_token_ids(REFERENCES, eos_id=0), random_tokens(1, 4, 6)
    reward.resolve_ids(IDS)
    with mock.patch.object(TensorTable, "of", side_effect=AssertionError("The table is uploaded again.")):
        other = reward.with_references({"new": REFERENCES["clip3"]})
        scores = other.score_resolved(tokens, other.resolve_ids(["new"]))
    torch.testing.assert_close(scores, reward(tokens, ["clip3"]))
    torch.testing.assert_close(scores, reward.score_resolved(tokens, reward.resolve_ids(["clip3"])))
