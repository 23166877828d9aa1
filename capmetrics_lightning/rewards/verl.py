"""A reward in the calling convention of verl."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.rewards.base import Reward
from capmetrics_lightning.rewards.completions import Adapter, fill_with_group_mean, id_name
from capmetrics_lightning.rewards.mix import RewardMix
from capmetrics_lightning.scoring.registry import MetricLike
from capmetrics_lightning.support.turns import taking_turns
from capmetrics_lightning.text.cleaning import Clean


class VerlReward(Adapter):
    """Makes a reward usable as verl's ``reward.custom_reward_function``. verl itself is not imported.

    ``ground_truth`` holds the references: one caption or a list. If it is empty, the reward's own are looked up by the
    id in ``extra_info``. The result is a dict with the ``score``, the parts of a mix, and ``scored``, which is 0 for a
    sample that could not be scored. The ``batch`` manager of earlier versions of verl gets a list of such dicts.

    Args:
        reward: Any reward, a metric's name, a metric or a function. For CIDEr-D, a ``CIDErDReward`` of the training
            split, which fixes the document frequencies.
        id_key: The key of the clip's id in ``extra_info``. By default ``video_id`` and the like are found too.
        video_key: The key of its video there, for a visual reward that does not look it up by id.
        clean: As for ``CIDErDReward``. A reward's own ``clean=`` comes first.
        unscored: What a sample gets that cannot be scored, since verl has no way to leave it out. In a batch it gets
            the mean of its clip's other samples instead, and so no advantage.

    Attributes:
        counts: How many of this process's completions were ``truncated`` or ``unscored``.

    Example:
        >>> compute_score = VerlReward("rouge_l")
        >>> compute_score(data_source="mine", solution_str="<answer>a dog</answer>", ground_truth=["a dog"])
        {'score': 1.0, 'scored': 1.0}
    """

    def __init__(
        self,
        reward: Reward | MetricLike,
        *,
        id_key: str = "id",
        video_key: str | None = None,
        clean: Clean = True,
        unscored: float = 0.0,
    ) -> None:
        super().__init__(reward, clean)
        if self._scorer.reward.takes_tokens:
            raise ValueError("verl passes text, and this reward takes token ids. Use a reward for text.")
        if isinstance(reward, RewardMix) and reward.is_measuring:
            raise ValueError(
                "verl scores one sample a call, in many processes, so shares= cannot be measured there. Call the mix "
                "on samples of your model until is_measuring is False, or give it weights=."
            )
        self._id_key = id_key
        self._video_key = video_key
        self._unscored = float(unscored)

    def __call__(
        self,
        data_source: Any = None,
        solution_str: str | None = None,
        ground_truth: Any = None,
        extra_info: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> Any:
        if "solution_strs" not in others:
            return self._score([solution_str], [ground_truth], [extra_info])[0]
        solutions, extras = list(others["solution_strs"]), others.get("extra_infos")
        return self._score(
            solutions, list(others["ground_truths"]), [None] * len(solutions) if extras is None else extras
        )

    def _score(self, solutions: list[Any], truths: list[Any], extras: Sequence[Any]) -> list[dict[str, float]]:
        def entries(key: str, *, required: bool) -> list[Any] | None:
            values = [(extra or {}).get(key) for extra in extras]
            if required and any(value is None for value in values):
                raise ValueError(
                    f"The reward {self.__name__} needs extra_info[{key!r}]. Put the references into ground_truth, or "
                    "name the keys of extra_info with id_key= and video_key=."
                )
            return None if any(value is None for value in values) else values

        references = truths if any(truth is not None and len(truth) for truth in truths) else None
        ids = entries(id_name(self._id_key, next(filter(None, extras), {})), required=references is None)
        videos = None if self._video_key is None else entries(self._video_key, required=True)
        # verl's reward loop calls from a pool of threads.
        with taking_turns():
            parts = self._scorer(solutions, ids, references, videos)
        totals = parts.pop("total")
        filled = fill_with_group_mean(totals, list(map(repr, ids or truths)))
        return [
            {
                **{name: 0.0 if math.isnan(values[row]) else values[row] for name, values in parts.items()},
                "score": self._unscored if math.isnan(filled[row]) else filled[row],
                "scored": float(not math.isnan(total)),
            }
            for row, total in enumerate(totals)
        ]
