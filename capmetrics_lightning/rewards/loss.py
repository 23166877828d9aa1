"""The policy-gradient loss of self-critical training."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from capmetrics_lightning.kernels.tokens import is_any_of
from capmetrics_lightning.rewards.calling import is_raw_reward
from capmetrics_lightning.rewards.samples import special_ids
from capmetrics_lightning.support.transfer import upload
from capmetrics_lightning.support.warning_types import InputWarning, warn

_looked_at: set[tuple[torch.device, tuple[int, ...]]] = set()
_ROUNDING = 0.01
_LOWEST_LOG_PROBABILITY = -30
# So many advantages above 0, and none below, are hardly chance.
_MANY_GAINS = 32


def self_critical_mask(tokens: Tensor, eos_id: int | Sequence[int]) -> Tensor:
    """Return which tokens count along the last axis: the first end id, and all before it.

    Example:
        >>> self_critical_mask(torch.tensor([[4, 0, 7, 0], [4, 5, 6, 7]]), eos_id=0).int()
        tensor([[1, 1, 0, 0],
                [1, 1, 1, 1]], dtype=torch.int32)
    """
    ends = is_any_of(tokens, special_ids("eos_id", eos_id)).long()
    return ends.cumsum(-1) == ends


def self_critical_loss(
    log_probs: Tensor,
    tokens: Tensor,
    advantages: Tensor,
    *,
    eos_id: int | Sequence[int],
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> Tensor:
    """Return minus the advantage-weighted log-probability of the sampled tokens, up to each first end id.

    Args:
        log_probs: The log-probability of each sampled token, ``[B, K, T]``.
        tokens: Those tokens, ``[B, K, T]``, without the start id.
        advantages: ``[B, K]``, on any device. No gradient flows into them.
        eos_id: The end id, or several.
        reduction: ``"mean"`` divides by the number of counted tokens in the batch, as self-critical.pytorch does.
            ``"sum"`` does not divide, which makes the gradient unbiased. ``"none"`` gives each sample's mean.
    """
    if log_probs.shape != tokens.shape or advantages.shape != tokens.shape[:-1]:
        raise ValueError(
            f"log_probs {list(log_probs.shape)} and tokens {list(tokens.shape)} must both be [clips, samples, length], "
            f"and advantages {list(advantages.shape)} must be [clips, samples]. Gather the sampled tokens' "
            "log-probabilities from the vocabulary axis first."
        )
    mask = self_critical_mask(tokens, eos_id)
    if not torch.compiler.is_compiling():
        _look_for_mistakes(log_probs, mask, advantages, eos_id)
    losses = -weighted_log_probs(log_probs, mask, advantages)
    if reduction == "mean":
        return losses.sum() / mask.sum()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses / mask.sum(-1)
    raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")


def weighted_log_probs(log_probs: Tensor, mask: Tensor, advantages: Tensor) -> Tensor:
    """Return each sample's advantage times its log-probability."""
    dtype = torch.promote_types(log_probs.dtype, torch.float32)
    # After the end, log-probabilities may be -inf, which a product with the mask would turn into NaN.
    sums = torch.where(mask, log_probs, 0).sum(-1, dtype=dtype)
    return upload(advantages.detach().to(dtype=dtype), sums.device) * sums


def _look_for_mistakes(log_probs: Tensor, mask: Tensor, advantages: Tensor, eos_id: int | Sequence[int]) -> None:
    # Looking at an accelerator's tensors means waiting for them, and these mistakes show in the first batch already.
    setting = mask.device, tuple(special_ids("eos_id", eos_id))
    if mask.is_meta or not mask.numel() or (setting in _looked_at and not mask.is_cpu):
        return
    counted = log_probs.detach().float()[mask]
    # The logits of GPT-2 lie around -100.
    if (highest := float(counted.max())) > _ROUNDING or -math.inf < highest < _LOWEST_LOG_PROBABILITY:
        raise ValueError(
            f"log_probs run from {float(counted.min()):.3g} to {highest:.3g}, as the log-probabilities of sampled "
            "tokens cannot. Take log_softmax of the logits before you gather from them, or negate a cross-entropy."
        )
    _check_baseline(advantages)
    _looked_at.add(setting)
    if mask.shape[-1] > 1 and not mask[..., 1].any():
        warn(
            InputWarning,
            "Every sample starts with the end id, so the loss covers nothing after it. If that is the start id, as in "
            "GPT-2 and BART, pass tokens[..., 1:].",
        )


def _check_baseline(advantages: Tensor) -> None:
    remedy = "Subtract a baseline first, as leave_one_out_advantages(rewards) does."
    if is_raw_reward(advantages):
        raise ValueError(f"advantages are the rewards themselves, so even a clip's worst sample is taught. {remedy}")
    if not (advantages < 0).any() and len(advantages[advantages > 0].unique()) >= _MANY_GAINS:
        warn(InputWarning, f"No advantage is below 0, so they look like rewards. {remedy}")
