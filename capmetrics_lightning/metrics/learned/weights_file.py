"""A fitted network with all that gives its numbers meaning, in memory and in a file."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from torch import nn

from capmetrics_lightning.encoders.isolation import loading
from capmetrics_lightning.encoders.shared_model import weights_checksum
from capmetrics_lightning.support.array_file import Arrays, load_arrays, save_arrays
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.transfer import as_tensor

_KIND = "learned metric weights"
_VERSION = 1


class OtherSettingsError(ValueError):
    """The weights are sound, but belong to other options or models."""


@dataclass(frozen=True)
class Description:
    """What is stored beside the tensors.

    Attributes:
        metric: The registry name.
        options: The arguments with which ``load`` makes the metric again.
        settings: What a metric must share with the one that was fitted to use its weights.
        layout: What the network was built from, such as a vocabulary.
        training: How it was fitted, for the record.
    """

    metric: str
    options: dict[str, Any]
    settings: dict[str, Any]
    layout: dict[str, Any]
    training: dict[str, Any]


class Fitted:
    """Not a module, so that it stays out of the ``state_dict``, casts and modes of whatever holds it.

    Its weights never change, and so copies of a metric share it.
    """

    def __init__(self, network: nn.Module, description: Description) -> None:
        self.network = network.eval().requires_grad_(False)
        self.description = description
        self.digest = weights_checksum(network, json.dumps(description.layout, sort_keys=True))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Fitted":
        return self

    def contents(self) -> dict[str, Any]:
        arrays = {name: np.atleast_1d(tensor.cpu().numpy()) for name, tensor in self.network.state_dict().items()}
        return {"tensors": arrays, "description": asdict(self.description)}

    def save(self, path: PathLike) -> None:
        arrays, description = self.contents().values()
        save_arrays(path, arrays, kind=_KIND, version=_VERSION, settings=description)


def read_weights(path: PathLike, metric: str) -> tuple[Arrays, Description]:
    """Return the contents of a file, which must be of the metric with this registry name."""
    arrays, stored = load_arrays(path, kind=_KIND, version=_VERSION)
    description = Description(**stored)
    if description.metric != metric:
        raise ValueError(f"{path} holds the weights of {description.metric}, not of {metric}.")
    return arrays, description


def load_fitted(
    path: PathLike, metric: str, settings: Mapping[str, Any], build: Callable[[Mapping[str, Any]], nn.Module]
) -> Fitted:
    """Return the network of a file, which must have been fitted with these settings."""
    arrays, description = read_weights(path, metric)
    stored = description.settings
    if differing := [key for key in {**stored, **settings} if stored.get(key) != settings.get(key)]:
        theirs, ours = (", ".join(f"{key}={side.get(key)!r}" for key in differing) for side in (stored, settings))
        raise OtherSettingsError(
            f"{path} was fitted with {theirs}, but this metric has {ours}. Give it the options and models that it "
            "was fitted with, or fit it again."
        )
    try:
        return fitted_of(arrays, description, build)
    except RuntimeError as error:
        raise ValueError(f"The weights in {path} do not fit the network of {metric}: {error}") from error


def fitted_of(arrays: Arrays, description: Description, build: Callable[[Mapping[str, Any]], nn.Module]) -> Fitted:
    with loading():
        network = build(description.layout)
        network.load_state_dict({name: as_tensor(array) for name, array in arrays.items()})
        return Fitted(network, description)
