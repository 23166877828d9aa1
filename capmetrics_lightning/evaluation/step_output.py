"""Finding captions, ids and references in what a step returns."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch.utils.data import default_collate

from capmetrics_lightning.data.batch import TRANSPOSED_REMEDY, as_list, check_ids
from capmetrics_lightning.data.references import ClipReferences
from capmetrics_lightning.evaluation.decoding import TokenDecoder
from capmetrics_lightning.support.ids import sample_name
from capmetrics_lightning.text.cleaning import Clean, Cleaning, MarkupWatch


@dataclass(frozen=True)
class StepOutput:
    """The arguments of a metric's ``update``, as far as the step and its batch give them, and the prompts."""

    captions: list[Any]
    ids: list[str]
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
    ids = _first_given(returned.get("ids"), _fields(batch).get("ids"), _fields(batch).get("id"))
    if ids is None:
        raise ValueError(
            f"The callback found no 'ids' in what {source} returned or in the batch. Return "
            "{'ids': ids, 'captions': captions}: ids find the references and tell which clips a sampler has repeated."
        )
    references, prompt_ids, input_ids = (
        _first_given(returned.get(name), _fields(batch).get(name)) for name in ("references", "prompt_ids", "input_ids")
    )
    captions = as_list(returned["captions"], "'captions'", "caption")
    return StepOutput(captions, check_ids(ids), references, returned.get("videos"), prompt_ids, input_ids)


class CaptionReader:
    """The options ``decode=`` and ``clean=``: from what a step returns to what is scored or written."""

    def __init__(self, decode: Any, clean: Clean) -> None:
        self.decoder = None if decode is None else TokenDecoder(decode)
        self.cleaning = Cleaning(clean)
        self.watch = MarkupWatch()

    def __call__(self, step: StepOutput) -> list[Any]:
        captions = step.captions
        if self.decoder is not None:
            captions = self.decoder(captions, step.prompt_ids, step.input_ids)
        elif captions and _are_token_ids(captions[0]):
            raise TypeError(
                f"The caption of sample 0 must be one string, not {captions[0]!r:.80}. Decode token ids to text "
                "first, or pass decode=tokenizer."
            )
        return list(self.cleaning(captions))


def _are_token_ids(value: Any) -> bool:
    row = value.tolist() if hasattr(value, "tolist") else value
    return isinstance(row, list) and bool(row) and isinstance(row[0], int)


def refuse_default_collation(step: StepOutput, batch: Any, loader: Any) -> None:
    """Catch transposed references in a square batch whose telltale tuples ``pin_memory`` has turned into lists."""
    rows, size = step.references, len(step.ids)
    if getattr(loader, "collate_fn", None) is not default_collate or not isinstance(rows, list) or size < 2:
        return
    fields = batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, Sequence) else ()
    is_square = len(rows) == size and all(isinstance(row, list) and len(row) == size for row in rows)
    if is_square and any(field is rows for field in fields):
        raise ValueError(
            f"The references look transposed: those of {sample_name(0, step.ids)} would be {rows[0]!r:.160}. "
            f"{TRANSPOSED_REMEDY}"
        )


def warn_of_other_references(step: StepOutput, used: Mapping[str, Sequence[str]], label: str) -> None:
    """Warn if the step has references too and they are not those in use, as when two splits share their ids."""
    if not isinstance(step.references, list) or len(step.references) != len(step.ids):
        return
    for position, (name, given) in enumerate(zip(step.ids, step.references, strict=True)):
        is_text = isinstance(given, list | ClipReferences) and given and all(isinstance(text, str) for text in given)
        if is_text and name in used and not set(given).intersection(used[name]):
            warnings.warn(
                f"In {label!r}, {sample_name(position, step.ids)} comes with the reference {given[0]!r:.80}, but it is "
                f"scored against the callback's own, such as {used[name][0]!r:.80}. If those are of another split, "
                "pass test_references=, or no references at all.",
                stacklevel=2,
            )
            return


def _fields(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else {}


def _first_given(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
