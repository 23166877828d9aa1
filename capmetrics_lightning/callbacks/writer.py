"""The callback that writes predicted captions as a submission file."""

import json
import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal, get_args

from capmetrics_lightning.callbacks.base import Callback
from capmetrics_lightning.callbacks.lightning_run import named_loaders
from capmetrics_lightning.data.batch import check_batch
from capmetrics_lightning.data.events import Event, is_event
from capmetrics_lightning.data.events.batch import check_predicted_events, spelled_out
from capmetrics_lightning.data.events.submission import save_submission
from capmetrics_lightning.data.limits import MAX_CAPTION_CHARACTERS, cut_long_captions
from capmetrics_lightning.evaluation.pass_files import file_name_part, save_coco_results
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.evaluation.step_output import CaptionReader, read_step
from capmetrics_lightning.scoring.records import conflict_rank
from capmetrics_lightning.support.atomic import write_text
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike, is_folder
from capmetrics_lightning.support.warning_types import InputWarning, SetupWarning, warn, warns_once
from capmetrics_lightning.text.cleaning import Clean, timed_text_of

Format = Literal["coco", "plain", "activitynet"]


class CaptionWriter(Callback):
    """Gathers the captions of ``Trainer.predict`` from all ranks and writes them to one file, in order of id.

    ``predict_step`` returns ``{"ids": ..., "captions": ...}``. Copies that a sampler adds are dropped. The file is
    complete on every rank when ``predict`` returns, and ``load_predictions`` reads it.

    Args:
        path: The file or URL, which is replaced. Several dataloaders get one each, as in ``captions-0.json``.
        format: ``"coco"`` for COCO results, ``[{"image_id": ..., "caption": ...}]``; ``"plain"`` for ``{id: caption}``;
            ``"activitynet"`` for that challenge, where each video has a list of ``Event`` in place of a caption. By
            default, ``"coco"`` for captions and ``"activitynet"`` for events.
        decode: A tokenizer or processor, or a function of one or all rows of token ids. The captions may then be ids.
        clean: How the caption is found in a language model's output: True, a ``CaptionCleaner`` or a function. False
            writes the whole output.
    """

    def __init__(
        self, path: PathLike, *, format: Format | None = None, decode: Any = None, clean: Clean = True
    ) -> None:
        if format not in (None, *get_args(Format)):
            raise ValueError(f"format must be 'coco' or 'plain', or 'activitynet' for events, not {format!r}.")
        if is_folder(path):
            raise ValueError(f"CaptionWriter takes the name of a local file or a URL, not the folder '{path}'.")
        self._path = os.fspath(path)
        self._reader = CaptionReader(decode, clean)
        self._format = format
        self._predicted: list[tuple[int, str, Any]] = []

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage == "predict":
            self._ranks = Ranks(trainer.world_size, trainer.strategy.root_device)
            self._predicted = []

    @warns_once
    def on_predict_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        with self._ranks.holding_errors():
            try:
                step = read_step(outputs, None, batch, "predict_step")
            except ValueError:
                step = None
            if step is None or step.ids is None:
                found = f"the keys {list(outputs)}" if isinstance(outputs, Mapping) else type(outputs).__name__
                raise ValueError(
                    f"CaptionWriter needs predict_step to return {{'ids': ids, 'captions': captions}}, not {found}."
                )
            checked = self._checked(list(map(_with_its_times, self._reader.cleaning(self._reader(step)))), step.ids)
            self._predicted += [(dataloader_idx, *sample) for sample in zip(step.ids, checked, strict=True)]

    def _checked(self, predictions: list[Any], ids: list[str]) -> list[Any]:
        user = f"CaptionWriter(format={self._format!r})" if self._format else "CaptionWriter"
        has_events = any(map(_is_list_of_events, predictions))
        # A caption that is too long to be scored is still the user's result, so only the checks see it cut.
        shortened, cut = cut_long_captions(predictions)
        if self._format == "activitynet" or (self._format is None and has_events):
            checked: list[Any] = [
                [event._replace(caption=given[2]) for event, given in zip(events, whole, strict=True)]
                for events, whole in zip(check_predicted_events(shortened, ids, user), predictions, strict=True)
            ]
        elif has_events:
            raise TypeError(f"{user} has no place for timed events. Pass format='activitynet'.")
        else:
            check_batch(shortened, None, ids, metric=user, needs_references=False)
            checked = predictions
        if cut:
            warn(
                InputWarning,
                f"The captions of {some([ids[position] for position in cut])} have over {MAX_CAPTION_CHARACTERS:,} "
                "characters. They are written whole, and must be shortened before the file can be scored.",
                topic="runaway captions",
            )
        return checked

    # Lightning calls none of the hooks of the predict loop on a rank whose dataloader has the length 0.
    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "predict":
            return
        predicted, self._predicted = self._predicted, []
        self._ranks.raise_held_error()
        gathered = [sample for part in self._ranks.gather(predicted) for sample in part]
        if trainer.fast_dev_run:
            warn(
                SetupWarning,
                f"CaptionWriter does not write {self._path} under fast_dev_run.",
            )
        elif trainer.is_global_zero:
            with self._ranks.holding_errors():
                for index, (name, _) in enumerate(named_loaders(trainer)):
                    self._write(name, [(clip, caption) for loader, clip, caption in gathered if loader == index])
        self._ranks.raise_held_error()

    def _write(self, loader_name: str, samples: list[tuple[str, Any]]) -> None:
        path = self._path
        if loader_name:
            ending = PurePath(path).suffix
            path = f"{path.removesuffix(ending)}-{file_name_part(loader_name)}{ending}"
        if not samples:
            warn(
                SetupWarning,
                f"CaptionWriter got no captions and does not write {path}.",
            )
        elif not all(isinstance(prediction, str) for _, prediction in samples):
            save_submission(path, _one_list_each(samples))
        elif self._format == "plain":
            write_text(path, json.dumps(_one_caption_each(samples)) + "\n")
        else:
            save_coco_results(path, _one_caption_each(samples))


def _with_its_times(prediction: Any) -> Any:
    """Cleaning takes the times from a text, and the file must keep them."""
    return timed_text_of(prediction) if isinstance(prediction, str) else prediction


def _is_list_of_events(prediction: Any) -> bool:
    return isinstance(prediction, list | tuple) and all(map(is_event, prediction))


def _one_list_each(samples: list[tuple[str, Any]]) -> dict[str, list[Event]]:
    if any(isinstance(prediction, str) for _, prediction in samples):
        raise TypeError("CaptionWriter got captions in some batches and lists of Event in others. Return one kind.")
    lists = [(name, [Event(*event) for event in prediction]) for name, prediction in samples]
    by_text = {spelled_out(events): events for _, events in lists}
    chosen = _one_caption_each([(name, spelled_out(events)) for name, events in lists])
    return {name: by_text[text] for name, text in chosen.items()}


def _one_caption_each(samples: list[tuple[str, str]]) -> dict[str, str]:
    captions: dict[str, set[str]] = {}
    for name, caption in sorted(samples):
        captions.setdefault(name, set()).add(caption)
    conflicting = [name for name, texts in captions.items() if len(texts) > 1]
    if conflicting:
        warn(
            InputWarning,
            f"{len(conflicting)} ids were predicted with different captions: {some(conflicting)}. One caption of each "
            "is written. Give each clip one sample.",
        )
    # The metrics choose in the same way, so the file scores as the pass did.
    return {name: min(texts, key=conflict_rank) for name, texts in captions.items()}
