"""The objects in an image, as DETR finds them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from capmetrics_lightning.encoders import pretrained
from capmetrics_lightning.encoders.image import ImageEncoder
from capmetrics_lightning.encoders.precision import Precision
from capmetrics_lightning.encoders.shared_model import SharedModel
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import content_keys, upload
from capmetrics_lightning.video.decoding import Backend

DETR_RESNET_50 = "facebook/detr-resnet-50"
# SCAN and FAIEr take this many regions of an image.
REGIONS = 36

_REMEDY = f"Use a DETR model, such as {DETR_RESNET_50}."
_PROCESSOR_OPTIONS = ("size", "resample", "do_resize", "do_rescale", "do_normalize", "image_mean", "image_std")


class Detections(NamedTuple):
    """The guesses for one frame, the surest first. Boxes are left, top, right and bottom, from 0 to 1."""

    confidences: Tensor
    classes: Tensor
    boxes: Tensor
    features: Tensor

    @classmethod
    def unpack(cls, frame: Tensor) -> "Detections":
        return cls(frame[:, 0], frame[:, 1].long(), frame[:, 2:6], frame[:, 6:])


class Detector(ImageEncoder):
    """A DETR model for the metrics that detect objects, with options for how it is run and cached.

    Detectors that name the same model share one copy of it and one memory of its detections. Only the constructor is
    public.

    Args:
        model: A ``DetrForObjectDetection`` on the Hugging Face hub, or a folder with it and its image processor.
        allow_untrained: As for ``CLIPEncoder``, like the remaining options.
    """

    def __init__(
        self,
        model: PathLike = DETR_RESNET_50,
        *,
        allow_untrained: bool = False,
        cache_dir: PathLike | None = None,
        cache_bytes: int = 2**31,
        decode_workers: int | None = None,
        video_backend: Backend = "auto",
        precision: Precision = "float32",
    ) -> None:
        source = pretrained.locate(model, "A detector")
        super().__init__(source, allow_untrained, cache_dir, cache_bytes, 1, decode_workers, video_backend, precision)

    def _load(self, source: str) -> SharedModel:
        with pretrained.quiet_transformers("clip") as transformers:
            config = pretrained.require_type(transformers, source, "detr", _REMEDY)
            processor = transformers.DetrImageProcessor.from_pretrained(source)
            model, missing = pretrained.load_model(transformers.DetrForObjectDetection, source, config=config)
        options = processor.to_dict()
        settings = [_plain(options.get(name)) for name in _PROCESSOR_OPTIONS], sorted(model.config.id2label.items())
        return SharedModel(model, pretrained.label_of(source), repr(settings), missing, processor=processor)

    @property
    def signature(self) -> dict[str, str]:
        precision = {f"detector_{key}": value for key, value in self.precision_signature.items()}
        return {"detector": self.shared.label, "detector_checksum": self.shared.checksum, **precision}

    def detect(self, frame: Tensor, device: torch.device) -> Tensor:
        """Return what ``Detections`` unpacks for uint8 ``[3, H, W]``. Whoever asks, a frame is looked at once."""
        with self.shared.running_on(device):
            (key,) = content_keys([frame])
            found: Tensor | None = self.shared.features.find(key)
            if found is None:
                self.shared.features.put(key, found := self._detect(frame, device))
        return found

    def _detect(self, frame: Tensor, device: torch.device) -> Tensor:
        """Frames go one by one, since in a batch their padding would move the result."""
        # The processor's pixels would differ by device.
        with torch.device("cpu"):
            inputs = self.shared.processor(images=frame.cpu(), input_data_format="channels_first", return_tensors="pt")
        with device:
            output = self.shared.model(pixel_values=upload(inputs["pixel_values"], device))
        # The last class is "no object".
        confidences, classes = output.logits[0].float().softmax(1)[:, :-1].max(1, keepdim=True)
        centres, sizes = output.pred_boxes[0].float().chunk(2, dim=1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1).clamp(0, 1)
        (rows,) = self.shared.to_host(
            [torch.cat([confidences, classes.float(), boxes, output.last_hidden_state[0]], 1)]
        )
        return rows[rows[:, 0].argsort(descending=True, stable=True)]

    def _encode_frames(self, inputs: list[Tensor], device: torch.device) -> Iterable[Tensor]:
        return [self.detect(frame, device) for frame in inputs]


DetectorChoice = Detector | PathLike


def as_detector(detector: DetectorChoice | None) -> Detector:
    """Return the detector for a ``detector=`` option, which may be left out."""
    return detector if isinstance(detector, Detector) else Detector(DETR_RESNET_50 if detector is None else detector)


def _plain(option: Any) -> Any:
    """Versions of transformers hold the same option in different types."""
    if isinstance(option, dict):
        return sorted((name, value) for name, value in option.items() if value is not None)
    return list(option) if isinstance(option, tuple) else int(option) if isinstance(option, int) else option
