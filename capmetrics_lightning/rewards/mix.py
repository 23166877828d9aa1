"""A weighted sum of rewards."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.data.batch import check_ids
from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.rewards.base import Captions, Reward
from capmetrics_lightning.rewards.calling import reward_call
from capmetrics_lightning.rewards.metric_reward import as_reward
from capmetrics_lightning.rewards.samples import Decode, decode_tokens
from capmetrics_lightning.rewards.shares import Spread
from capmetrics_lightning.scoring.registry import MetricLike
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.warning_types import warns_once


class RewardMix(Reward):
    """A weighted sum of named rewards. ``parts`` returns each of them beside the total.

    Rewards differ in scale, so equal weights seldom give equal influence. ``shares`` do.

    Args:
        rewards: The parts, by name: rewards, or whatever ``MetricReward`` takes.
        weights: A weight for each name. A part of weight 0 is only watched.
        shares: In place of weights, each part's share of the influence on training, in any unit. Its weight is that
            share over its standard deviation among a clip's samples, measured on the first 500 or so that vary.
        decode: Turns one or all rows of token ids into captions, each up to its first end id. With it, the mix is
            called with token ids, and decodes them once for the parts that take text.
        references: The training references of each id, for the parts that are not rewards yet.

    Example:
        >>> from capmetrics_lightning import MetricReward
        >>> rewards = {"rouge": MetricReward("rouge_l", {"a": ["a dog"]}), "length": MetricReward("length")}
        >>> RewardMix(rewards, {"rouge": 1, "length": -0.25})([["a dog", "no"]], ["a"])
        tensor([[ 0.5000, -0.2500]], dtype=torch.float64)
    """

    def __init__(
        self,
        rewards: Mapping[str, Reward | MetricLike],
        weights: Mapping[str, float] | None = None,
        *,
        shares: Mapping[str, float] | None = None,
        decode: Decode | None = None,
        references: Mapping[Any, Sequence[str]] | None = None,
    ) -> None:
        if not (isinstance(rewards, Mapping) and rewards):
            raise TypeError("rewards must map names to one or more rewards, metrics or functions.")
        if "total" in rewards:
            raise ValueError("The name 'total' belongs to the sum. Give that part another name.")
        if (weights is None) == (shares is None):
            raise ValueError("Give either shares=, each part's share of the influence on training, or weights=.")
        unit, given = ("weight", weights) if shares is None else ("share", shares)
        if not isinstance(given, Mapping) or set(given) != set(rewards) or not all(map(math.isfinite, given.values())):
            raise ValueError(f"{unit}s must give a finite number for each of {list(rewards)}, not {given!r}.")
        self._rewards = {name: as_reward(part, references) for name, part in rewards.items()}
        kinds = {part.takes_tokens for part in self._rewards.values()}
        if len(kinds) > 1 and decode is None:
            raise ValueError("Some parts take token ids and some take text. Pass decode= to turn one into the other.")
        super().__init__(
            "mix", {name: {unit: given[name], "reward": part.signature} for name, part in self._rewards.items()}
        )
        self.takes_tokens = True in kinds or decode is not None
        self._given = dict(given)
        self._spreads = {name: Spread() for name, share in (shares or {}).items() if share}
        self._decode = decode if False in kinds else None
        self._save_as(rewards=self._rewards, references=None, **{f"{unit}s": self._given})

    @property
    def weights(self) -> dict[str, float]:
        """The weights in use. Give those that ``shares`` led to as ``weights=``, to repeat the mix exactly."""
        whole = sum(map(abs, self._given.values()))
        return self._given | {name: self._given[name] / whole / one.value for name, one in self._spreads.items()}

    @property
    def is_measuring(self) -> bool:
        """Whether the weights of ``shares`` still follow the samples."""
        return not all(spread.is_fixed for spread in self._spreads.values())

    @property
    def eos_ids(self) -> Sequence[int]:
        return [token for part in self._rewards.values() for token in part.eos_ids]

    def _saved_state(self) -> State:
        return super()._saved_state() | {"spreads": {name: asdict(one) for name, one in self._spreads.items()}}

    def _load_saved_state(self, state: State) -> None:
        super()._load_saved_state(state)
        self._spreads |= {name: Spread(**one) for name, one in state.get("spreads", {}).items()}

    @eager
    @reward_call
    def __call__(self, captions: Captions, ids: Ids, *, videos: Any = None) -> Tensor:
        return self.parts(captions, ids, videos=videos)["total"]

    @eager
    @reward_call
    def parts(self, captions: Captions, ids: Ids, *, videos: Any = None) -> dict[str, Tensor]:
        return self._parts(captions, ids, lambda part, given: part(given, ids, videos=videos))

    def parts_or_nan(self, captions: Captions, ids: Ids, *, videos: Any = None) -> dict[str, Tensor]:
        if type(self).parts is not RewardMix.parts:
            # A subclass has changed the values, and says nothing of samples without a score.
            return self.parts(captions, ids, videos=videos)
        return self._parts(captions, ids, lambda part, given: part.parts_or_nan(given, ids, videos=videos)["total"])

    def with_references(self, references: Mapping[Any, Sequence[str]]) -> Reward:
        rewards = {name: part.with_references(references) for name, part in self._rewards.items()}
        other = self._copy_saved_as(rewards=rewards)
        other._rewards = rewards
        return other

    @eager
    @warns_once
    def _parts(self, captions: Captions, ids: Ids, score: Callable[[Reward, Captions], Tensor]) -> dict[str, Tensor]:
        texts = captions if self._decode is None else decode_tokens(captions, self._decode)
        device = captions.device if isinstance(captions, Tensor) else self.device
        dtype = torch.float32 if device.type == "mps" else torch.float64
        parts = {
            name: score(part, captions if part.takes_tokens else texts).to(dtype=dtype).to(device)
            for name, part in self._rewards.items()
        }
        for name, spread in self._spreads.items():
            if not spread.is_fixed:
                spread.add(parts[name].tolist(), check_ids(ids))
        weights = self.weights
        weighted = [weights[name] * part if weights[name] else torch.zeros_like(part) for name, part in parts.items()]
        return {"total": torch.stack(weighted).sum(0), **parts}

    def to(self, device: torch.device | str) -> "RewardMix":
        for part in self._rewards.values():
            part.to(device)
        return super().to(device)
