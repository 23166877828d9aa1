"""How much a transformer's attention depends on the token that attends."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.special import entr


def information_flow(attentions: Sequence[Tensor], present: Tensor) -> Tensor:
    """Return, for each text, the median over layers of the largest normalised mutual information among the heads.

    Args:
        attentions: ``[texts, heads, length, length]`` for each layer, with no weight on the batch's padding.
        present: ``[texts, length]``, false for the batch's padding.

    Example:
        >>> each_to_itself, all_alike = torch.eye(2)[None, None], torch.full((1, 1, 2, 2), 0.5)
        >>> information_flow([each_to_itself, all_alike], torch.tensor([[True, True]]))
        tensor([0.5000])
    """
    best = []
    for attention in attentions:
        joint = attention * present[:, None, :, None]
        joint = joint / joint.sum((2, 3), keepdim=True)
        apart = entr(joint.sum(2)).sum(2) + entr(joint.sum(3)).sum(2)
        best.append((2 * (apart - entr(joint).sum((2, 3))) / apart).amax(1))
    # torch.median takes the lower of the middle two.
    ordered = torch.stack(best).sort(0).values
    return (ordered[(len(best) - 1) // 2] + ordered[len(best) // 2]) / 2
