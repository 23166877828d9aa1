"""What every reward has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.pickling import Restorable, State
from capmetrics_lightning.support.transfer import device_marker

Captions = Sequence[Sequence[str]] | Sequence[Sequence[Sequence[int]]] | Tensor
AnyReward = TypeVar("AnyReward", bound="Reward")


class Reward(Restorable, ABC):
    """Scores ``K`` sampled captions for each of ``B`` clips. A sample's reward never depends on its batch.

    A reward waits for no rank, and keeps no state but the weights that a mix measures in its first steps. It is not a
    module, so it stays out of checkpoints and optimizers.

    Attributes:
        name: What logs call it.
        signature: Every setting that changes its values.
        takes_tokens: Whether it is called with token ids instead of text.
        device: Where text is scored. Token ids are scored where they are.
    """

    takes_tokens = False

    def __init__(self, name: str, signature: dict[str, Any]) -> None:
        self.name = name
        self.signature = signature
        self.device = torch.device("cpu")

    @property
    def needs_ids(self) -> bool:
        """Whether it looks anything up by a clip's id."""
        return True

    @property
    def eos_ids(self) -> Sequence[int]:
        """The ids that end a caption, for a reward that reads token ids itself."""
        return list(self.signature.get("eos_ids", ()))

    @abstractmethod
    def __call__(self, captions: Captions, ids: Ids, *, videos: Any = None) -> Tensor:
        """Return float64 ``[B, K]``, higher for better captions.

        Args:
            captions: ``B`` lists of ``K`` captions; or, if ``takes_tokens``, token ids of shape ``[B, K, T]``.
            ids: The ``B`` clips.
            videos: One video a clip, or a folder or mapping by id, for rewards that look at it.
        """

    def parts(self, captions: Captions, ids: Ids, *, videos: Any = None) -> dict[str, Tensor]:
        """Return the reward under ``"total"``, and the unweighted parts of a mix under their names."""
        return {"total": self(captions, ids, videos=videos)}

    def parts_or_nan(self, captions: Captions, ids: Ids, *, videos: Any = None) -> dict[str, Tensor]:
        """Return ``parts``, but NaN for a sample that could not be scored."""
        return self.parts(captions, ids, videos=videos)

    def with_references(self, references: Mapping[Any, Sequence[str]]) -> "Reward":
        """Return a reward that scores against these references. One that cannot change its own returns itself."""
        return self

    def to(self: AnyReward, device: torch.device | str) -> AnyReward:
        """Work on this device from now on. It is cheap enough to call in every step."""
        self.device = torch.device(device)
        return self

    def _saved_state(self) -> State:
        return {"device": device_marker(self.device)}

    def _load_saved_state(self, state: State) -> None:
        if state.get("device") is not None:
            self.to(state["device"].device)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'...' if self._is_unbuilt else self.signature})"
