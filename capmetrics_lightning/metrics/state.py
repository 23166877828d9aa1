"""Keeping records as the state of a ``torchmetrics.Metric``, which any number of ranks can join."""

import copy
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from capmetrics_lightning.kernels.ragged import Ragged
from capmetrics_lightning.kernels.rows import bounds_of
from capmetrics_lightning.metrics.gathering import gather_from_ranks, gather_together, rank_and_size
from capmetrics_lightning.scoring.findings import Finding, from_plain, to_plain
from capmetrics_lightning.scoring.records import Mark, Records
from capmetrics_lightning.support.pickling import Restorable, State
from capmetrics_lightning.support.transfer import as_tensor, device_marker, upload
from capmetrics_lightning.support.warning_types import InputWarning, warn

AnyState = TypeVar("AnyState", bound="RecordState")

# A sample's header: the lengths of its id, caption and explanation in characters; the number of its values; the
# digest of its references; its marks. Headers alone say where a sample ends, so any concatenation is a valid state.
_TEXTS = 3
_HEADER_WIDTH = 6
_HAS_FINDINGS = "\0"
STATE_TYPES = {"headers": torch.int64, "texts": torch.uint8, "values": torch.int64}
_STATE_NAME = re.compile(r"(?:headers|texts|values)_[0-9a-f_]+")
_SYNC_OPTIONS = ("process_group", "dist_sync_fn", "distributed_available_fn")


def state_types(kind: str) -> dict[str, torch.dtype]:
    """Name the states. A ``MetricCollection`` makes metrics share those that have equal names and start out alike."""
    tag = hashlib.blake2b(kind.encode(), digest_size=8).hexdigest()
    return {f"{part}_{tag}": dtype for part, dtype in STATE_TYPES.items()}


class RecordState(Restorable, Metric):
    """The state of a ``CaptionMetric``.

    Args:
        kind: Equal only for metrics that may share their state.
        kwargs: Passed on to ``torchmetrics.Metric``.
    """

    _has_only_restored_samples = False

    def __init__(self, kind: str, **kwargs: Any) -> None:
        # A rank that answers from its cache skips the collective that the others wait in.
        for option in ("compute_with_cache", "dist_sync_on_step"):
            if kwargs.pop(option, False):
                raise ValueError(f"{option}=True could leave ranks waiting for each other. Leave it out.")
        super().__init__(compute_with_cache=False, **kwargs)
        self._add_states(state_types(kind))

    @property
    def update_called(self) -> bool:
        """Whether the metric has had a batch, here or before it was saved."""
        return super().update_called or any(len(getattr(self, state)) for state in self._state_types)

    def sync(self, dist_sync_fn: Callable[..., Any] | None = None, *args: Any, **kwargs: Any) -> None:
        """Gather the state of all ranks."""
        # torchmetrics would send a float tensor for an empty list, which aborts the process or garbles the data.
        for state, dtype in self._state_types.items():
            if isinstance(getattr(self, state), list) and not getattr(self, state):
                setattr(self, state, [torch.empty(0, dtype=dtype, device=self._state_device)])
        super().sync(dist_sync_fn or self.dist_sync_fn or self._gatherer(), *args, **kwargs)

    @contextmanager
    def sync_context(self, *args: Any, **kwargs: Any) -> Iterator[None]:
        """Hold the state of all ranks within the block, and this rank's own again after an error."""
        was_synced = self._is_synced
        try:
            with super().sync_context(*args, **kwargs):
                yield
        except BaseException:
            self.unsync(should_unsync=self._is_synced and not was_synced)
            raise

    def clone(self: AnyState) -> AnyState:
        """Return a copy with a state of its own."""
        return copy.deepcopy(self)

    def set_dtype(self, dst_type: str | torch.dtype) -> "RecordState":
        """Do nothing: the state is integers that stand for text and float64 numbers, and a cast would destroy it."""
        return self

    @property
    def _state_device(self) -> torch.device:
        return torch.device("cpu") if self.compute_on_cpu else self.device

    def _add_states(self, types: dict[str, torch.dtype]) -> None:
        self._state_types = types
        for state in types:
            self.add_state(state, default=[], dist_reduce_fx="cat")

    def _rename_states(self, types: dict[str, torch.dtype]) -> None:
        """Put empty states of these names in the place of the present ones. torchmetrics has no way to remove one."""
        for old, new in zip(self._state_types, types, strict=True):
            delattr(self, old)
            del self._defaults[old], self._reductions[old]
            self.add_state(new, default=[], dist_reduce_fx="cat", persistent=self._persistent.pop(old))
        self._state_types = types

    def _saved(self) -> tuple[Mapping[str, Any], State]:
        arguments, state = super()._saved()
        self._await_pending()
        parts = zip(self._state_types, self._parts(), strict=True)
        return arguments, state | {
            "samples": {name: [part] if self.update_called else [] for name, part in parts},
            "persistent": bool(self.state_dict()),
            "options": {"compute_on_cpu": self.compute_on_cpu, "sync_on_compute": self.sync_on_compute},
            "device": device_marker(self.device),
        }

    @classmethod
    def _unbuilt(cls: type[AnyState], arguments: Mapping[str, Any], state: State) -> AnyState:
        """It is a whole module from the start, which a model can hold, move and load without building it."""
        made = super()._unbuilt(arguments, state)
        options = {option: arguments[option] for option in _SYNC_OPTIONS if option in arguments}
        Metric.__init__(made, compute_with_cache=False, **options, **state["options"])
        made._add_states(dict(zip(state["samples"], STATE_TYPES.values(), strict=True)))
        made.to("cpu" if state["device"] is None else state["device"].device).persistent(state["persistent"])
        for name, chunks in state["samples"].items():
            setattr(made, name, list(map(as_tensor, chunks)))
        made._has_only_restored_samples = True
        return made

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        # Lightning may write a checkpoint before it resets the metric. Among the hyperparameters, that pass's samples
        # would come back and join the next. Only those that the state dict brings are meant to.
        if self._has_only_restored_samples:
            self.reset()
        own = [prefix + state for state in self._state_types]
        if others := [key for key in state_dict if key not in own and _STATE_NAME.fullmatch(key.removeprefix(prefix))]:
            renamed = dict(zip((prefix + state for state in self._earlier_state_types()), own, strict=False))
            for key in others:
                if key in renamed:
                    state_dict[renamed[key]] = state_dict.pop(key)
                elif not any(map(len, state_dict[key])):
                    # Without samples, it does not matter that the settings have changed.
                    del state_dict[key]
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _earlier_state_types(self) -> dict[str, torch.dtype]:
        """Return the names under which release 0.1 saved the same states, if they were others."""
        return {}

    def _await_pending(self) -> None:
        """Wait for what an ``update`` has only started, such as a judge's replies, and store it."""

    def _append(self, records: Records) -> None:
        vars(self)["_has_only_restored_samples"] = False
        for state, chunk in zip(self._state_types, pack(records, self._state_device), strict=True):
            getattr(self, state).append(chunk)

    def _parts(self) -> list[Tensor]:
        parts = []
        for state, dtype in self._state_types.items():
            held = getattr(self, state)
            chunks = [held] if isinstance(held, Tensor) else held or [torch.empty(0, dtype=dtype, device=self.device)]
            parts.append(_joined(chunks))
        return parts

    def _gatherer(self) -> Callable[..., list[Tensor]]:
        """Return a function that torchmetrics can ask for one state after another, and that sends ours at once."""
        together: list[Iterator[list[Tensor]]] = []

        def gather(tensor: Tensor, group: Any = None) -> list[Tensor]:
            if not together:
                together.append(iter(gather_together(self._parts(), group)))
            # States are asked for in the order in which they were added, so those of a subclass come last.
            return next(together[0], None) or gather_from_ranks(tensor, group)

        return gather

    def _state(self) -> Records:
        self._await_pending()
        records = unpack(*self._parts())
        if self._is_synced and records.marked(Mark.NO_ID) and rank_and_size()[1] > 1:
            warn(
                InputWarning,
                f"{type(self).__name__} got no ids, so clips that a distributed sampler repeats to even out the ranks "
                "count twice and the score may change with the number of ranks. Pass ids=.",
            )
        # After a `sync` of the user's own, one rank alone may be computing.
        is_gathered = self._is_synced and self.sync_on_compute and self.dist_sync_fn is None
        return replace(records, is_gathered=is_gathered)


def pack(records: Records, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return the state tensors in the order of ``STATE_TYPES``. The samples' numbers must be consecutive."""
    details = map(_with_findings, records.details, records.findings)
    texts = list(chain.from_iterable(zip(records.ids, records.captions, details, strict=True)))
    headers = np.empty((len(records), _HEADER_WIDTH), dtype=np.int64)
    headers[:, :_TEXTS] = np.fromiter(map(len, texts), np.int64, len(texts)).reshape(-1, _TEXTS)
    headers[:, _TEXTS:] = np.array([records.lengths, records.reference_digests, records.marks], np.int64).T
    encoded = np.frombuffer(bytearray("".join(texts), "utf-8", "surrogatepass"), dtype=np.uint8)
    parts = torch.from_numpy(headers.ravel()), torch.from_numpy(encoded), records.numbers
    return upload(parts[0], device), upload(parts[1], device), upload(parts[2], device)


def unpack(headers: Tensor, encoded: Tensor, numbers: Tensor) -> Records:
    """Undo ``pack``, for any concatenation of its results."""
    table = headers.cpu().numpy().reshape(-1, _HEADER_WIDTH)
    text = encoded.cpu().numpy().tobytes().decode("utf-8", "surrogatepass")
    texts = [text[start:end] for start, end in pairwise(bounds_of(table[:, :_TEXTS].ravel()).tolist())]
    lengths, digests, marks = table[:, _TEXTS:].T.copy()
    ids, captions, details = (texts[column::_TEXTS] for column in range(_TEXTS))
    findings: list[Sequence[Finding] | None] = [None] * len(ids)
    for position, joined in enumerate(details) if _HAS_FINDINGS in text else ():
        if joined.startswith(_HAS_FINDINGS):
            details[position], stored = json.loads(joined.removeprefix(_HAS_FINDINGS))
            findings[position] = None if stored is None else from_plain(stored)
    starts = bounds_of(lengths)[:-1]
    return Records(ids, captions, details, findings, digests.tolist(), marks.tolist(), numbers, starts, lengths)


def _with_findings(details: str, findings: Sequence[Finding] | None) -> str:
    """Findings share the text of the details, so that states keep the layout in which checkpoints hold them."""
    if findings is None and not details.startswith(_HAS_FINDINGS):
        return details
    return _HAS_FINDINGS + json.dumps([details, None if findings is None else to_plain(findings)])


def ragged_values(records: Records, device: torch.device) -> Ragged:
    """Return one row of numbers a sample, for a metric that works on the whole corpus with tensors."""
    return Ragged(records.numbers, torch.from_numpy(records.starts), torch.from_numpy(records.lengths)).to(device)


def _joined(chunks: list[Tensor]) -> Tensor:
    if len(chunks) == 1:
        return chunks[0]
    # A metric may have moved between its batches.
    return torch.cat([chunk.to(chunks[-1].device) for chunk in chunks])
