import math
from itertools import product

import pytest
import torch

from capmetrics_lightning import (
    CIDErDReward,
    greedy_advantages,
    group_normalized_advantages,
    leave_one_out_advantages,
    self_critical_loss,
    self_critical_mask,
)

REWARDS = torch.tensor([[1.0, 2.0, 6.0], [0.1, 0.1, 0.1]], dtype=torch.float64)


def test_baselines_by_hand():
    for greedy in (torch.tensor([2.0, 0.0]), torch.tensor([[2.0], [0.0]])):
        assert greedy_advantages(REWARDS, greedy).tolist() == [[-1, 0, 4], [0.1, 0.1, 0.1]]
    assert leave_one_out_advantages(REWARDS).tolist() == [[-3, -1.5, 4.5], [0, 0, 0]]
    scaled = [gap / (math.sqrt(7) + 1e-4) for gap in (-2, -1, 3)]
    assert group_normalized_advantages(REWARDS).tolist() == [pytest.approx(scaled), [0, 0, 0]]


@pytest.mark.parametrize("baseline", [leave_one_out_advantages, group_normalized_advantages])
def test_a_group_baseline_needs_a_group(baseline):
    with pytest.raises(ValueError, match="at least 2 samples a clip, not 1"):
        baseline(REWARDS[:, :1])
    with pytest.raises(ValueError, match=r"\[clips, samples\], not \[6\]"):
        baseline(REWARDS.flatten())


def test_the_greedy_baseline_needs_one_value_a_clip():
    with pytest.raises(ValueError, match="one value for each of 2 clips"):
        greedy_advantages(REWARDS, REWARDS)


def test_the_loss_covers_the_first_end_token_and_nothing_later():
    tokens = torch.tensor([[[5, 0, 7], [5, 6, 7]]])
    log_probs = torch.tensor([[[-1, -2, -math.inf], [-1, -1, -4]]], requires_grad=True)
    advantages = torch.tensor([[2.0, -0.5]], dtype=torch.float64, requires_grad=True)

    def loss(**options):
        return self_critical_loss(log_probs, tokens, advantages, eos_id=0, **options)

    assert (loss().item(), loss().dtype) == (pytest.approx(3 / 5), torch.float32)
    assert loss(reduction="none").tolist() == [[3, -1]]
    loss(reduction="sum").backward()
    assert (log_probs.grad.tolist(), advantages.grad) == ([[[-2, -2, 0], [0.5, 0.5, 0.5]]], None)
    with pytest.raises(ValueError, match="reduction must be"):
        loss(reduction="batchmean")
    with pytest.raises(ValueError, match="vocabulary axis"):
        self_critical_loss(torch.zeros(1, 2, 3, 9), tokens, advantages, eos_id=0)


def test_several_end_ids_and_a_start_id_that_was_left_in():
    tokens = torch.tensor([[[2, 5, 3, 7]]])
    assert self_critical_mask(tokens[..., 1:], [2, 3]).tolist() == [[[True, True, False]]]
    with pytest.warns(UserWarning, match=r"starts with the end id.*tokens\[..., 1:\]"):
        self_critical_loss(torch.zeros(1, 1, 4), tokens, torch.ones(1, 1), eos_id=[2, 3])


@pytest.mark.parametrize("baseline", ["greedy", "leave-one-out"])
def test_the_expected_gradient_is_that_of_the_expected_reward(baseline):
    """A bigram model over three tokens has 27 sequences, so every pair of samples can be listed."""
    logits = torch.randn(4, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    sequences = torch.tensor(list(product(range(3), repeat=3)))
    previous = torch.nn.functional.pad(sequences[:, :-1], (1, 0), value=3)
    log_probs = logits.log_softmax(-1)[previous, sequences]
    chances = log_probs.sum(-1).exp()
    reward = CIDErDReward.from_token_ids({"x": [[1, 2], [1, 1]], "y": [[2]], "z": [[3]]}, eos_id=0)
    rewards = reward(sequences[None], ["x"])[0]
    (exact,) = torch.autograd.grad(-(chances * rewards).sum(), logits, retain_graph=True)

    pairs = torch.cartesian_prod(torch.arange(27), torch.arange(27))
    if baseline == "greedy":
        advantages = greedy_advantages(rewards[pairs], rewards[chances.argmax()].expand(len(pairs)))
    else:
        advantages = leave_one_out_advantages(rewards[pairs])
    weighted = advantages * chances[pairs].prod(1, keepdim=True) / 2
    loss = self_critical_loss(log_probs[pairs], sequences[pairs], weighted, eos_id=0, reduction="sum")
    assert exact.abs().max() > 0.05
    torch.testing.assert_close(torch.autograd.grad(loss, logits)[0], exact, atol=1e-12, rtol=0)
