"""What the step needs from a decoder, and how it gets that from two functions of the user's."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from capmetrics_lightning.rewards.loss import self_critical_mask
from capmetrics_lightning.rewards.step.dropout import without_dropout

# Other distributions than the scored one, as powers of its probabilities.
_POWERS = (0.3, 0.7, 0.85, 1.2, 1.5, 3.0)
# Right samples pass this log-likelihood ratio for one of those about once in a hundred million first steps.
_MOST_EVIDENCE = 20


class Samples(NamedTuple):
    """``[rows, length]``: token ids, padded with the first end id, and their log-probabilities."""

    tokens: Tensor
    log_probs: Tensor


class Policy(Protocol):
    """A model with one batch of inputs."""

    ends: list[int]

    def sample(self, samples: int, *, check: bool) -> Samples:
        """Return a sample of each clip, then a second one of each, and so on. ``check`` looks for wrong wiring."""

    def greedy(self) -> Tensor: ...


class OwnPolicy:
    """The ``sample`` and ``logits`` of ``SelfCritical``."""

    def __init__(
        self, model: nn.Module, inputs: Any, ends: list[int], sample: Callable[..., Any], logits: Callable[..., Any]
    ) -> None:
        self.ends, self._model, self._inputs, self._sample, self._logits = ends, model, inputs, sample, logits

    def sample(self, samples: int, *, check: bool) -> Samples:
        inputs = repeated(self._inputs, samples)
        tokens = self._generate(inputs)
        with without_dropout(self._model, for_gradient=True):
            logits = self._logits(self._model, inputs, tokens)
        if not isinstance(logits, Tensor) or logits.shape[:-1] != tokens.shape:
            raise ValueError(
                f"logits= must return [rows, length, vocabulary] for tokens of shape {list(tokens.shape)}, not "
                f"{_described(logits)}. At each position it is what that token was drawn from."
            )
        if check:
            _check_drawn_from(logits.detach(), tokens, self_critical_mask(tokens, self.ends))
        return Samples(tokens, token_log_probs(logits, tokens))

    def greedy(self) -> Tensor:
        return self._generate(self._inputs, greedy=True)

    def _generate(self, inputs: Any, **options: bool) -> Tensor:
        with without_gradient(), without_dropout(self._model, for_gradient=False):
            tokens = self._sample(unwrapped(self._model), inputs, **options)
        if not isinstance(tokens, Tensor) or tokens.ndim != 2 or tokens.is_floating_point():
            raise ValueError(f"sample= must return token ids of shape [rows, length], not {_described(tokens)}.")
        return padded_with_end(tokens.long(), self.ends)


@contextmanager
def without_gradient() -> Iterator[None]:
    with torch.no_grad():
        yield
    # Autocast would use the weights that it cast here once more, and those have no gradient.
    torch.clear_autocast_cache()


def unwrapped(model: Any) -> Any:
    """Return what has ``generate``. Only the pass with gradients goes through DDP, which then averages them."""
    return (
        model.module if isinstance(getattr(model, "module", None), nn.Module) and hasattr(model, "no_sync") else model
    )


def repeated(inputs: Any, times: int) -> Any:
    """Repeat the whole batch. Unlike repeating each row, that is right for the joined patches of Qwen-VL too."""
    if isinstance(inputs, Tensor):
        return torch.cat([inputs] * times) if inputs.ndim and times > 1 else inputs
    if isinstance(inputs, Mapping):
        fields = {name: repeated(value, times) for name, value in inputs.items()}
        return type(inputs)(**fields) if is_dataclass(inputs) else fields
    if isinstance(inputs, tuple):
        values = [repeated(value, times) for value in inputs]
        return type(inputs)(*values) if hasattr(inputs, "_fields") else tuple(values)
    return inputs * times if isinstance(inputs, list) else inputs


def padded_with_end(tokens: Tensor, ends: Sequence[int]) -> Tensor:
    """Fill each row after its end with the first end id. Padding such as -100 is no token that a model can read."""
    return tokens.where(self_critical_mask(tokens, ends), ends[0])


def token_log_probs(logits: Tensor, tokens: Tensor) -> Tensor:
    wide = logits.flatten(0, 1).to(torch.promote_types(logits.dtype, torch.float32))
    return -cross_entropy(wide, tokens.flatten(), reduction="none").view(tokens.shape)


def _check_drawn_from(logits: Tensor, tokens: Tensor, counted: Tensor) -> None:
    def likelihood(power: float) -> Tensor:
        # Row by row, since a copy of all logits can take gigabytes.
        rows = [token_log_probs(power * row[None].float(), own[None]) for row, own in zip(logits, tokens, strict=True)]
        return torch.cat(rows)[counted].sum()

    likelihoods = torch.stack([likelihood(power) for power in (1, *_POWERS)]).tolist()
    best, power = max(zip(likelihoods[1:], _POWERS, strict=True))
    if likelihoods[0] == -math.inf or best - likelihoods[0] > _MOST_EVIDENCE:
        cause = (
            "They are likelier than samples would be: sample= is greedy, or has a top_k, top_p or temperature that "
            "logits= lacks; or logits= returns probabilities."
            if power > 1 and likelihoods[0] > -math.inf
            else "They are less likely than samples would be: sample= returns the start id too, logits= is off by one "
            "position, or the two differ in temperature."
        )
        raise ValueError(f"The sampled tokens do not follow the logits, so the gradient would be wrong. {cause}")


def _described(value: Any) -> str:
    return f"{value.dtype} of shape {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
