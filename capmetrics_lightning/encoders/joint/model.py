"""What ViLBERTScore and UMIC ask of a model, and how they hold one of the user's."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from capmetrics_lightning.encoders.weights import find_flaw, weights_checksum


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


@dataclass
class JointBackbone:
    """``sees_images`` turns true once the model has given another result for another image."""

    model: Any
    label: str
    checksum: str
    flaw: str | None
    sees_images: bool = False


class OwnModel:
    """A copy of the user's model as it is now. Theirs keeps its device, mode and gradients."""

    kept: ClassVar[int] = 0

    def __init__(self, model: nn.Module) -> None:
        self._model = copy.deepcopy(model).eval().requires_grad_(False).float()

    def key(self) -> Hashable:
        return OwnModel, id(self._model)

    def load(self) -> JointBackbone:
        model = self._model.cpu()
        return JointBackbone(model, type(model).__name__, weights_checksum(model, ""), find_flaw(model, []))

    def has_changed(self, backbone: JointBackbone) -> bool:
        return False
