"""What the encoders of text share: a hold on one trained model, whose weights stay what the signature says."""

from typing import Any, Generic, Protocol, TypeVar

from capmetrics_lightning.encoders.shared import SharedBackbone
from capmetrics_lightning.support.atomic import PathLike


class Checked(Protocol):
    model: Any
    label: str
    checksum: str

    @property
    def flaw(self) -> str | None: ...


Backbone = TypeVar("Backbone", bound=Checked)


class BackboneHolder(Generic[Backbone]):
    """Copies of a metric share their holder, and one that was pickled checks the weights that it finds."""

    def __init__(self, shared: SharedBackbone[Backbone], model: PathLike, allow_untrained: bool) -> None:
        self.shared = shared
        self._checksum = self.backbone.checksum
        if self.backbone.flaw and not allow_untrained:
            raise ValueError(
                f"The model {model} is untrained or partly loaded: {self.backbone.flaw}. Save the whole trained model "
                "again. If you mean to score with it anyway, pass allow_untrained=True."
            )

    def __deepcopy__(self, memo: dict[int, Any]) -> "BackboneHolder[Backbone]":
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.backbone.checksum != self._checksum:
            raise ValueError(
                f"The weights of {self.backbone.label} have changed since this metric was made, so its signature "
                "would be wrong. Make the metric anew."
            )

    @property
    def backbone(self) -> Backbone:
        return self.shared.backbone
