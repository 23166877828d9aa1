"""A reward for the form of a reasoning model's answer."""

import re
from typing import Any

import torch
from torch import Tensor

from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.rewards.base import Captions, Reward
from capmetrics_lightning.rewards.calling import reward_call
from capmetrics_lightning.rewards.samples import flat_texts
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.text.cleaning import completion_of


class FormatReward(Reward):
    """1 for ``<think>...</think><answer>...</answer>``, and otherwise 0.

    Each tag must stand once, in that order and around some text, with only white space outside. Behind an adapter,
    which cleans, it still sees the whole completion.

    Args:
        answer_tag: The name of the tag around the answer; None if the answer follows the reasoning bare.
        reasoning_tag: The name of the tag around the reasoning; None if there is to be none.
        prompt_opens: Whether the prompt ends with the first opening tag, so that a completion lacks it.

    Example:
        >>> FormatReward()([["<think>Four legs.</think> <answer>A dog.</answer>", "A dog."]], ["a"])
        tensor([[1., 0.]], dtype=torch.float64)
    """

    def __init__(
        self, answer_tag: str | None = "answer", *, reasoning_tag: str | None = "think", prompt_opens: bool = False
    ) -> None:
        names = [name.strip("</>") for name in (reasoning_tag, answer_tag) if name]
        if not names:
            raise ValueError("FormatReward needs an answer_tag, a reasoning_tag or both.")
        settings = {"answer_tag": answer_tag, "reasoning_tag": reasoning_tag, "prompt_opens": prompt_opens}
        super().__init__("format", {"metric": "format", **settings})
        self._tags = [f"<{slash}{name}>" for name in names for slash in ("", "/")]
        self._pattern = re.compile(f"({'|'.join(map(re.escape, self._tags))})")
        self._opening = self._tags[0] if prompt_opens else ""
        # Whether there is text before each tag, and after the last.
        self._has_text = [False, True] * len(names) + [not answer_tag]

    @property
    def needs_ids(self) -> bool:
        return False

    @eager
    @reward_call
    def __call__(self, captions: Captions, ids: Ids, *, videos: Any = None) -> Tensor:
        texts, shape = flat_texts(captions, None)
        whole = map(completion_of, texts)
        values = torch.tensor(list(map(self._is_well_formed, whole)), dtype=torch.float64).view(shape)
        return values if self.device.type == "mps" else values.to(self.device)

    def _is_well_formed(self, text: str) -> bool:
        parts = self._pattern.split(self._opening + text)
        return parts[1::2] == self._tags and [bool(part.strip()) for part in parts[::2]] == self._has_text
