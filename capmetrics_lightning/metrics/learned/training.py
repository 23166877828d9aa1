"""The one training loop of the learned metrics."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from capmetrics_lightning.encoders.isolation import loading


@dataclass(frozen=True)
class Schedule:
    """The settings of Adam. The learning rate is multiplied by ``decay`` after each epoch."""

    epochs: int
    batch_size: int
    learning_rate: float
    decay: float = 1.0
    max_gradient_norm: float | None = None


@dataclass(frozen=True)
class Epoch:
    """One finished epoch, counted from 1, and its mean loss. Not every metric holds clips out."""

    number: int
    epochs: int
    loss: float
    held_out_loss: float | None


@dataclass(frozen=True)
class TrainingTask:
    """Batches, loss and initialiser for ``fit``.

    Attributes:
        batches: Gives one epoch's batches, given their size. Tensors in them are moved to the network's device.
        loss: Of the network on a batch.
        layout: What building the network needs to know of the data, such as a vocabulary, as JSON.
        initialize: Puts what is known beforehand, such as a scaler or word vectors, into the new network.
        held_out_loss: If given, the epoch at which it is lowest is kept instead of the last.
        after_step: Brings the weights back within their bounds.
    """

    batches: Callable[[int], Iterable[Any]]
    loss: Callable[[Any, Any], Tensor]
    layout: Mapping[str, Any] = field(default_factory=dict)
    initialize: Callable[[Any], None] | None = None
    held_out_loss: Callable[[Any], float] | None = None
    after_step: Callable[[Any], None] | None = None


def shuffled_batches(count: int, batch_size: int, rng: Random) -> Iterator[list[int]]:
    """Deal the positions below ``count`` into batches of nearly one size, so that no small one is left over."""
    order, batches = rng.sample(range(count), count), math.ceil(count / batch_size)
    return (order[start::batches] for start in range(batches))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Work in plain float32 with torch's generators seeded, and give the caller's back afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with loading(), torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def train(
    network: nn.Module, task: TrainingTask, schedule: Schedule, device: torch.device, on_epoch: Callable[[Epoch], None]
) -> Epoch:
    """Train the network in place in this process alone, and return the epoch whose weights it is left with."""
    from lightning.fabric import Fabric
    from lightning.fabric.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
    from lightning.fabric.strategies import SingleDeviceStrategy  # type: ignore[attr-defined]

    # Unlike a Trainer, Fabric sets no signal handlers, resumes from no checkpoint and writes no file. Naming the
    # strategy and the environment keeps it from joining the SLURM or torchrun job that it may find itself in.
    fabric = Fabric(
        accelerator=device.type,
        strategy=SingleDeviceStrategy(device),
        devices=1,
        precision="32-true",
        plugins=[LightningEnvironment()],
    )
    objective = fabric.setup_module(_Objective(network, task.loss))
    adam = torch.optim.Adam([weight for weight in network.parameters() if weight.requires_grad], schedule.learning_rate)
    optimizer: Any = fabric.setup_optimizers(adam)
    best, best_weights, lowest = None, None, math.inf
    for number in range(1, schedule.epochs + 1):
        for group in adam.param_groups:
            group["lr"] = schedule.learning_rate * schedule.decay ** (number - 1)
        network.train()
        losses = []
        for batch in task.batches(schedule.batch_size):
            optimizer.zero_grad()
            with torch.enable_grad():
                loss = objective(fabric.to_device(batch))
                fabric.backward(loss)
            if schedule.max_gradient_norm is not None:
                fabric.clip_gradients(
                    objective, optimizer, max_norm=schedule.max_gradient_norm, error_if_nonfinite=False
                )
            optimizer.step()
            if task.after_step is not None:
                task.after_step(network)
            losses.append(loss.item())
        network.eval()
        held_out = None if task.held_out_loss is None else task.held_out_loss(network)
        epoch = Epoch(number, schedule.epochs, _mean_loss(losses, network, number), held_out)
        if held_out is not None and held_out < lowest:
            best, best_weights, lowest = epoch, copy.deepcopy(network.state_dict()), held_out
        on_epoch(epoch)
    if best_weights is not None:
        network.load_state_dict(best_weights)
    network.zero_grad()
    return best or epoch


class _Objective(nn.Module):
    """Fabric wants all the work of a step to pass through one ``forward``."""

    def __init__(self, network: nn.Module, loss: Callable[[Any, Any], Tensor]) -> None:
        super().__init__()
        self.network = network
        self.loss = loss

    def forward(self, batch: Any) -> Tensor:
        return self.loss(self.network, batch)


def _mean_loss(losses: list[float], network: nn.Module, epoch: int) -> float:
    if not losses:
        raise ValueError("The clips gave no example to learn from. Pass more clips, with captions that differ.")
    mean = sum(losses) / len(losses)
    if not (math.isfinite(mean) and all(weight.isfinite().all() for weight in network.parameters())):
        raise ValueError(f"Fitting diverged in epoch {epoch}. Pass a lower learning_rate=.")
    return mean
