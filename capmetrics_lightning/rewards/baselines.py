"""From rewards ``[B, K]`` to advantages of the same shape."""

from torch import Tensor

from capmetrics_lightning.support.options import positive_number


def greedy_advantages(rewards: Tensor, greedy_rewards: Tensor) -> Tensor:
    """Subtract the reward of the clip's greedy caption, ``[B]`` or ``[B, 1]`` (Rennie et al., 2017)."""
    _check(rewards, "The greedy baseline", fewest=1)
    if greedy_rewards.shape not in ((len(rewards),), (len(rewards), 1)):
        raise ValueError(
            f"greedy_rewards needs one value for each of {len(rewards)} clips, not shape {list(greedy_rewards.shape)}."
        )
    return rewards - greedy_rewards.reshape(-1, 1)


def leave_one_out_advantages(rewards: Tensor) -> Tensor:
    """Subtract the mean reward of the clip's other samples (Luo, 2020). No greedy decoding is needed.

    Example:
        >>> import torch
        >>> leave_one_out_advantages(torch.tensor([[1.0, 2.0, 6.0]]))
        tensor([[-3.0000, -1.5000,  4.5000]])
    """
    _check(rewards, "The leave-one-out baseline", fewest=2)
    samples = rewards.shape[1]
    return _centred(rewards) * (samples / (samples - 1))


def group_normalized_advantages(rewards: Tensor, *, epsilon: float = 1e-4) -> Tensor:
    """Subtract the clip's mean, and divide by its sample standard deviation plus ``epsilon``, as GRPO does."""
    _check(rewards, "Group normalisation", fewest=2)
    centred = _centred(rewards)
    return centred / (centred.std(1, keepdim=True) + positive_number("epsilon", epsilon))


def _centred(rewards: Tensor) -> Tensor:
    # Starting from differences gives exact zeros where all rewards are equal, whereas their mean may round.
    differences = rewards - rewards[:, :1]
    return differences - differences.mean(1, keepdim=True)


def _check(rewards: Tensor, baseline: str, fewest: int) -> None:
    if rewards.ndim != 2:
        raise ValueError(f"rewards must have the shape [clips, samples], not {list(rewards.shape)}.")
    if rewards.shape[1] < fewest:
        raise ValueError(
            f"{baseline} needs at least {fewest} samples a clip, not {rewards.shape[1]}. "
            "Sample more, or use greedy_advantages with one."
        )
