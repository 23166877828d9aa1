"""PAC-S and RefPAC-S."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from capmetrics_lightning.encoders.clip.encoder import CLIPEncoder
from capmetrics_lightning.encoders.clip.sources import Named
from capmetrics_lightning.metrics.requirements import EncoderOption, Requirements
from capmetrics_lightning.metrics.visual.clip_score import CLIPScore
from capmetrics_lightning.support.atomic import PathLike

_REMEDY = "Get the checkpoint that github.com/aimagelab/pacscore links to, and pass PACScore('clip_ViT-B-32.pth')."
_ARCHITECTURE = "ViT-B-32-quickgelu"


def _encoder_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    if options.get("checkpoint") is None:
        raise ValueError(f"PAC-S needs its authors' weights, which cannot be downloaded for you. {_REMEDY}")
    path, architecture = Path(options["checkpoint"]).expanduser(), options.get("architecture", _ARCHITECTURE)
    if not path.exists():
        raise FileNotFoundError(f"There is no PAC-S checkpoint at '{path}'. {_REMEDY}")
    if path.is_dir():
        return {"model": path}
    return {"model": f"{architecture}:{path}", "quick_gelu": architecture.endswith("-quickgelu")}


class PACScore(CLIPScore):
    """PAC-S (Sarto et al., 2023): ``CLIPScore`` with the authors' fine-tuned weights and a factor of 2, from 0 to 2.

    It follows aimagelab/pacscore for images. Videos are treated as in ``CLIPScore``, which is an extension.

    Args:
        checkpoint: The authors' file of weights, a folder that holds them converted, or a ``CLIPEncoder`` of either.
        architecture: open_clip's name for the model in a file. It decides the activation too: the authors' OpenCLIP
            ViT-L/14 is ``"ViT-L-14"``.
        with_references: Give RefPAC-S, the harmonic mean with the best cosine to a reference, as ``ref_pac_score``.
        weight: The factor before the cosine. For PAC-S++, its authors use 2.5 in their later code.
        name: Replaces the key.
        kwargs: The other options of ``CLIPScore``.

    Example:
        >>> PACScore("clip_ViT-B-32.pth").score(["two cats sleep"], videos=["cats.jpg"])  # doctest: +SKIP
    """

    registry_name = "pac_score"
    requirements = Requirements(
        extras=("clip",), from_user="Needs its authors' weights: --set pac_score.checkpoint=FILE"
    )
    encoder_options: ClassVar = {"checkpoint": EncoderOption(CLIPEncoder, arguments=_encoder_arguments)}
    english_only = True

    def __init__(
        self,
        checkpoint: CLIPEncoder | PathLike | None = None,
        *,
        architecture: str = _ARCHITECTURE,
        with_references: bool = False,
        weight: float = 2.0,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        # The base class reads it as it is set up.
        self.needs_references = bool(with_references)
        if name is None and with_references:
            name = "ref_pac_score"
        super().__init__(_encoder(checkpoint, architecture), weight=weight, name=name, **kwargs)

    @classmethod
    def option_parameters(cls) -> dict[str, inspect.Parameter]:
        inherited = {option: found for option, found in CLIPScore.option_parameters().items() if option != "model"}
        return inherited | super().option_parameters()


def _encoder(checkpoint: CLIPEncoder | PathLike | None, architecture: str) -> CLIPEncoder:
    if isinstance(checkpoint, CLIPEncoder):
        source = checkpoint.shared.source
        if isinstance(source, Named) and source.path is None:
            raise ValueError(f"Plain CLIP, such as {source.name!r}, with a factor of 2 is not PAC-S. {_REMEDY}")
        return checkpoint
    return CLIPEncoder(**_encoder_arguments({"checkpoint": checkpoint, "architecture": architecture}))
