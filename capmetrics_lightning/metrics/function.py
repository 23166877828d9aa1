"""A plain function as a metric."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, SupportsFloat

import torch

from capmetrics_lightning.data.batch import Batch, check_batch
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.registry import is_plain_callable
from capmetrics_lightning.support.function_names import code_digest, identify
from capmetrics_lightning.support.ids import sample_name

_TRIAL_CAPTION = "a dog runs on the grass"


@dataclass(frozen=True)
class _Held:
    """Keeps a function that holds a model out of ``state_dict``, and copies of the metric from copying it."""

    function: Callable[..., Any]

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Held":
        return self


class FunctionMetric(CaptionMetric):
    """The mean of a function over the samples. A function becomes one wherever a metric or a reward is taken.

    The signature holds the function's name and a hash of its code and bound values. Python's version changes the hash.

    Args:
        function: Takes a caption and its references, or the caption alone. It returns a number, a dict of numbers by
            key, or None to skip the sample.
        name: The key; by default the function's name. That of a lambda is ``lambda_`` and its hash. For a
            dict, a name goes before each of its keys.
        keys: Those of the dict. Without them, the function is called once on a made-up sample to find out, unless it
            is annotated as returning a number.
        higher_is_better: False if lower is better, and None if neither is.

    Example:
        >>> FunctionMetric(len, name="letters").evaluate(["a dog", "cat"]).corpus
        {'letters': 4.0}
    """

    registry_name = "function"
    needs_references = False

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        keys: Sequence[str] | None = None,
        higher_is_better: bool | None = True,
        **kwargs: Any,
    ) -> None:
        if not is_plain_callable(function):
            raise TypeError(f"function must be a function of a caption and its references, not {function!r:.80}.")
        named = function.func if isinstance(function, partial) else function
        full_name, digest = identify(named)[0], code_digest(function)
        usual = full_name.rpartition(".")[2].replace("<lambda>", f"lambda_{digest}")
        super().__init__(
            name=usual if name is None else name,
            settings={"function": full_name, "code": digest},
            identity=identify(function)[2],
            **kwargs,
        )
        # torchmetrics forbids setting this on an instance.
        vars(self)["higher_is_better"] = higher_is_better
        self._held = _Held(function)
        self.needs_references, returns_number = _read_signature(function, self.name)
        found = keys if keys is not None or returns_number else self._try_for_keys()
        if found is not None and (isinstance(found, str) or not found or not all(type(key) is str for key in found)):
            raise TypeError(f"The keys of {self.name} must be one or more strings, not {found!r:.80}.")
        self._keys = None if found is None else tuple(found)
        self._prefix = "" if name is None else f"{name}_"

    @property
    def result_keys(self) -> tuple[str, ...]:
        return (self.name,) if self._keys is None else tuple(self._prefix + key for key in self._keys)

    @classmethod
    def option_parameters(cls) -> dict[str, inspect.Parameter]:
        return {option: found for option, found in super().option_parameters().items() if option != "function"}

    def measure(self, batch: Batch) -> Measured:
        clips: Sequence[Sequence[str]] = batch.references or [()] * len(batch.captions)
        results = list(map(self._call, batch.captions, clips))
        rows = [self._row(result, position, batch.ids) for position, result in enumerate(results)]
        values = torch.tensor(rows, dtype=torch.float64, device="cpu")
        return Measured(values, skipped=[result is None for result in results])

    def _checked(self, preds: Any, target: Any, ids: Any) -> Batch:
        return check_batch(preds, target, ids, metric=self.name, needs_references=self.needs_references)

    def _call(self, caption: str, references: Sequence[str]) -> Any:
        return self._held.function(*((caption, list(references)) if self.needs_references else (caption,)))

    def _try_for_keys(self) -> list[str] | None:
        """A rank without samples, and a checkpoint's monitor, need the keys before the first batch."""
        try:
            result = self._call(_TRIAL_CAPTION, [_TRIAL_CAPTION])
        except Exception:
            # It may know only the real captions. If it is broken, those will show it.
            return None
        return list(result) if isinstance(result, Mapping) else None

    def _row(self, result: Any, position: int, ids: list[str] | None) -> list[float]:
        if result is None:
            return [math.nan] * len(self.result_keys)
        values = [result]
        if isinstance(result, Mapping) and self._keys and result.keys() == set(self._keys):
            values = [result[key] for key in self._keys]
        if len(values) == len(self.result_keys) and all(map(_is_number, values)):
            return list(map(float, values))
        expected = "a number" if self._keys is None else f"a dict with a number for each of {list(self._keys)}"
        raise TypeError(
            f"{self.name} returned {result!r:.80} for {sample_name(position, ids)}. It must return {expected}, or None "
            "to skip the sample. FunctionMetric(function, keys=[...]) names the keys of a dict."
        )


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, SupportsFloat) and not isinstance(value, str) and math.prod(getattr(value, "shape", ())) == 1
    )


def _read_signature(function: Callable[..., Any], name: str) -> tuple[bool, bool]:
    """Return whether the function takes references, and whether it promises a number."""
    try:
        signature = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except ValueError:
        return True, False
    # In `f(caption, n=4)`, the second parameter is an option.
    needed = [
        found
        for found in signature.parameters.values()
        if found.kind < found.VAR_KEYWORD and (found.default is found.empty or found.name in ("references", "refs"))
    ]
    takes_references = len(needed) > 1 or any(found.kind is found.VAR_POSITIONAL for found in needed)
    try:
        signature.bind(*[None] * (1 + takes_references))
    except TypeError:
        raise TypeError(
            f"{name}{signature} must take a caption and its references, or the caption alone. Bind other arguments "
            "with functools.partial."
        ) from None
    return takes_references, signature.return_annotation in (float, int, bool, float | None, "float", "float | None")
