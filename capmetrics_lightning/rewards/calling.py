"""Two mistakes in the use of any reward: an RL framework calls it bare, or its result serves as advantages."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Method = TypeVar("Method", bound=Callable[..., Any])

_ADAPTERS = {"completions": "TRLReward", "solution_str": "VerlReward", "solution_strs": "VerlReward"}
# The attribute under which a tensor of rewards carries a copy of itself.
_ORIGINAL_VALUES = "first_rewards"


def reward_call(method: Method) -> Method:
    """Decorate a method that returns rewards, or a dict with their ``"total"``."""

    @functools.wraps(method)
    def call(reward: Any, *args: Any, **keywords: Any) -> Any:
        for keyword in _ADAPTERS.keys() & keywords.keys():
            raise TypeError(
                f"{type(reward).__name__} takes captions and ids, and was called with {keyword}=. Give the trainer "
                f"{_ADAPTERS[keyword]}(reward) in its place."
            )
        result = method(reward, *args, **keywords)
        # Only in the first steps. Later, a baseline of zeros that is subtracted in place must not end a run.
        if (calls := vars(reward).get("_calls", 0)) < 3:
            vars(reward)["_calls"] = calls + 1
            total = result["total"] if isinstance(result, dict) else result
            setattr(total, _ORIGINAL_VALUES, total.clone())
        return result

    return cast(Method, call)


def is_raw_reward(values: Tensor) -> bool:
    """Tell whether this is the very tensor that one of a reward's first calls returned, unchanged and not all 0."""
    return (
        hasattr(values, _ORIGINAL_VALUES)
        and torch.equal(values, getattr(values, _ORIGINAL_VALUES))
        and bool(values.any())
    )
