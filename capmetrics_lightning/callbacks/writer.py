"""The callback that writes predicted captions as a submission file."""

import json
import re
import warnings
from collections.abc import Mapping
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal

from capmetrics_lightning.callbacks.base import Callback
from capmetrics_lightning.callbacks.loaders import named_loaders
from capmetrics_lightning.callbacks.pass_files import save_coco_results
from capmetrics_lightning.callbacks.ranks import Ranks
from capmetrics_lightning.callbacks.step_output import read_step
from capmetrics_lightning.data.atomic import PathLike, write_text
from capmetrics_lightning.data.batch import check_batch
from capmetrics_lightning.data.ids import some


class CaptionWriter(Callback):
    """Gathers the captions of ``Trainer.predict`` from all ranks and writes them to one file, in order of id.

    ``predict_step`` returns ``{"ids": ..., "captions": ...}``. Copies that a sampler adds are dropped. The file is
    complete on every rank when ``predict`` returns, and ``load_predictions`` reads it.

    Args:
        path: The file, which is replaced. With several dataloaders there is one for each, as in ``captions-0.json``.
        format: ``"coco"`` for COCO results, ``[{"image_id": ..., "caption": ...}]``; ``"plain"`` for ``{id: caption}``.
    """

    def __init__(self, path: PathLike, *, format: Literal["coco", "plain"] = "coco") -> None:
        if format not in ("coco", "plain"):
            raise ValueError(f"format must be 'coco' or 'plain', not {format!r}.")
        self._path = Path(path).expanduser()
        if "://" in str(path) or self._path.is_dir():
            raise ValueError(f"CaptionWriter takes the name of a local file, such as captions.json, not '{path}'.")
        self._format = format
        self._predicted: list[tuple[int, str, str]] = []

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage == "predict":
            self._ranks = Ranks(trainer.world_size, trainer.strategy.root_device)
            self._predicted = []

    def on_predict_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        with self._ranks.holding_errors():
            try:
                step = read_step(outputs, None, batch, "predict_step")
            except ValueError:
                found = f"the keys {list(outputs)}" if isinstance(outputs, Mapping) else type(outputs).__name__
                raise ValueError(
                    f"CaptionWriter needs predict_step to return {{'ids': ids, 'captions': captions}}, not {found}."
                ) from None
            check_batch(step.captions, None, step.ids, metric="CaptionWriter", needs_references=False)
            self._predicted += [(dataloader_idx, *sample) for sample in zip(step.ids, step.captions, strict=True)]

    # Lightning calls none of the hooks of the predict loop on a rank whose dataloader has the length 0.
    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "predict":
            return
        predicted, self._predicted = self._predicted, []
        self._ranks.raise_held_error()
        gathered = [sample for part in self._ranks.gather(predicted) for sample in part]
        if trainer.is_global_zero:
            with self._ranks.holding_errors():
                for index, (name, _) in enumerate(named_loaders(trainer)):
                    self._write(name, [(clip, caption) for loader, clip, caption in gathered if loader == index])
        self._ranks.raise_held_error()

    def _write(self, loader_name: str, samples: list[tuple[str, str]]) -> None:
        path = self._path
        if loader_name:
            path = path.with_stem(path.stem + "-" + re.sub(r"[^\w.=-]+", "-", loader_name))
        if not samples:
            warnings.warn(f"CaptionWriter got no captions and does not write {path}.", stacklevel=2)
        elif self._format == "coco":
            save_coco_results(path, _one_caption_each(samples))
        else:
            write_text(path, json.dumps(_one_caption_each(samples)) + "\n")


def _one_caption_each(samples: list[tuple[str, str]]) -> dict[str, str]:
    captions: dict[str, set[str]] = {}
    for name, caption in sorted(samples):
        captions.setdefault(name, set()).add(caption)
    conflicting = [name for name, texts in captions.items() if len(texts) > 1]
    if conflicting:
        warnings.warn(
            f"{len(conflicting)} ids were predicted with different captions: {some(conflicting)}. One caption of each "
            "is written. Give each clip one sample.",
            stacklevel=2,
        )
    # The metrics choose by the same hash, so the file scores as the pass did.
    return {
        name: min(texts, key=lambda text: blake2b(text.encode("utf-8", "surrogatepass")).digest())
        for name, texts in captions.items()
    }
