"""Real processes in a gloo group, kept between tests so that they load their models once."""

import multiprocessing
import os
import tempfile
import traceback
from datetime import timedelta
from pathlib import Path

from tests.support import warm

PATIENCE_SECONDS = 120


def serve(rank, size, rendezvous, connection, environment):
    import torch
    from lightning.pytorch.utilities import rank_zero_only

    warm.adopt({**environment, "LOCAL_RANK": str(rank), "RANK": str(rank), "WORLD_SIZE": str(size)})
    # Lightning reads it from the environment when it is imported.
    rank_zero_only.rank = rank
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", init_method=rendezvous, rank=rank, world_size=size, timeout=timedelta(seconds=PATIENCE_SECONDS)
    )
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((True, function(rank, *arguments)))
        except BaseException:
            connection.send((False, traceback.format_exc()))


class Ranks:
    """With ``spawn_last``, the last rank is a new interpreter, and so hashes strings and orders sets differently."""

    def __init__(self, size, *, spawn_last=False):
        self.size, self.spawn_last = size, spawn_last
        self.workers = []

    def start(self):
        self.folder = tempfile.TemporaryDirectory()
        rendezvous = Path(self.folder.name, "rendezvous").as_uri()
        for rank in range(self.size):
            context = (
                multiprocessing.get_context("spawn") if self.spawn_last and rank == self.size - 1 else warm.CONTEXT
            )
            ours, theirs = context.Pipe()
            process = context.Process(target=serve, args=(rank, self.size, rendezvous, theirs, dict(os.environ)))
            process.start()
            theirs.close()
            self.workers.append((process, ours))

    def stop(self):
        for process, connection in self.workers:
            connection.close()
            process.join(5)
            process.kill()
        if self.workers:
            self.folder.cleanup()
        self.workers = []

    def run(self, function, *arguments):
        """Return what ``function(rank, *arguments)`` gives on each rank. Results must not hold tensors."""
        if not self.workers:
            self.start()
        for _, connection in self.workers:
            connection.send((function, arguments))
        results = []
        try:
            for rank, (_, connection) in enumerate(self.workers):
                assert connection.poll(PATIENCE_SECONDS), f"rank {rank} is left waiting"
                succeeded, result = connection.recv()
                assert succeeded, f"rank {rank} failed:\n{result}"
                results.append(result)
        except BaseException:
            # The ranks may be out of step now, so the next test gets new ones.
            self.stop()
            raise
        return results
