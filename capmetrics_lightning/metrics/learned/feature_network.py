"""The network of NNEval and LCEval, with its scaler and its loss."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

_WEIGHT_PENALTY = 1e-4


class FeatureNetwork(nn.Module):
    """From features to the logits of "not human" and "human", through layers with ReLU between them.

    It works in float64, so that no score moves with the size of its batch. With ``square_root``, scaling stretches
    the low end of each feature's range.
    """

    lowest: Tensor
    highest: Tensor

    def __init__(self, features: int, hidden: Sequence[int], *, square_root: bool = False) -> None:
        super().__init__()
        self.square_root = square_root
        self.register_buffer("lowest", torch.zeros(features, dtype=torch.float64))
        self.register_buffer("highest", torch.ones(features, dtype=torch.float64))
        self.layers = nn.ModuleList(nn.Linear(*pair, dtype=torch.float64) for pair in pairwise([features, *hidden, 2]))

    def fit_scaler(self, features: Tensor) -> None:
        """Let the range of each of these features become -1 to 1."""
        self.lowest, self.highest = features.aminmax(dim=0)

    def forward(self, features: Tensor) -> Tensor:
        spread = self.highest - self.lowest
        # The network has seen nothing beyond the range, and has learned nothing of a feature that never varied.
        shares = ((features - self.lowest) / spread).clamp(0, 1)
        values = torch.where(spread > 0, 2 * (shares.sqrt() if self.square_root else shares) - 1, 0)
        for depth, layer in enumerate(self.layers):
            values = layer(values.relu() if depth else values)
        return values

    def loss(self, features: Tensor, is_human: Tensor, importance: Tensor) -> Tensor:
        """Return the weighted mean cross-entropy, plus the papers' penalty on the weights."""
        entropies = cross_entropy(self(features), is_human.long(), reduction="none")
        squares = torch.stack([weight.square().sum() for weight in self._weights()]).sum()
        return (entropies * importance).sum() / importance.sum() + _WEIGHT_PENALTY * squares / 2

    @torch.no_grad()
    def make_monotonic(self) -> None:
        """Zero each weight through which a higher feature could lower the score.

        The odd units of a layer may only rise with the features and the even ones only fall, the logits among them.
        With rising units alone, the score could not level off.
        """
        incoming = torch.ones_like(self.lowest)
        for weight in self._weights():
            outgoing = 2 * (torch.arange(len(weight), device=weight.device) % 2) - 1
            weight.masked_fill_(weight * outgoing[:, None] * incoming < 0, 0)
            incoming = outgoing

    def _weights(self) -> list[Tensor]:
        return [layer.get_parameter("weight") for layer in self.layers]
