"""Finding captions, ids and references in what a step returns."""

import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, cast

from torch.utils.data import DistributedSampler, default_collate

from capmetrics_lightning.data.batch import TRANSPOSED_REMEDY, as_list, check_ids
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.rewards.decoding import TokenDecoder
from capmetrics_lightning.support.ids import sample_name
from capmetrics_lightning.text.cleaning import Clean, Cleaning

_OTHER_ID = re.compile(r"vid|(video|image|clip|vid|img)_?(id|name|path|file)s?", re.IGNORECASE)


@dataclass(frozen=True)
class StepOutput:
    """The arguments of a metric's ``update``, as far as the step and its batch give them, and the prompts."""

    captions: list[Any]
    ids: list[str] | None
    references: Any = None
    videos: Any = None
    prompt_ids: Any = None
    input_ids: Any = None


def read_step(outputs: Any, generated: Any, batch: Any, source: str) -> StepOutput:
    """Collect the fields, from ``generated`` first, then the step's ``outputs``, then the batch.

    Captions and videos never come from the batch, where they would be the ground truth and the model's own features.

    Args:
        outputs: What the step returned.
        generated: What the ``generate`` function returned, as a mapping, or None if there is no such function.
        batch: The step's input.
        source: Names the origin of the captions in errors.
    """
    returned = {**_fields(outputs), **_fields(generated)}
    given = outputs if generated is None else generated
    if _fields(given).get("captions") is None:
        found = f"a dict with the keys {list(given)}" if isinstance(given, Mapping) else type(given).__name__
        raise ValueError(
            f"The callback found no captions: {source} returned {found}. Return "
            "{'ids': ids, 'captions': captions} from the step, or give the callback a generate function."
        )
    ids, references, prompt_ids, input_ids = (
        _fields(batch).get(name) if returned.get(name) is None else returned[name]
        for name in ("ids", "references", "prompt_ids", "input_ids")
    )
    ids = _fields(batch).get("id") if ids is None else ids
    # Rows that share such an id are probably one clip, so numbering them would give wrong scores.
    if ids is None and (others := other_ids([*returned, *_fields(batch)])):
        raise ValueError(
            f"The callback found {others[0]!r} but no 'ids'. If it tells the clips apart, return "
            f"{{'ids': batch[{others[0]!r}], 'captions': captions}} from {source}."
        )
    captions = as_list(returned["captions"], "'captions'", "caption")
    return StepOutput(
        captions, None if ids is None else check_ids(ids), references, returned.get("videos"), prompt_ids, input_ids
    )


class CaptionReader:
    """The options ``decode=`` and ``clean=``. Calling it decodes; each metric then cleans for itself."""

    def __init__(self, decode: Any, clean: Clean) -> None:
        self.decoder = None if decode is None else TokenDecoder(decode)
        self.cleaning = Cleaning(clean)

    def __call__(self, step: StepOutput) -> list[Any]:
        captions = step.captions
        if self.decoder is not None:
            captions = self.decoder(captions, step.prompt_ids, step.input_ids)
        elif captions and _are_token_ids(captions[0]):
            raise TypeError(
                f"The caption of sample 0 must be one string, not {captions[0]!r:.80}. Decode token ids to text "
                "first, or pass decode=tokenizer."
            )
        return list(captions)


def _are_token_ids(value: Any) -> bool:
    row = value.tolist() if hasattr(value, "tolist") else value
    return isinstance(row, list) and bool(row) and isinstance(row[0], int)


def refuse_default_collation(step: StepOutput, batch: Any, loader: Any) -> None:
    """Catch transposed references in a square batch whose telltale tuples ``pin_memory`` has turned into lists."""
    rows, size = step.references, len(step.captions)
    if getattr(loader, "collate_fn", None) is not default_collate or not isinstance(rows, list) or size < 2:
        return
    fields = batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, Sequence) else ()
    is_square = len(rows) == size and all(isinstance(row, list) and len(row) == size for row in rows)
    if is_square and any(field is rows for field in fields):
        raise ValueError(
            f"The references look transposed: those of {sample_name(0, step.ids)} would be {rows[0]!r:.160}. "
            f"{TRANSPOSED_REMEDY}"
        )


def other_ids(fields: Iterable[Any]) -> list[str]:
    """Return the names that look like those of a clip's id, such as ``video_id``."""
    return [name for name in fields if isinstance(name, str) and _OTHER_ID.fullmatch(name)]


def sample_numbers(seen: int, size: int, batches: int, loader: Any, ranks: Ranks) -> list[str]:
    """Stand in for the ids of a rank's next samples. A sampler's padding gets the number of the sample that it copies.

    Args:
        seen: How many samples the rank had before.
        size: How many it has now.
        batches: How many batches it has had, with this one.
    """
    numbers = [sample * ranks.size + ranks.rank for sample in range(seen, seen + size)]
    sampler: Any = getattr(getattr(loader, "batch_sampler", None), "sampler", getattr(loader, "sampler", None))
    # Only a rank's last row can be padding, and only if each row has given one sample is it the last sample.
    if isinstance(sampler, DistributedSampler) and numbers and (seen + size, batches) == (len(sampler), len(loader)):
        numbers[-1] %= len(cast(Sized, sampler.dataset))
    return list(map(str, numbers))


def _fields(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else {}
