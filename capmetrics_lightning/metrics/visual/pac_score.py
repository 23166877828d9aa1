"""PAC-S and RefPAC-S, for images and for videos."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from capmetrics_lightning.data.batch import Batch
from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.metrics.remarks import count_remarks
from capmetrics_lightning.metrics.visual.base import CLIPMetric
from capmetrics_lightning.metrics.visual.clip_score import CLIPScore
from capmetrics_lightning.metrics.visual.emscore import EMScore
from capmetrics_lightning.scoring.measured import Measured
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import EncoderOption, Requirements
from capmetrics_lightning.support.storage import PathLike

_REMEDY = (
    "Get the checkpoint that github.com/aimagelab/pacscore links to, and pass PACScore('clip_ViT-B-32.pth'), or "
    "--set pac_score.checkpoint=clip_ViT-B-32.pth."
)
_ARCHITECTURE = "ViT-B-32-quickgelu"
# Of the authors' files. The large one is tuned from LAION's weights.
_NORMALIZATIONS = {_ARCHITECTURE: "openai", "ViT-L-14": "half"}
_FRAME_MEAN = "the mean of several frames"


def _encoder_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    if options.get("checkpoint") is None:
        raise ValueError(f"PAC-S needs its authors' weights, which cannot be downloaded for you. {_REMEDY}")
    path, architecture = Path(options["checkpoint"]).expanduser(), options.get("architecture", _ARCHITECTURE)
    if not path.exists():
        raise FileNotFoundError(f"There is no PAC-S checkpoint at '{path}'. {_REMEDY}")
    chosen = {"normalization": options["normalization"]} if options.get("normalization") else {}
    if path.is_dir():
        return {"model": path, **chosen}
    usual = {"normalization": _NORMALIZATIONS.get(architecture)}
    return {"model": f"{architecture}:{path}", "quick_gelu": architecture.endswith("-quickgelu"), **usual, **chosen}


def _requirements(metric: str) -> Requirements:
    return Requirements(extras=("clip",), from_user=f"Needs its authors' weights: --set {metric}.checkpoint=FILE")


class _WithCheckpoint(CLIPMetric):
    """The metric ``_untuned``, with a checkpoint in the place of its model."""

    encoder_options: ClassVar = {"checkpoint": EncoderOption(CLIPEncoder, arguments=_encoder_arguments)}
    english_only = True
    _untuned: ClassVar[type[CLIPMetric]]

    @property
    def _published_key(self) -> str:
        return "ref_" * self.needs_references + self.registry_name

    @classmethod
    def option_parameters(cls) -> dict[str, inspect.Parameter]:
        inherited = {option: found for option, found in cls._untuned.option_parameters().items() if option != "model"}
        return inherited | super().option_parameters()


class PACScore(_WithCheckpoint, CLIPScore):
    """PAC-S (Sarto et al., 2023): ``CLIPScore`` with the authors' fine-tuned weights and a factor of 2, from 0 to 2.

    It follows aimagelab/pacscore for images. The authors' score for videos is ``VideoPACScore``, so this one is
    withheld for them. With ``num_frames`` or ``fps`` it takes the mean of their frames, as ``pac_score_frame_mean``.

    Args:
        checkpoint: The authors' file of weights, a folder that holds them converted, or a ``CLIPEncoder`` of either.
        architecture: open_clip's name for the model in a file. It decides the activation too: the authors' OpenCLIP
            ViT-L/14 is ``"ViT-L-14"``.
        normalization: As for ``CLIPEncoder``. By default that of the authors' file: ``"half"`` for ``"ViT-L-14"``.
        with_references: Give RefPAC-S, the harmonic mean with the best cosine to a reference, as ``ref_pac_score``.
        weight: The factor before the cosine. For PAC-S++, its authors use 2.5 in their later code.
        name: Replaces the key.
        kwargs: The other options of ``CLIPScore``.

    Example:
        >>> PACScore("clip_ViT-B-32.pth").score(["two cats sleep"], videos=["cats.jpg"])  # doctest: +SKIP
    """

    registry_name = "pac_score"
    requirements = _requirements(registry_name)
    _untuned = CLIPScore

    def __init__(
        self,
        checkpoint: CLIPEncoder | PathLike | None = None,
        *,
        architecture: str = _ARCHITECTURE,
        normalization: str | None = None,
        with_references: bool = False,
        weight: float = 2.0,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        # The base class reads it as it is set up.
        self.needs_references = bool(with_references)
        if kwargs.get("num_frames", "auto") not in ("auto", 1) or kwargs.get("fps") is not None:
            self._extensions = ("frame_mean",)
        super().__init__(_encoder(checkpoint, architecture, normalization), weight=weight, name=name, **kwargs)

    def _score(self, batch: Batch, frames: list[Tensor]) -> Measured:
        measured = super()._score(batch, frames)
        if self.name != self._published_key or self.is_reward:
            return measured
        return replace(measured, details=[_FRAME_MEAN * (len(clip) > 1) for clip in frames])

    def _review(self, records: Records, statistics: Tensor) -> None:
        if count_remarks(records, _FRAME_MEAN):
            self._withhold(
                "It got videos, and the mean of their frames is not the PAC-S that is published for them. Use "
                f"VideoPACScore (video_pac_score) for that, or set num_frames= for the mean, as {self.name}_frame_mean."
            )


class VideoPACScore(_WithCheckpoint, EMScore):
    """PAC-S for videos (Sarto et al., 2023): ``EMScore`` with the authors' fine-tuned weights.

    It follows the paper, since aimagelab/pacscore has no code for videos.

    Args:
        checkpoint: As for ``PACScore``.
        architecture: As for ``PACScore``.
        normalization: As for ``PACScore``.
        with_references: Give RefPAC-S, which is ``EMScoreRef`` with these weights, as ``ref_video_pac_score``.
        name: Replaces the key ``video_pac_score``.
        kwargs: The other options of ``EMScore``.

    Example:
        >>> VideoPACScore("clip_ViT-B-32.pth", idf="words").score(["a dog"], videos=["dog.mp4"])  # doctest: +SKIP
    """

    registry_name = "video_pac_score"
    requirements = _requirements(registry_name)
    _untuned = EMScore

    def __init__(
        self,
        checkpoint: CLIPEncoder | PathLike | None = None,
        *,
        architecture: str = _ARCHITECTURE,
        normalization: str | None = None,
        with_references: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.needs_references = bool(with_references)
        super().__init__(_encoder(checkpoint, architecture, normalization), name=name, **kwargs)


def _encoder(checkpoint: CLIPEncoder | PathLike | None, architecture: str, normalization: str | None) -> CLIPEncoder:
    if not isinstance(checkpoint, CLIPEncoder):
        options = {"checkpoint": checkpoint, "architecture": architecture, "normalization": normalization}
        return CLIPEncoder(**_encoder_arguments(options))
    named = checkpoint.name
    if named and named.path is None:
        raise ValueError(f"Plain CLIP, such as {named.name!r}, is not PAC-S. {_REMEDY}")
    if normalization not in (None, named and named.normalization):
        raise ValueError("An encoder that is made already keeps its normalisation. Pass normalization= to CLIPEncoder.")
    return checkpoint
