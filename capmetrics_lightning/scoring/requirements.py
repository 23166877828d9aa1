"""What a metric says of itself before it is made: what must be installed, and which options name a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

from capmetrics_lightning.support.extras import how_to_install

_PACKAGES = {
    "clip": ("av", "ftfy", "open_clip", "PIL", "sentencepiece", "transformers"),
    "judge": ("httpx2",),
    "semantic": ("nltk", "spacy", "transformers"),
    "spice": ("spacy",),
}
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin", "open_clip_model.safetensors", "open_clip_pytorch_model.bin")


class Readiness(NamedTuple):
    """Whether a metric would run here with its default options, and the next step or a remark."""

    status: Literal["ready", "needs a download", "needs an option", "not installed", "broken"]
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Requirements:
    """What a metric needs with its default options, so that ``capmetrics list`` can tell without loading a model.

    Attributes:
        extras: Extras of this package.
        packages: Other packages, by the names under which they are imported.
        pipeline: A spaCy pipeline.
        models: Repositories on the Hugging Face hub.
        from_user: A sentence that asks for what no installation brings, such as weights.
        remark: A sentence that is shown once the metric is ready.
    """

    extras: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    pipeline: str | None = None
    models: tuple[str, ...] = ()
    from_user: str = ""
    remark: str = ""

    def readiness(self) -> Readiness:
        """Return what is to be done first on this machine."""
        if extras := [extra for extra in self.extras if not all(map(find_spec, _PACKAGES[extra]))]:
            return Readiness("not installed", how_to_install(*extras))
        if packages := [package for package in self.packages if not find_spec(package.partition(".")[0])]:
            return Readiness("not installed", f"Install {' and '.join(packages)}.")
        if self.pipeline and not find_spec(self.pipeline):
            return Readiness("not installed", f"Run: python -m spacy download {self.pipeline}")
        if absent := [model for model in self.models if not _is_downloaded(model)]:
            return Readiness("needs a download", f"The first run downloads {' and '.join(absent)}.")
        return Readiness("needs an option", self.from_user) if self.from_user else Readiness("ready", self.remark)


@dataclass(frozen=True)
class EncoderOption:
    """An option of a metric that takes the name of a model, or an encoder of it with options such as a cache.

    Attributes:
        kind: The encoder's class.
        unless: Options with any of which the metric does without the encoder.
        only_if_named: Whether it also does so while this option is left out.
        arguments: Turns the metric's options into the encoder's, where the option is more than the model's name.
        default: The metric's default model, where that is not the encoder's.
    """

    kind: type
    unless: tuple[str, ...] = ()
    only_if_named: bool = False
    arguments: Callable[[Mapping[str, Any]], dict[str, Any]] | None = None
    default: str | None = None

    def is_used(self, option: str, options: Mapping[str, Any]) -> bool:
        """Return whether a metric with these options runs the encoder of ``option``."""
        return not any(map(options.get, self.unless)) and (bool(options.get(option)) or not self.only_if_named)


def _is_downloaded(model: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return any(isinstance(try_to_load_from_cache(model, file), str) for file in _WEIGHT_FILES)
