"""A reward in the calling convention of TRL's ``GRPOTrainer``."""

from collections.abc import Mapping, Sequence
from typing import Any

from capmetrics_lightning.rewards.base import Reward


class TRLReward:
    """Makes a reward usable in ``GRPOTrainer(reward_funcs=...)``. TRL itself is not imported.

    A reward for text gets the completions, plain or as chat messages; one for token ids gets ``completion_ids``.
    The parts of a mix show in TRL's logs. Other keywords and columns are ignored.

    Args:
        reward: Any reward.
        id_column: The data set's column of clip ids.
        videos_column: Its column of videos, for a visual reward that does not look them up by id.
        name: What TRL's logs call it.

    Example:
        >>> from capmetrics_lightning import MetricReward
        >>> reward = TRLReward(MetricReward("rouge_l", {"a": ["a dog"]}))
        >>> reward(prompts=["Describe:"] * 2, completions=["a dog", "cats"], id=["a", "a"])
        [1.0, 0.0]
    """

    def __init__(
        self, reward: Reward, *, id_column: str = "id", videos_column: str | None = None, name: str | None = None
    ) -> None:
        if not isinstance(reward, Reward):
            raise TypeError(f"TRLReward takes a reward, not {type(reward).__name__}. Wrap a metric in MetricReward.")
        self.__name__ = name or reward.name
        self._reward = reward
        self._id_column = id_column
        self._videos_column = videos_column

    def __call__(self, *, completions: Sequence[Any], **columns: Any) -> list[float]:
        def column(name: str) -> Any:
            if columns.get(name) is None:
                raise ValueError(
                    f"The reward {self.__name__} needs {name!r}, but TRL passed only {sorted(columns)}. Name the data "
                    "set's columns with id_column= and videos_column=, and leave remove_unused_columns off."
                )
            return columns[name]

        samples = column("completion_ids") if self._reward.takes_tokens else map(_text, completions)
        videos = None if self._videos_column is None else column(self._videos_column)
        # TRL may split a prompt's samples among ranks, so each completion is a clip of its own.
        parts = self._reward.parts([[sample] for sample in samples], column(self._id_column), videos=videos)
        total = parts.pop("total")
        for name, values in parts.items() if columns.get("log_metric") else ():
            columns["log_metric"](f"rewards/{self.__name__}/{name}", values.mean().item())
        return total.flatten().tolist()


def _text(completion: Any) -> Any:
    """Return the words of a plain completion, or of the assistant's last message."""
    if not isinstance(completion, list):
        return completion
    replies = [
        message
        for message in completion
        if isinstance(message, Mapping) and message.get("role", "assistant") == "assistant"
    ]
    if not replies:
        return completion
    content = replies[-1].get("content") or ""
    return content if isinstance(content, str) else " ".join(block.get("text") or "" for block in content)
