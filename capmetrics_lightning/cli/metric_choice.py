"""From flags to metrics."""

import inspect
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capmetrics_lightning.data.references import References

if TYPE_CHECKING:
    from capmetrics_lightning.metrics.base import CaptionMetric

_ENCODER = "encoder"
_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("none", "null")),
}
_TEXT_OPTIONS = ("name", "prefix", "tokenizer")


@dataclass(frozen=True)
class MetricChoice:
    """The flags that say what is measured, and how."""

    metrics: Sequence[str] = ()
    assignments: Sequence[str] = ()
    tokenizer: str | None = None
    device: str | None = None
    clip_model: str | None = None
    feature_cache: Path | None = None

    def names(self, default: Sequence[str] = ()) -> list[str]:
        from capmetrics_lightning.metrics.registry import DEFAULT_METRICS

        chosen = [name.strip() for listed in self.metrics for name in listed.split(",") if name.strip()]
        return list(dict.fromkeys(chosen if self.metrics else default or DEFAULT_METRICS))

    def build(self, default: Sequence[str] = ()) -> list["CaptionMetric"]:
        """Return the metrics on their device. A flag that would have no effect is an error."""
        from capmetrics_lightning.metrics.registry import make_metrics, metric_class
        from capmetrics_lightning.metrics.visual.base import ClipMetric

        classes = {name: metric_class(name) for name in self.names(default)}
        with_encoder = [name for name, kind in classes.items() if issubclass(kind, ClipMetric)]
        with_tokenizer = [name for name, kind in classes.items() if "tokenizer" in _parameters(kind)]
        for flag, value, users in (
            ("--tokenizer", self.tokenizer, with_tokenizer),
            ("--clip-model", self.clip_model, [name for name in with_encoder if "model" in _parameters(classes[name])]),
            ("--feature-cache", self.feature_cache, with_encoder),
        ):
            if value is not None and not users:
                raise ValueError(f"{flag} applies to none of the metrics {', '.join(classes)}. Leave it out.")
        options = self._options([*classes, *([_ENCODER] if with_encoder else [])])
        device = self._device()
        metrics = []
        for name, kind in classes.items():
            _check_options(name, kind, options[name])
            if self.tokenizer is not None and name in with_tokenizer:
                options[name].setdefault("tokenizer", self.tokenizer)
            if name in with_encoder:
                self._add_encoder(kind, options[name], options[_ENCODER])
            metrics.append(kind(**options[name]).to(device))
        return make_metrics(metrics)

    def _options(self, owners: list[str]) -> dict[str, dict[str, Any]]:
        options: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
        for assignment in self.assignments:
            target, equals, text = assignment.partition("=")
            owner, _, option = target.partition(".")
            if not (equals and option):
                raise ValueError(f"--set takes METRIC.OPTION=VALUE, such as cider_d.sigma=6, not {assignment!r}.")
            if owner not in options:
                raise ValueError(f"--set names {owner!r}, which is not among the metrics: {', '.join(owners)}.")
            options[owner][option] = text if option in _TEXT_OPTIONS else _value(text)
        return options

    def _device(self) -> Any:
        import torch

        try:
            return torch.zeros(1, device=self.device or "cpu").device
        except (AssertionError, RuntimeError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"--device {self.device} cannot be used here: {reason}") from None

    def _add_encoder(self, kind: type, options: dict[str, Any], encoder_options: dict[str, Any]) -> None:
        from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder

        _check_options(_ENCODER, CLIPEncoder, encoder_options)
        shared = {"cache_dir": self.feature_cache, **encoder_options}
        parameters = _parameters(kind)
        if "model" in parameters:
            model = options.get("model") or self.clip_model or shared.get("model") or parameters["model"].default
            options["model"] = CLIPEncoder(**{**shared, "model": model})
        elif "checkpoint" in options and Path(str(options["checkpoint"])).expanduser().exists():
            model = Path(str(options["checkpoint"])).expanduser()
            if model.is_file():
                architecture = options.get("architecture", parameters["architecture"].default)
                model = f"{architecture}:{model}"
                shared["quick_gelu"] = architecture.endswith("-quickgelu")
            options["checkpoint"] = CLIPEncoder(**{**shared, "model": model})


def _parameters(kind: type) -> dict[str, inspect.Parameter]:
    """Return the options that a class documents; its ``**kwargs`` are those of torchmetrics."""
    parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    return {name: found for name, found in list(parameters.items())[1:] if found.kind is not found.VAR_KEYWORD}


def _check_options(name: str, kind: type, options: dict[str, Any]) -> None:
    known = _parameters(kind)
    # PAC-S passes its remaining options on to CLIPScore.
    if "checkpoint" in known:
        known = {option: found for option, found in _parameters(kind.__mro__[1]).items() if option != "model"} | known
    for option, value in options.items():
        if option not in known:
            raise ValueError(f"{name} has no option {option!r}. Its options are: {', '.join(known)}.")
        # Any other word would count as true.
        if known[option].annotation in (bool, bool | None) and not isinstance(value, bool):
            raise ValueError(f"{name}.{option} must be true or false, not {value!r}.")
        if option == "stop_words" and value is None:
            raise ValueError(f"{name}.stop_words=none would mean the usual list. To drop no word, write [].")


def _value(text: str) -> Any:
    if text.startswith("@"):
        path, _, split = text[1:].partition("#")
        try:
            return References.load(path, split.split(",") if split else None)
        except ValueError as error:
            raise ValueError(str(error).replace("with split=", "with @FILE#SPLIT")) from None
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    with suppress(ValueError):
        return json.loads(text)
    return text
