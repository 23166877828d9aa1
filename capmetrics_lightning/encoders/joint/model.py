"""What ViLBERTScore and UMIC ask of a model."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, nn


class JointModel(Protocol):
    """A module that reads each text together with its image. It needs only the members of the metric that uses it.

    An image is a frame as uint8 ``[3, H, W]``, or the float ``[regions, D]`` that were passed as the sample's video.
    It may lie on any device. An optional method ``is_truncated(text)`` lets reports count the texts that are cut.

    Attributes:
        head: For UMIC: from a pooled vector to the logit of a match.
    """

    head: nn.Linear

    def token_states(self, texts: Sequence[str], images: Sequence[Tensor]) -> Sequence[Tensor]:
        """For ViLBERTScore: return ``[tokens, D]`` for each pair, with only the positions that are to be matched."""

    def pooled(self, texts: Sequence[str], images: Sequence[Tensor]) -> Tensor:
        """For UMIC: return ``[pairs, D]``."""
