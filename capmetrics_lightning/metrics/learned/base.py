"""What the learned metrics share: one way to fit, save and load them."""

import json
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from random import Random
from typing import Any, ClassVar, Literal, TypeVar

from torch import Tensor, nn

from capmetrics_lightning.data.references import fingerprint
from capmetrics_lightning.encoders.isolation import plain_float32
from capmetrics_lightning.encoders.shared_model import network_on
from capmetrics_lightning.kernels.forking import fork_safe
from capmetrics_lightning.metrics.base import CaptionMetric
from capmetrics_lightning.metrics.learned.training import Epoch, Schedule, TrainingTask, seeded, train
from capmetrics_lightning.metrics.learned.training_data import MachineCaptions, TrainingData, check_training_data
from capmetrics_lightning.metrics.learned.weights_file import Description, Fitted, fitted_of, load_fitted, read_weights
from capmetrics_lightning.metrics.remarks import count_remarks
from capmetrics_lightning.scoring.records import Records
from capmetrics_lightning.scoring.requirements import Requirements
from capmetrics_lightning.support.options import positive_number, whole_number
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.storage import PathLike

Learned = TypeVar("Learned", bound="LearnedMetric")

_UNKNOWN_WORDS = "the network does not know most words"


class LearnedMetric(CaptionMetric):
    """A metric with a network of its own, which scores once it has been fitted or given weights.

    Args:
        weights: A file from ``save``. It is read here, so whatever ``_build`` uses must be set beforehand.
        options: The subclass's arguments, for ``load`` to pass again. Those that are objects are not stored.
        settings: As for any metric. Weights are refused unless they were fitted with the same.
    """

    schedule: ClassVar[Schedule]
    can_be_fitted = True
    machine_captions_are: ClassVar[Literal["required", "optional", "unused"]] = "unused"
    # The settings that may differ between fitting and scoring.
    free_settings: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, *, weights: PathLike | None, options: Mapping[str, Any], settings: Mapping[str, Any], **kwargs: Any
    ) -> None:
        super().__init__(settings=settings, **kwargs)
        self._options = {
            option: os.fspath(value) if isinstance(value, os.PathLike) else value
            for option, value in options.items()
            if isinstance(value, str | int | float | os.PathLike | None)
        }
        self._bound_settings = _as_stored({key: settings[key] for key in settings if key not in self.free_settings})
        self._unfitted_states = dict(self._state_types)
        self._fitted: Fitted | None = None
        self._why_unfitted = ""
        if weights is not None:
            if not isinstance(weights, str | os.PathLike):
                raise TypeError(f"weights must be the path of a file that save() wrote, not {weights!r:.80}.")
            self._load_weights(weights)

    # What a learned metric supplies, beside `measure`.

    @abstractmethod
    def _training_task(self, data: TrainingData, rng: Random) -> TrainingTask:
        """Prepare the examples. All chance comes from ``rng`` or from torch's generator, which is seeded."""

    @abstractmethod
    def _build(self, layout: Mapping[str, Any]) -> nn.Module:
        """Return a new network that shares no tensor with any other."""

    # What users call.

    @property
    def is_fitted(self) -> bool:
        """Whether the metric has weights to score with."""
        return self._fitted is not None

    @property
    def training_record(self) -> dict[str, Any]:
        """How the weights were fitted: the data's size and fingerprint, the settings, and the epoch that was kept."""
        return dict(self._require_fitted().description.training)

    @fork_safe()
    def fit(
        self: Learned,
        references: Mapping[Any, Sequence[str]] | PathLike,
        *,
        machine_captions: MachineCaptions | None = None,
        videos: Any = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        seed: int = 0,
        on_epoch: Callable[[Epoch], None] | None = None,
    ) -> Learned:
        """Train a new network on the metric's device, in this process alone, and return the metric.

        Args:
            references: The human captions of each clip, or a file for ``References.load``.
            machine_captions: One or more captions for each id, or a file of them, or a list of those.
            videos: A folder or a mapping by id, for a metric that looks at videos.
            epochs: With ``batch_size`` and ``learning_rate``, it overrides the metric's own schedule.
            seed: The same seed and data give the same weights on the same CPU.
            on_epoch: Called with the ``number``, ``loss`` and ``held_out_loss`` of each epoch in one object.
        """
        if any(len(getattr(self, state)) for state in self._state_types):
            raise ValueError(f"{type(self).__name__} holds scores from its present weights. Call reset() first.")
        schedule = self._schedule(epochs, batch_size, learning_rate)
        whole_number("seed", seed, 0, 2**63 - 1)
        self._check_sources(machine_captions, videos)
        data = check_training_data(references, machine_captions, videos)
        self._check_language(data.as_batch())
        with seeded(seed, self.work_device):
            task = self._training_task(data, Random(seed))
        # Seeded anew, since preparing the task may draw numbers or not, depending on what is cached.
        with seeded(seed, self.work_device):
            layout = _as_stored(task.layout)
            network = self._build(layout)
            if task.initialize is not None:
                task.initialize(network)
            best = train(network, task, schedule, self.work_device, on_epoch or (lambda epoch: None))
        record = {
            "clips": len(data),
            "references": fingerprint(clip.digest for clip in data.references),
            "machine_captions": sum(map(len, data.machine_captions)),
            "seed": seed,
            **asdict(schedule),
            "kept_epoch": best.number,
            "loss": best.loss,
            "held_out_loss": best.held_out_loss,
        }
        self._set_weights(
            Fitted(network, Description(self.registry_name, self._options, self._bound_settings, layout, record))
        )
        return self

    def save(self, path: PathLike) -> None:
        """Write the weights, with their scaler or vocabulary and their settings, to a safetensors file."""
        self._require_fitted().save(path)

    @classmethod
    def load(cls: type[Learned], path: PathLike, **options: Any) -> Learned:
        """Return the metric that was saved. ``options`` add to the stored ones, or replace them."""
        return cls(**cls.with_stored_options({**options, "weights": os.fspath(path)}))

    # For `load` and the command line.

    @classmethod
    def with_stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return these options, and for the rest those with which their ``weights`` were fitted."""
        path = options.get("weights")
        if not isinstance(path, str | os.PathLike):
            return dict(options)
        _, description = read_weights(path, cls.registry_name)
        # The features that it was fitted on belong to other clips than those to be scored, perhaps under the same ids.
        if "features" in description.settings and options.get("features") is None:
            raise ValueError(f"{path} was fitted on features of your own. Pass features= for the clips to be scored.")
        return {**description.options, **options}

    # For subclasses.

    @property
    def _layout(self) -> Mapping[str, Any]:
        return self._require_fitted().description.layout

    @contextmanager
    def _network(self) -> Iterator[Any]:
        """Yield the fitted network on ``work_device``, shielded from the caller's precision settings."""
        with plain_float32(self.work_device):
            yield network_on(self._require_fitted().network, self.work_device)

    @staticmethod
    def _vocabulary_remark(is_known: Sequence[bool]) -> str:
        """Given whether the network knows each word of a sample, return its explanation."""
        return _UNKNOWN_WORDS * (2 * sum(is_known) < len(is_known))

    def _review(self, records: Records, statistics: Tensor) -> None:
        if 2 * count_remarks(records, _UNKNOWN_WORDS) > len(records):
            self._withhold(
                f"In most samples, {_UNKNOWN_WORDS}, so it cannot tell them apart. Fit it on more captions, of the "
                "same language and kind."
            )

    def _records(self, preds: Any, target: Any, ids: Any, videos: Any) -> Records:
        self._check_ready()
        return super()._records(preds, target, ids, videos)

    def _check_ready(self) -> None:
        self._require_fitted()

    def _require_fitted(self) -> Fitted:
        if self._fitted is not None:
            return self._fitted
        metric, name = type(self).__name__, self.registry_name
        needed = [("machine_captions", "--machine-captions FILE")] * (self.machine_captions_are == "required")
        needed += [("videos", "--videos FOLDER")] * self.needs_videos
        arguments = "".join(f", {argument}=..." for argument, _ in needed)
        flags = "".join(f" {flag}" for _, flag in needed)
        raise ValueError(
            f"{metric} is not fitted, and an untrained network's scores mean nothing. Call fit(references{arguments}) "
            f"on it, or use {metric}.load(path). On the command line, run `capmetrics fit {name} REFERENCES{flags} "
            f"--output FILE`, then score with --set {name}.weights=FILE.{self._why_unfitted}"
        )

    def _schedule(self, epochs: int | None, batch_size: int | None, learning_rate: float | None) -> Schedule:
        usual = self.schedule
        return replace(
            usual,
            epochs=whole_number("epochs", usual.epochs if epochs is None else epochs, 1),
            batch_size=whole_number("batch_size", usual.batch_size if batch_size is None else batch_size, 2),
            learning_rate=positive_number(
                "learning_rate", usual.learning_rate if learning_rate is None else learning_rate
            ),
        )

    def _check_sources(self, machine_captions: Any, videos: Any) -> None:
        metric = type(self).__name__
        if machine_captions is None and self.machine_captions_are == "required":
            raise ValueError(f"{metric} learns to tell human captions from a system's. Pass machine_captions=.")
        if machine_captions is not None and self.machine_captions_are == "unused":
            raise ValueError(f"{metric} makes its own wrong captions. Leave out machine_captions=.")
        if videos is None and self.needs_videos:
            raise ValueError(f"{metric} learns from videos or images. Pass videos= with a folder or mapping of them.")
        if videos is not None and not self.needs_videos:
            raise ValueError(f"{metric} does not look at videos with these options. Leave out videos=.")

    def _load_weights(self, path: PathLike) -> None:
        self._set_weights(load_fitted(path, self.registry_name, self._bound_settings, self._build))

    def _set_weights(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self._save_as(weights=None)
        self.settings["weights"] = fitted.digest
        # A MetricCollection would merge two metrics that differ only in their weights, unless their states' names do.
        self._rename_states({f"{state}_{fitted.digest}": dtype for state, dtype in self._unfitted_states.items()})

    def _saved_state(self) -> State:
        return super()._saved_state() | {"weights": self._fitted and self._fitted.contents()}

    def _load_saved_state(self, state: State) -> None:
        if saved := state.get("weights"):
            self._set_weights(fitted_of(saved["tensors"], Description(**saved["description"]), self._build))


def needs_fitting(name: str, pipeline: str) -> Requirements:
    """Return the requirements of a metric that sees pictures and comes without weights."""
    advice = f"Needs `capmetrics fit {name}`, then --set {name}.weights=FILE"
    return Requirements(extras=("clip", "semantic"), pipeline=pipeline, from_user=advice)


def _as_stored(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a file would give back, in which tuples have become lists."""
    return dict(json.loads(json.dumps(dict(values))))
