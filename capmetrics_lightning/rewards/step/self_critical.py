"""The self-critical step in one call."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from capmetrics_lightning.data.batch import check_ids
from capmetrics_lightning.kernels.eager import eager
from capmetrics_lightning.kernels.tokens import is_any_of
from capmetrics_lightning.rewards.base import Captions, Reward
from capmetrics_lightning.rewards.baselines import (
    greedy_advantages,
    group_normalized_advantages,
    leave_one_out_advantages,
)
from capmetrics_lightning.rewards.decoding import TokenDecoder
from capmetrics_lightning.rewards.loss import self_critical_mask, weighted_log_probs
from capmetrics_lightning.rewards.samples import special_ids
from capmetrics_lightning.rewards.step.hugging_face import HuggingFacePolicy, end_ids
from capmetrics_lightning.rewards.step.policy import OwnPolicy, Policy, unwrapped
from capmetrics_lightning.scoring.scorer import Ids
from capmetrics_lightning.support.options import positive_number, whole_number
from capmetrics_lightning.support.pickling import Restorable
from capmetrics_lightning.support.warning_types import SetupWarning, warn

Baseline = Literal["leave_one_out", "greedy", "group_normalized"]


class SelfCritical(Restorable):
    """Samples captions, rewards them, subtracts a baseline and gives the loss. Return its result from a training step.

    A model of transformers works as it is. Any other decoder needs ``sample`` and ``logits``. Dropout is off during
    the call. The first call checks that the samples are scored under the distribution that they were drawn from.

    Args:
        reward: Any reward. One that is on the CPU moves to the model's device.
        samples: Captions sampled for each clip.
        baseline: ``"leave_one_out"``, ``"greedy"`` or ``"group_normalized"``.
        decode: A tokenizer or processor, or a function of one or all rows of token ids. A reward for text needs it.
        eos_id: The end id, or several. By default, those of the reward, the tokenizer and the model.
        max_new_tokens: For a model of transformers; by default that of its ``generation_config``, or 64.
        temperature: For a model of transformers. It holds in sampling and scoring alike.
        sample: ``sample(model, inputs)`` returns token ids ``[rows, length]`` without the start id, one row for each
            row of the inputs. For the greedy baseline it is also called with ``greedy=True``.
        logits: ``logits(model, inputs, tokens)`` returns ``[rows, length, vocabulary]``: at each position, what that
            token was drawn from.
        device: Where the reward works instead.

    Example:
        >>> step = SelfCritical(CIDErDReward(references), decode=processor)  # doctest: +SKIP
        >>> step(model, {"pixel_values": pixels}, ids)["loss"].backward()  # doctest: +SKIP
    """

    def __init__(
        self,
        reward: Reward,
        samples: int = 5,
        baseline: Baseline = "leave_one_out",
        *,
        decode: Any = None,
        eos_id: int | Sequence[int] | None = None,
        max_new_tokens: int | None = None,
        temperature: float = 1.0,
        sample: Callable[..., Tensor] | None = None,
        logits: Callable[..., Tensor] | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        if not isinstance(reward, Reward):
            raise TypeError(
                f"SelfCritical takes a reward, such as CIDErDReward(references) or MetricReward(metric, references), "
                f"not {reward!r:.80}."
            )
        if baseline not in get_args(Baseline):
            raise ValueError(f"baseline must be one of {get_args(Baseline)}, not {baseline!r}.")
        if samples == 1 and baseline != "greedy":
            raise ValueError(f"The baseline {baseline!r} compares a clip's samples. With one, use baseline='greedy'.")
        if decode is None and not reward.takes_tokens:
            raise ValueError(f"The reward {reward.name} takes text. Pass decode=, such as your tokenizer or processor.")
        if (sample is None) != (logits is None):
            raise ValueError("sample= and logits= go together. A model of transformers needs neither.")
        if sample and (temperature != 1 or max_new_tokens):
            raise ValueError("With sample= and logits=, the length and the temperature are up to those two functions.")
        self.reward, self._samples, self._baseline = reward, whole_number("samples", samples, 1), baseline
        self._decode = None if decode is None else TokenDecoder(decode)
        self._given_ends = special_ids("eos_id", eos_id, optional=True)
        self._new_tokens = None if max_new_tokens is None else whole_number("max_new_tokens", max_new_tokens, 1)
        self._temperature = positive_number("temperature", temperature)
        self._sample, self._logits, self._device, self._is_checked = sample, logits, device, False

    @eager
    def __call__(self, model: nn.Module, inputs: Any, ids: Ids, *, videos: Any = None) -> dict[str, Any]:
        """Return ``loss``, and ``rewards``, ``advantages``, ``tokens`` and ``captions`` for ``RewardMonitor``.

        The loss is the mean over the samples of minus advantage times log-probability. ``captions`` needs ``decode``.

        Args:
            model: The captioner, which may be wrapped in ``DistributedDataParallel``.
            inputs: For a model of transformers, the inputs of ``generate``. Otherwise a tensor with a row for each
                clip, or a tuple or dict of such; ``sample`` and ``logits`` get it repeated.
            ids: The clips.
            videos: For a visual reward that does not look them up by id.
        """
        names, policy = check_ids(ids), self._policy(model, inputs)
        samples = policy.sample(self._samples, check=not self._is_checked)
        if len(samples.tokens) != len(names) * self._samples:
            raise ValueError(
                f"There are {len(samples.tokens)} captions for {len(names)} ids, at {self._samples} samples a clip. "
                "The inputs need one row for each id, and sample= must return one caption for each row that it gets."
            )
        tokens, log_probs = (part.unflatten(0, (-1, len(names))).transpose(0, 1) for part in samples)
        if self._device or (self.reward.device.type == "cpu" and not tokens.is_cpu):
            self.reward.to(self._device or tokens.device)
        length = tokens.shape[-1]
        if self._baseline == "greedy":
            # In one call, a mix weighs the greedy caption as it does the samples.
            both = tokens, policy.greedy()[:, None]
            longest = max(part.shape[-1] for part in both)
            tokens = torch.cat([pad(part, (0, longest - part.shape[-1]), value=policy.ends[0]) for part in both], 1)
        tokens, texts, captions = self._read(tokens, policy.ends)
        scored = self.reward.parts(captions, names, videos=videos)
        rewards = {name: part[:, : self._samples] for name, part in scored.items()}
        tokens, texts = tokens[:, : self._samples, :length], [clip[: self._samples] for clip in texts]
        if self._baseline == "greedy":
            advantages = greedy_advantages(rewards["total"], scored["total"][:, -1])
        elif self._baseline == "group_normalized":
            advantages = group_normalized_advantages(rewards["total"])
        else:
            advantages = leave_one_out_advantages(rewards["total"])
        if not self._is_checked:
            _warn_if_cut(tokens, policy.ends[0])
            self._is_checked = True
        # Dividing by the number of tokens would bias the gradient, and weigh the ranks' clips unequally.
        loss = -weighted_log_probs(log_probs, self_critical_mask(tokens, policy.ends), advantages).mean()
        result = {"loss": loss, "rewards": rewards, "advantages": advantages, "tokens": tokens}
        return result | ({"captions": texts} if texts else {})

    def _policy(self, model: nn.Module, inputs: Any) -> Policy:
        if self._sample and self._logits:
            return OwnPolicy(model, inputs, self._ends([]), self._sample, self._logits)
        if getattr(unwrapped(model), "generation_config", None) is None:
            raise TypeError(
                f"A {type(unwrapped(model)).__name__} is no generating model of transformers. Pass the one that it "
                "holds, or give SelfCritical the functions sample= and logits=."
            )
        ends = self._ends(end_ids(unwrapped(model)))
        return HuggingFacePolicy(model, inputs, ends, self._temperature, self._new_tokens)

    def _ends(self, of_model: list[int]) -> list[int]:
        """Return the end ids, with the one that the reward knows first."""
        of_tokenizer = special_ids("eos_token_id", self._decode and self._decode.end, optional=True)
        stops, rewarded = self._given_ends or of_tokenizer + of_model, list(self.reward.eos_ids)
        if not (stops or rewarded):
            raise ValueError("SelfCritical cannot tell which token ends a caption. Pass eos_id=.")
        if stops and rewarded and set(stops).isdisjoint(rewarded):
            raise ValueError(
                f"Captions end with the id {stops[0]}, and the reward was made with eos_id={rewarded[0]}. Correct the "
                "reward's; or, if that is right, give SelfCritical the same eos_id=."
            )
        return list(dict.fromkeys(rewarded + stops))

    def _read(self, sampled: Tensor, ends: list[int]) -> tuple[Tensor, list[list[str]], Captions]:
        """Return the tokens with one end id for all, their text if it can be had, and what the reward takes."""
        tokens, texts = sampled.masked_fill(is_any_of(sampled, ends), ends[0]), []
        if self._decode is not None:
            flat = self._decode([row[: [*row, ends[0]].index(ends[0])] for row in tokens.flatten(0, 1).tolist()])
            texts = [flat[start : start + tokens.shape[1]] for start in range(0, len(flat), tokens.shape[1])]
        return tokens, texts, tokens if self.reward.takes_tokens else texts


def _warn_if_cut(tokens: Tensor, end: int) -> None:
    cut = tokens[..., -1] != end
    if 2 * int(cut.sum()) > cut.numel():
        warn(
            SetupWarning,
            f"{int(cut.sum())} of the first {cut.numel()} samples have not ended after {tokens.shape[-1]} tokens. "
            f"Allow more, check that {end} is the end id, or train with cross-entropy first.",
        )
