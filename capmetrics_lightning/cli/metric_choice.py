"""From flags to metrics."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capmetrics_lightning.cli.assignments import read_assignments

if TYPE_CHECKING:
    from capmetrics_lightning.metrics.base import CaptionMetric

_ENCODER = "encoder"
# With one of these, a metric runs no model on frames.
_IN_PLACE_OF_FRAMES = ("features", "image_free", "labels", "words")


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

        classes = {name: metric_class(name) for name in self.names(default)}
        may_encode = any(_encoders(kind, {}) for kind in classes.values())
        options = read_assignments(self.assignments, [*classes, *([_ENCODER] if may_encode else [])])
        for name, kind in classes.items():
            if complete := getattr(kind, "with_stored_options", None):
                options[name] = complete(options[name])
        encoder_options = options.get(_ENCODER, {})
        encoders = {name: _encoders(kind, options[name]) for name, kind in classes.items()}
        encoder_classes = list(dict.fromkeys(kind for used in encoders.values() for kind in used.values()))
        with_tokenizer = [name for name, kind in classes.items() if "tokenizer" in _parameters(kind)]
        for flag, value, users in (
            ("--tokenizer", self.tokenizer, with_tokenizer),
            ("--clip-model", self.clip_model, [used for used in encoders.values() if _is_clip(used.get("model"))]),
            ("--feature-cache", self.feature_cache, encoder_classes),
            (f"--set {_ENCODER}", encoder_options or None, encoder_classes),
        ):
            if value is not None and not users:
                raise ValueError(f"{flag} applies to none of the metrics {', '.join(classes)}. Leave it out.")
        known = {option: found for kind in encoder_classes for option, found in _shared_parameters(kind).items()}
        _check_options(_ENCODER, known, encoder_options)
        device = self._device()
        metrics = []
        for name, kind in classes.items():
            _check_options(name, _metric_parameters(kind), options[name])
            if self.tokenizer is not None and name in with_tokenizer:
                options[name].setdefault("tokenizer", self.tokenizer)
            for option, encoder_class in encoders[name].items():
                self._add_encoder(kind, options[name], option, encoder_class, encoder_options)
            metrics.append(kind(**options[name]).to(device))
        return make_metrics(metrics)

    def _device(self) -> Any:
        import torch

        try:
            return torch.zeros(1, device=self.device or "cpu").device
        except (AssertionError, RuntimeError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"--device {self.device} cannot be used here: {reason}") from None

    def _add_encoder(
        self, kind: type, options: dict[str, Any], option: str, encoder_class: type, encoder_options: dict[str, Any]
    ) -> None:
        """Replace the model that a metric's option names by an encoder of it, with the options for all encoders."""
        given = {**({"cache_dir": self.feature_cache} if self.feature_cache else {}), **encoder_options}
        shared = {name: value for name, value in given.items() if name in _shared_parameters(encoder_class)}
        if option == "checkpoint":
            path = Path(str(options.get(option))).expanduser()
            if option not in options or not path.exists():
                return
            if path.is_file():
                architecture = options.get("architecture", _parameters(kind)["architecture"].default)
                shared |= {"model": f"{architecture}:{path}", "quick_gelu": architecture.endswith("-quickgelu")}
            else:
                shared["model"] = path
        elif model := options.get(option) or (self.clip_model if _is_clip(encoder_class) else None):
            # A bare name stays one, so that a fitted metric can store it.
            options[option] = model
            shared = shared and {**shared, "model": model}
        if shared:
            options[option] = encoder_class(**shared)


def _encoders(kind: type, options: dict[str, Any]) -> dict[str, type]:
    """Return the class of each encoder that a metric uses with these options, by the option that takes it."""
    from capmetrics_lightning.encoders.detection import Detector

    parameters, encoder_class = _parameters(kind), getattr(kind, "encoder_class", None)
    sees_frames = not any(options.get(option) for option in _IN_PLACE_OF_FRAMES)
    used = {}
    # Beside given regions, CLIP still encodes the words.
    if encoder_class and (sees_frames or (_is_clip(encoder_class) and not options.get("words"))):
        used["model" if "model" in parameters else "checkpoint"] = encoder_class
    if "detector" in parameters and sees_frames and (options.get("detector") or not encoder_class):
        used["detector"] = Detector
    return used


def _is_clip(encoder_class: type | None) -> bool:
    from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder

    return encoder_class is CLIPEncoder


def _shared_parameters(encoder_class: type) -> dict[str, inspect.Parameter]:
    """Return what ``--set encoder.OPTION`` reaches. The model that it names is a CLIP model."""
    parameters = _parameters(encoder_class).items()
    return {name: found for name, found in parameters if name != "model" or _is_clip(encoder_class)}


def _parameters(kind: type) -> dict[str, inspect.Parameter]:
    """Return the options that a class documents; its ``**kwargs`` are those of torchmetrics."""
    parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    return {name: found for name, found in list(parameters.items())[1:] if found.kind is not found.VAR_KEYWORD}


def _metric_parameters(kind: type) -> dict[str, inspect.Parameter]:
    known = _parameters(kind)
    # PAC-S passes its remaining options on to CLIPScore.
    if "checkpoint" in known:
        known = {option: found for option, found in _parameters(kind.__mro__[1]).items() if option != "model"} | known
    return known


def _check_options(name: str, known: dict[str, inspect.Parameter], options: dict[str, Any]) -> None:
    for option, value in options.items():
        if option not in known:
            raise ValueError(f"{name} has no option {option!r}. Its options are: {', '.join(known)}.")
        # Any other word would count as true.
        if known[option].annotation in (bool, bool | None) and not isinstance(value, bool):
            raise ValueError(f"{name}.{option} must be true or false, not {value!r}.")
        if option == "stop_words" and value is None:
            raise ValueError(f"{name}.stop_words=none would mean the usual list. To drop no word, write [].")
