"""From flags to metrics. What is known of a metric here, its class has declared."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from capmetrics_lightning.cli.assignments import read_options, split_assignments
from capmetrics_lightning.cli.judge_choice import JUDGE, make_judge
from capmetrics_lightning.cli.options import find_modules_here
from capmetrics_lightning.scoring.names import DEFAULT_METRICS, usual_name
from capmetrics_lightning.scoring.requirements import EncoderOption

_ENCODER = "encoder"


@dataclass(frozen=True)
class MetricChoice:
    """The flags that say what is measured, and how."""

    metrics: Sequence[str] = ()
    assignments: Sequence[str] = ()
    tokenizer: str | None = None
    time_unit: str | None = None
    device: str | None = None
    clip_model: str | None = None
    feature_cache: Path | None = None
    judge: str | None = None
    judge_url: str | None = None
    # It says how to read, and chooses nothing.
    encoding: str | None = field(default=None, compare=False)

    def names(self, default: Sequence[str] = ()) -> list[str]:
        chosen = [usual_name(name.strip()) for listed in self.metrics for name in listed.split(",") if name.strip()]
        if any(":" in name for name in chosen):
            find_modules_here()
        return list(dict.fromkeys(chosen if self.metrics else default or DEFAULT_METRICS))

    def build(self, default: Sequence[str] = (), *, stateless: bool = False) -> list[Any]:
        """Return the metrics on their device. A flag that would have no effect is an error."""
        from capmetrics_lightning.scoring.registry import make_metric, make_metrics, metric_class

        stateless = stateless and self.device is None
        classes = {name: metric_class(name, stateless=stateless) for name in self.names(default)}
        may_encode = any(kind.encoder_options for kind in classes.values())
        with_judge = [name for name, kind in classes.items() if kind.asks_judge]
        owners = [*classes, *([_ENCODER] if may_encode else []), *([JUDGE] if with_judge else [])]
        texts = split_assignments(self.assignments, owners)
        options = {
            name: kind.with_stored_options(read_options(name, texts[name], kind.option_parameters(), self.encoding))
            for name, kind in classes.items()
        }
        encoders = [
            (name, option, use)
            for name, kind in classes.items()
            for option, use in kind.encoder_options.items()
            if use.is_used(option, options[name])
        ]
        with_tokenizer = [name for name, kind in classes.items() if "tokenizer" in kind.option_parameters()]
        with_unit = [name for name, kind in classes.items() if "unit" in kind.option_parameters() and kind.takes_events]
        for flag, value, users in (
            ("--time-unit", self.time_unit, with_unit),
            ("--tokenizer", self.tokenizer, with_tokenizer),
            ("--clip-model", self.clip_model, [use for *_, use in encoders if _is_clip(use) and not use.arguments]),
            ("--judge", self.judge or self.judge_url, with_judge),
            ("--feature-cache", self.feature_cache, encoders),
            (f"--set {_ENCODER}", texts.get(_ENCODER) or None, encoders),
        ):
            if value is not None and not users:
                raise ValueError(f"{flag} applies to none of the metrics {', '.join(classes)}. Leave it out.")
        known = {option: found for *_, use in encoders for option, found in _shared_parameters(use).items()}
        shared = {"cache_dir": self.feature_cache} if self.feature_cache else {}
        shared |= read_options(_ENCODER, texts.get(_ENCODER, {}), known)
        device = self.device and self._device()
        for name in with_tokenizer if self.tokenizer is not None else ():
            options[name].setdefault("tokenizer", self.tokenizer)
        for name in with_unit if self.time_unit is not None else ():
            options[name].setdefault("unit", self.time_unit)
        for name, option, use in encoders:
            self._add_encoder(options[name], option, use, shared)
        if self.judge or self.judge_url or texts.get(JUDGE):
            judge = make_judge(self.judge, self.judge_url, texts[JUDGE])
            for name in with_judge:
                options[name].setdefault("judge", judge)
        metrics = [make_metric(name, stateless=stateless, **options[name]) for name in classes]
        return make_metrics([metric.to(device) if device else metric for metric in metrics])

    def _device(self) -> Any:
        import torch

        try:
            return torch.zeros(1, device=self.device).device
        except (AssertionError, RuntimeError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"--device {self.device} cannot be used here: {reason}") from None

    def _add_encoder(self, options: dict[str, Any], option: str, use: EncoderOption, given: Mapping[str, Any]) -> None:
        """Replace the model that a metric's option names by an encoder of it, with the options for all encoders."""
        shared = {name: value for name, value in given.items() if name in _shared_parameters(use)}
        if use.arguments:
            shared |= use.arguments(options)
        elif model := options.get(option) or (self.clip_model if _is_clip(use) else None) or use.default:
            # A bare name stays one, so that a fitted metric can store it.
            options[option] = model
            shared = shared and {**shared, "model": model}
        if shared:
            options[option] = use.kind(**shared)


def _is_clip(use: EncoderOption) -> bool:
    from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder

    return use.kind is CLIPEncoder


def _shared_parameters(use: EncoderOption) -> dict[str, inspect.Parameter]:
    """Return what ``--set encoder.OPTION`` reaches. The model that it names is a CLIP model."""
    parameters = inspect.signature(use.kind).parameters.items()
    return {name: found for name, found in parameters if name != "model" or _is_clip(use)}
