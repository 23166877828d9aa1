"""The callback that watches self-critical training."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from capmetrics_lightning.callbacks.base import Callback
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, cut_long_captions
from capmetrics_lightning.evaluation.failures import warn_on_failure
from capmetrics_lightning.metrics.counting import NovelCaptions
from capmetrics_lightning.rewards.decoding import TokenDecoder
from capmetrics_lightning.rewards.samples import decode_tokens, flat_texts
from capmetrics_lightning.rewards.shares import shares_of
from capmetrics_lightning.scoring.registry import MetricLike, make_metrics
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.warning_types import CoverageWarning, SetupWarning, warn, warns_once
from capmetrics_lightning.text.cleaning import Clean, Cleaning, as_cleaned

_DIAGNOSTICS = ("length", "distinct_captions", "vocabulary", "repeated_ngrams", "dangling_endings")
# A GPU adds in no fixed order, so equal captions may get rewards that differ in the last bit.
_ROUNDING = 1e-9


class RewardMonitor(Callback):
    """Logs rewards, advantages and the signs of reward hacking, from what the training step returns beside its loss.

    - ``"rewards"``: ``[B, K]``, or the dict of ``reward.parts(...)``; logged as ``train/reward/<part>``, and each
      part's share of the influence on training as ``train/reward_share/<part>``.
    - ``"advantages"``: ``[B, K]``; logged as ``train/advantage/mean``, ``std``, ``positive`` (their share) and ``flat``
      (the share of clips whose advantages are all 0, and so teach nothing).
    - ``"captions"``: ``B`` lists of ``K`` captions, or token ids for ``decode``; logged as ``train/captions/<key>``.

    ``SelfCritical`` returns these. No rank waits for another: the loggers get the values of the first rank's batch, and
    ``callback_metrics``, which ``EarlyStopping`` reads, those of each rank's own.

    Args:
        training_references: With them, the share of captions that the training set lacks is logged too.
        metrics: Reference-free metrics to take the place of the usual diagnostics.
        decode: A tokenizer, or a function of one or all rows of token ids. It is called only in steps that are logged.
        clean: As for ``CIDErDReward``, so that it looks at what the reward scores.
        every_n_steps: By default, the Trainer's ``log_every_n_steps``.
        prefix: The start of every key.

    Attributes:
        last_values: What was logged last.
    """

    def __init__(
        self,
        training_references: Mapping[Any, Sequence[str]] | None = None,
        metrics: Sequence[MetricLike] | None = None,
        *,
        decode: Any = None,
        clean: Clean = True,
        every_n_steps: int | None = None,
        prefix: str = "train",
    ) -> None:
        novelty = [] if training_references is None else [NovelCaptions(training_references)]
        self._metrics = make_metrics([*(_DIAGNOSTICS if metrics is None else metrics), *novelty])
        needy = [metric.name for metric in self._metrics if metric.needs_references or metric.needs_videos]
        if needy:
            raise ValueError(
                f"RewardMonitor sees captions alone, but {needy} need more. Make them parts of a RewardMix."
            )
        self._decode = None if decode is None else TokenDecoder(decode)
        self._cleaning = Cleaning(clean, for_reward=True)
        self._every_n_steps = None if every_n_steps is None else whole_number("every_n_steps", every_n_steps, 1)
        self._prefix = prefix
        self._logged_step: int | None = None
        self.last_values: dict[str, float] = {}
        self._save_as(training_references=None, metrics=self._metrics)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._logged_step = None

    @warns_once
    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if not isinstance(outputs, Mapping) or not {"rewards", "advantages", "captions"} & set(outputs):
            return
        period, step = self._every_n_steps or trainer.log_every_n_steps, trainer.global_step
        # The first step is always looked at, so that a wiring mistake shows at once.
        if self._logged_step is not None and (not period or step // period == self._logged_step // period):
            return
        values = {**_reward_values(outputs.get("rewards")), **_advantage_values(outputs.get("advantages"))}
        values |= self._caption_values(outputs.get("captions", outputs.get("tokens") if self._decode else None))
        self._logged_step = step
        self.last_values = {f"{self._prefix}/{key}": value for key, value in values.items()}
        trainer.callback_metrics.update({key: torch.tensor(float(value)) for key, value in self.last_values.items()})
        for logger in trainer.loggers if trainer.is_global_zero else ():
            with warn_on_failure("log the rewards"):
                logger.log_metrics(self.last_values, step=step)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        if self._logged_step is None:
            warn(
                SetupWarning,
                "RewardMonitor logged nothing. Return {'loss': ..., 'rewards': ..., 'advantages': ..., "
                "'captions': ...} from training_step.",
            )

    def _caption_values(self, captions: Any) -> dict[str, float]:
        if captions is None:
            return {}
        if self._decode is None and isinstance(captions, torch.Tensor):
            raise TypeError("RewardMonitor got token ids as 'captions'. Return text, or give the monitor decode=.")
        texts, _ = flat_texts(captions if self._decode is None else decode_tokens(captions, self._decode), None)
        cleaned, cut = cut_long_captions(self._cleaning(texts))
        texts = list(map(as_cleaned, cleaned, texts))
        values = {key: value for metric in self._metrics for key, value in metric.evaluate(texts).corpus.items()}
        if cut:
            values["truncated"] = len(cut)
            warn(
                CoverageWarning,
                f"RewardMonitor looks at the first {MAX_CAPTION_CHARACTERS:,} characters of longer captions, and logs "
                "their number as captions/truncated. Limit the length of what the model generates.",
            )
        return {f"captions/{key}": value for key, value in values.items()}


def _reward_values(rewards: Any) -> dict[str, float]:
    parts = {} if rewards is None else rewards if isinstance(rewards, Mapping) else {"total": rewards}
    arrays = {name: _as_float64(part).numpy() for name, part in parts.items()}
    means = {f"reward/{name}": float(part.mean()) for name, part in arrays.items()}
    return means | {f"reward_share/{name}": share for name, share in shares_of(arrays).items()}


def _advantage_values(advantages: Any) -> dict[str, float]:
    if advantages is None:
        return {}
    values = _as_float64(advantages)
    summary = {
        "mean": values.mean(),
        "std": values.std(correction=0),
        "positive": (values > _ROUNDING).double().mean(),
        "flat": (values.reshape(len(values), -1).abs() <= _ROUNDING).all(1).double().mean(),
    }
    return {f"advantage/{name}": value.item() for name, value in summary.items()}


def _as_float64(values: Any) -> torch.Tensor:
    return torch.as_tensor(values).detach().cpu().double()
