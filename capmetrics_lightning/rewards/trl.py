"""A reward in the calling convention of TRL's ``GRPOTrainer``, which ms-swift shares."""

import math
import sys
from collections.abc import Sequence
from statistics import fmean
from typing import Any, cast

import torch

from capmetrics_lightning.rewards.base import Reward
from capmetrics_lightning.rewards.completions import Adapter, fill_with_group_mean, id_name
from capmetrics_lightning.rewards.metric_reward import MetricReward
from capmetrics_lightning.scoring.registry import MetricLike
from capmetrics_lightning.text.cleaning import Clean


class TRLReward(Adapter):
    """Makes a reward usable in ``GRPOTrainer(reward_funcs=...)``. TRL itself is not imported.

    A reward for text gets the completions, plain or as chat messages; one for token ids gets ``completion_ids``.
    The parts of a mix show in TRL's logs. Other keywords and columns are ignored.

    A completion that cannot be scored gets the mean of the others of its prompt, and so no advantage; or None, which
    TRL leaves out, if none of those in the call has a score.

    Args:
        reward: Any reward. With ``references_column``, also a metric's name, a metric or a function.
        id_column: The data set's column of clip ids. If there is no ``id``, ``video_id`` and the like are found.
        references_column: Its column of references, which take the place of the reward's own. Ids are then optional.
        videos_column: Its column of videos, for a visual reward that does not look them up by id.
        clean: As for ``CIDErDReward``. A reward's own ``clean=`` comes first.
        device: Where the reward works. By default, one that is on the CPU moves to the trainer's device.
        name: What TRL's logs call it.

    Attributes:
        signature: Every setting that changes its values.
        counts: How many of this process's completions were ``truncated`` or ``unscored``.

    Example:
        >>> from capmetrics_lightning import MetricReward
        >>> reward = TRLReward(MetricReward("rouge_l", {"a": ["a dog"]}))
        >>> reward(prompts=["Describe:"] * 2, completions=["a dog", "cats"], id=["a", "a"])
        [1.0, 0.0]
    """

    def __init__(
        self,
        reward: Reward | MetricLike,
        *,
        id_column: str = "id",
        references_column: str | None = None,
        videos_column: str | None = None,
        clean: Clean = True,
        device: torch.device | str | None = None,
        name: str | None = None,
    ) -> None:
        self._needs_ids = isinstance(reward, Reward) and reward.needs_ids and not references_column
        super().__init__(reward, clean)
        if references_column is None and not isinstance(reward, Reward):
            cast(MetricReward, self._scorer.reward).require_no_references()
        self.__name__ = name or self.__name__
        self.signature = self._scorer.signature
        self._id_column = id_column
        self._references_column = references_column
        self._videos_column = videos_column
        self._device = device

    def __call__(self, completions: Sequence[Any], **columns: Any) -> list[float | None]:
        def column(name: str | None) -> Any:
            if name is not None and columns.get(name) is None:
                raise ValueError(
                    f"The reward {self.__name__} needs {name!r}, but TRL passed only {sorted(columns)}. Name the data "
                    "set's columns with id_column=, references_column= and videos_column=, and leave "
                    "remove_unused_columns off."
                )
            return None if name is None else columns[name]

        reward = self._scorer.reward
        device = self._device or (_trainers_device() if reward.device.type == "cpu" else None)
        if device is not None and torch.device(device) != reward.device:
            reward.to(device)
        id_column = id_name(self._id_column, columns)
        ids = column(id_column) if self._needs_ids else columns.get(id_column)
        references = column(self._references_column)
        samples = column("completion_ids") if reward.takes_tokens else completions
        parts = self._scorer(samples, ids, references, column(self._videos_column))
        totals = parts.pop("total")
        for name, values in parts.items() if columns.get("log_metric") else ():
            known = [value for value in values if not math.isnan(value)]
            columns["log_metric"](f"rewards/{self.__name__}/{name}", fmean(known) if known else math.nan)
        if any(map(math.isnan, totals)):
            # Prompts may hold pictures, whose text differs from copy to copy.
            prompts = [prompt if isinstance(prompt, str) else "" for prompt in columns.get("prompts") or ()]
            identifying = [values for values in (ids, references, prompts) if values is not None and len(values)]
            groups = [repr([values[position] for values in identifying]) for position in range(len(totals))]
            totals = fill_with_group_mean(totals, groups)
        return [None if math.isnan(total) else total for total in totals]


def _trainers_device() -> Any:
    """TRL and ms-swift pass no device, but run on Accelerate, which knows that of each process."""
    state = sys.modules.get("accelerate.state")
    return state.PartialState().device if state is not None and state.is_initialized() else None
