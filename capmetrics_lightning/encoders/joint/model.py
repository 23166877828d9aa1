"""What ViLBERTScore and UMIC ask of a model, and how they hold one of the user's."""

import copy
from collections.abc import Hashable, Sequence
from typing import ClassVar, Protocol

from torch import Tensor, nn

from capmetrics_lightning.encoders.backbone import Backbone
from capmetrics_lightning.encoders.holder import Source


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


class JointBackbone(Backbone):
    """``sees_images`` turns true once the model has given another result for another image."""

    sees_images = False


class OwnModel(Source[JointBackbone]):
    """A copy of the user's model as it is now. Theirs keeps its device, mode and gradients."""

    is_named: ClassVar[bool] = False

    def __init__(self, model: nn.Module) -> None:
        self._model = copy.deepcopy(model)

    def key(self) -> Hashable:
        return OwnModel, id(self._model)

    def load(self) -> JointBackbone:
        return JointBackbone(self._model, type(self._model).__name__, "")
