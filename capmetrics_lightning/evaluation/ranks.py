"""Small messages between ranks, so that an error on one stops them all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from capmetrics_lightning.metrics.gathering import gather_from_ranks, rank_and_size


class Ranks:
    """The processes of a job, for one pass over its data."""

    def __init__(self, world_size: int, device: torch.device) -> None:
        self.several = world_size > 1
        if self.several and not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            raise RuntimeError(
                "This Trainer strategy runs several processes without torch.distributed, so their captions cannot "
                "be gathered. Use a strategy that is built on it, such as 'ddp', or one device."
            )
        self.rank, self.size = rank_and_size() if self.several else (0, 1)
        self.device = device
        self._error: Exception | None = None

    def gather(self, message: Any) -> list[Any]:
        """Return each rank's message, which must be made of JSON's types. Every rank must call it."""
        if not self.several:
            return [message]
        encoded = torch.frombuffer(bytearray(json.dumps(message), "ascii"), dtype=torch.uint8).to(self.device)
        return [json.loads(part.cpu().numpy().tobytes()) for part in gather_from_ranks(encoded)]

    @contextmanager
    def holding_errors(self) -> Iterator[None]:
        """Keep an error for ``raise_held_error``: raising it now would leave the other ranks waiting."""
        try:
            yield
        except Exception as error:
            if not self.several:
                raise
            self._error = self._error or error

    def raise_held_error(self) -> None:
        """Raise on every rank if any rank holds an error. Every rank must call it."""
        error, self._error = self._error, None
        messages = self.gather(None if error is None else f"{type(error).__name__}: {error}")
        if error is not None:
            raise error
        for rank, message in enumerate(messages):
            if message is not None:
                raise RuntimeError(f"Caption evaluation failed on rank {rank}. {message}")
