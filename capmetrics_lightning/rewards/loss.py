"""The policy-gradient loss of self-critical training."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from capmetrics_lightning.kernels.tokens import is_any_of
from capmetrics_lightning.rewards.samples import special_ids
from capmetrics_lightning.support.transfer import upload
from capmetrics_lightning.support.warning_types import InputWarning, warn

_looked_at: set[tuple[torch.device, tuple[int, ...]]] = set()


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
        _warn_of_start_id(mask, eos_id)
    dtype = torch.promote_types(log_probs.dtype, torch.float32)
    # After the end, log-probabilities may be -inf, which a product with the mask would turn into NaN.
    sums = torch.where(mask, log_probs, 0).sum(-1, dtype=dtype)
    losses = -upload(advantages.detach().to(dtype=dtype), sums.device) * sums
    if reduction == "mean":
        return losses.sum() / mask.sum()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses / mask.sum(-1)
    raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")


def _warn_of_start_id(mask: Tensor, eos_id: int | Sequence[int]) -> None:
    # Looking at an accelerator's tokens means waiting for them, and this mistake shows in the first batch already.
    setting = mask.device, tuple(special_ids("eos_id", eos_id))
    if mask.is_meta or (setting in _looked_at and not mask.is_cpu):
        return
    _looked_at.add(setting)
    if mask.shape[-1] > 1 and not mask[..., 1].any():
        warn(
            InputWarning,
            "Every sample starts with the end id, so the loss covers nothing after it. If that is the start id, as in "
            "GPT-2 and BART, pass tokens[..., 1:].",
        )
