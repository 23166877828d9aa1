"""The callback that scores generated captions in validation and test."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from capmetrics_lightning.analysis.slices import Groups
from capmetrics_lightning.callbacks import lightning_run
from capmetrics_lightning.callbacks.base import Callback
from capmetrics_lightning.callbacks.schedule_warnings import warn_if_never_due, warn_of_missing_monitors
from capmetrics_lightning.encoders.shared_model import offload_models
from capmetrics_lightning.evaluation.history import History
from capmetrics_lightning.evaluation.plan import Plan, keys_of
from capmetrics_lightning.evaluation.publisher import Keep, Publisher
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.evaluation.schedule import Schedule
from capmetrics_lightning.evaluation.scoring_pass import ScoringPass
from capmetrics_lightning.evaluation.step_output import read_step
from capmetrics_lightning.scoring.names import DEFAULT_METRICS
from capmetrics_lightning.scoring.registry import MetricLike
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.pickling import State
from capmetrics_lightning.support.storage import PathLike
from capmetrics_lightning.support.warning_types import WithheldWarning, warn, warns_once
from capmetrics_lightning.text.cleaning import Clean
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

# If References were named here, LightningCLI would read the file as a configuration. os.PathLike would match anything.
OneSet = Mapping[Any, Sequence[Any]] | str | Path
ReferencesChoice = OneSet | Sequence[OneSet | list[str | Path] | None] | None


class CaptionEvaluator(Callback):
    """Scores the captions of each validation and test pass, and logs the same scores on every rank.

    The step returns ``{"ids": ..., "captions": ...}``, and optionally ``"references"`` and ``"videos"``. Scores are
    logged as ``val/cider_d``, ``test/bleu_4`` and so on; with several dataloaders, as ``val/<name or index>/cider_d``.
    Samples with one id are one clip, with all their references. Where no id is looked up, ``"ids"`` may be left out.
    For metrics over timed events, ``"captions"`` holds a list of ``Event`` for each video.

    Args:
        references: References by id or their file, or a list with one of these (or None) for each dataloader. Without
            them, they come from the step's return value or the batch. Ids are looked up in all splits of a file.
            Metrics over events score every video of their references, for which an inner list names several files.
        metrics: Registry names, metrics and functions; by default those of ``evaluate`` for the references, or
            ``dense`` and ``soda_c`` for an ``EventReferences`` or an inner list of files.
        test_references: Takes the place of ``references`` in ``Trainer.test``.
        videos: A folder or mapping in which the visual metrics look up ids. Without it, they come from the step.
        generate: A function of the module and the batch, or the name of a method that takes the batch. It returns
            the captions, or a dict like the step's.
        decode: A tokenizer or processor, or a function of one or all rows of token ids. The captions may then be ids.
        clean: How the caption is found in a language model's output: True, a ``CaptionCleaner`` or a function. False
            scores captions and references as they are.
        tokenizer: For the metrics that were not given one; by default it follows each clip's references.
        every_n_epochs: While fitting, score only every n-th epoch. A mapping sets this for metrics by name.
        dataloaders: The indices of the dataloaders to score; by default all.
        headline: The key that shows in the progress bar and ranks the worst clips; by default ``cider_d``, or
            ``cider_r`` if that is listed before it, as it is by default for paragraphs.
        intervals: Also log each score's 95% bootstrap bounds, as ``val/cider_d_low`` and ``val/cider_d_high``.
        floor: Also log what captions score that never saw their video, as ``val/floor/cider_d``, and warn if the
            model does no better. It scores each pass a second time.
        slices: Also log the scores of groups of clips, as ``val/slices/music/cider_d``. It is a mapping or a function
            from id to group, ``"caption_length"`` or ``"reference_length"``.
        prefix: Goes into every key after the stage, so that two evaluators can stand side by side.
        separator: Joins the parts of a key.
        output_dir: Where predictions and reports go; by default ``captions`` beside the run's ``checkpoints``.
        save: Whether to write those files.
        keep: ``"best_and_last"`` deletes, while fitting, the files of all other passes. Best is by the headline.
        table_rows: How many clips each table in W&B, TensorBoard or MLflow shows; 0 for no tables.
        offload: Move the metrics' models to the host after each pass, unless a reward uses them.

    Attributes:
        last_reports: The reports of the latest scored pass, by the start of their keys, such as ``val``.
    """

    # The epoch, step and checkpoint of the module's weights, where they are not the Trainer's present ones.
    _weights: lightning_run.Weights | None = None
    _loaded: tuple[int, int] | None = None

    def __init__(
        self,
        references: ReferencesChoice = None,
        metrics: Sequence[MetricLike] | None = None,
        *,
        test_references: ReferencesChoice = None,
        videos: Any = None,
        generate: str | Callable[[Any, Any], Any] | None = None,
        decode: Any = None,
        clean: Clean = True,
        tokenizer: TokenizerChoice | None = None,
        every_n_epochs: int | Mapping[str, int] = 1,
        dataloaders: Sequence[int] | None = None,
        headline: str | None = None,
        intervals: bool = False,
        floor: bool = False,
        slices: Groups | None = None,
        prefix: str = "",
        separator: str = "/",
        output_dir: PathLike | None = None,
        save: bool = True,
        keep: Keep = "all",
        table_rows: int = 8,
        offload: bool = True,
    ) -> None:
        sets = [*_sets(references), *(() if test_references is None else _sets(test_references))]
        self._plan = plan = Plan(sets, metrics, videos, decode, clean, tokenizer)
        self._publisher = Publisher(
            plan.possible_keys,
            headline=headline,
            intervals=intervals,
            floor=floor,
            slices=slices,
            output_dir=output_dir,
            save=save,
            keep=keep,
            table_rows=table_rows,
            separator=separator,
        )
        self._schedule = Schedule(plan.metrics, every_n_epochs, are_default=plan.follows_references)
        checked = iter(plan.reference_sets)
        self._references = dict.fromkeys(("val", "test"), _shaped_as(references, checked))
        if test_references is not None:
            self._references["test"] = _shaped_as(test_references, checked)
        self._generate = generate
        self._dataloaders = dataloaders
        self._prefix = prefix
        self._offload = offload
        self._logged: dict[str, list[str]] = {}
        self._passes: dict[int, ScoringPass] = {}
        self._trainer: weakref.ref[Any] | None = None
        self.last_reports: dict[str, Report] = {}
        tested = None if test_references is None else self._references["test"]
        self._save_as(references=self._references["val"], test_references=tested, metrics=plan.given_metrics)

    def _saved_state(self) -> State:
        return {"history": self.state_dict(), "last_reports": self.last_reports}

    def _load_saved_state(self, state: State) -> None:
        self.load_state_dict(state["history"])
        self.last_reports = dict(state["last_reports"])

    @property
    def last_report(self) -> Report | None:
        """The report of the latest scored pass; with several dataloaders, that of the first."""
        return next(iter(self.last_reports.values()), None)

    @property
    def state_key(self) -> str:
        names = sorted(DEFAULT_METRICS if self._plan.follows_references else (one.name for one in self._plan.metrics))
        return f"CaptionEvaluator{ {'prefix': self._prefix, 'metrics': names} }"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_trainer": None}

    def state_dict(self) -> dict[str, Any]:
        return self._publisher.history.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._publisher.history = History.from_state_dict(state_dict)

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self._loaded = lightning_run.epoch_and_step(checkpoint)
        # Resuming inside a validation pass, Lightning starts the data anew but runs only as many batches as were
        # left, and a score of that part would pass for the whole. With no progress on record, it runs them all.
        progress = checkpoint.get("loops", {}).get("fit_loop", {}).get("epoch_loop.val_loop.batch_progress")
        if progress and progress["current"]["completed"] < progress["current"]["ready"]:
            progress["current"] = dict.fromkeys(progress["current"], 0)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        # The next fold or seed of a loop must not inherit the best scores. A checkpoint's state is loaded after this.
        if self._trainer is not None and self._trainer() is not trainer:
            self._publisher.history, self._weights = History(), None
        self._trainer, self._loaded = weakref.ref(trainer), None
        if stage == "fit":
            warn_of_missing_monitors(self._schedule, trainer, self._publisher.separator)
        if isinstance(self._generate, str) and not callable(getattr(pl_module, self._generate, None)):
            raise ValueError(f"generate={self._generate!r} is not a method of {type(pl_module).__name__}.")
        for other in trainer.callbacks:
            if other is not self and isinstance(other, CaptionEvaluator) and other._prefix == self._prefix:
                shared = sorted(set(self._plan.keys) & set(other._plan.keys))
                if shared:
                    raise ValueError(f"Two CaptionEvaluators would both log {shared}. Give one of them a prefix=.")

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.fast_dev_run:
            warn_if_never_due(self._schedule, trainer)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        # After fitting, the Trainer's count is that of an epoch which never ran.
        self._weights = trainer.current_epoch, trainer.global_step, None

    def on_validation_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start(trainer, pl_module, "val")

    def on_test_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._start(trainer, pl_module, "test")

    def on_validation_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._collect(trainer, pl_module, outputs, batch, dataloader_idx, "validation_step")

    def on_test_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._collect(trainer, pl_module, outputs, batch, dataloader_idx, "test_step")

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish(trainer, pl_module)

    def on_test_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._finish(trainer, pl_module)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        while self._passes:
            self._passes.popitem()[1].abandon()

    @warns_once
    def _start(self, trainer: Any, module: Any, stage: str) -> None:
        self._passes = {}
        self._ranks = Ranks(trainer.world_size, module.device)
        self._has_tables = bool(self._publisher.table_rows and lightning_run.boards(trainer))
        loaders = lightning_run.named_loaders(trainer)
        references = self._references[stage]
        if not isinstance(references, list):
            references = [references] * len(loaders)
        if len(references) != len(loaders):
            hint = " Several annotations of one set go into one EventReferences, or into an inner list of files."
            raise ValueError(
                f"There are {len(loaders)} {stage} dataloaders but {len(references)} sets of references."
                + (hint if self._plan.takes_events else "")
            )
        chosen = range(len(loaders)) if self._dataloaders is None else self._dataloaders
        if not any(0 <= index < len(loaders) for index in chosen):
            raise ValueError(f"dataloaders={list(chosen)} names none of the {len(loaders)} {stage} dataloaders.")
        is_training = trainer.state.fn == "fit" and not (trainer.sanity_checking or trainer.fast_dev_run)
        due = self._schedule.due(trainer.current_epoch if is_training else None)
        for index, (name, loader) in enumerate(loaders):
            label = self._publisher.key(stage, self._prefix, name)
            # Lightning keeps the last value of a key, and would show it to checkpointing as this epoch's score.
            for key in self._logged.pop(label, ()):
                trainer.callback_metrics.pop(key, None)
            usual = keys_of(self._plan.metrics_for(references[index]))
            if index in chosen and not set(usual).isdisjoint(keys_of(due)):
                with self._ranks.holding_errors():
                    lightning_run.warn_of_dropped_clips(label, loader)
                    self._passes[index] = ScoringPass(
                        self._plan,
                        label,
                        references[index],
                        self._ranks,
                        metrics=due,
                        loader=loader,
                        is_rehearsal=trainer.sanity_checking,
                    )

    @warns_once
    def _collect(self, trainer: Any, module: Any, outputs: Any, batch: Any, index: int, step_name: str) -> None:
        if index not in self._passes:
            return
        with self._ranks.holding_errors():
            generated = None
            if self._generate is not None:
                # Callback hooks run outside the autocast and default dtype that the Trainer's precision sets up.
                with trainer.precision_plugin.forward_context():
                    generate = self._generate
                    generated = (
                        getattr(module, generate)(batch) if isinstance(generate, str) else generate(module, batch)
                    )
                generated = generated if isinstance(generated, Mapping) else {"captions": generated}
            step = read_step(outputs, generated, batch, step_name if generated is None else "the generate function")
            ids = self._passes[index].add(step, batch)
            if self._has_tables:
                self._passes[index].previews.remember(ids, step.videos)

    @warns_once
    def _finish(self, trainer: Any, module: Any) -> None:
        self._ranks.raise_held_error()
        if self._passes and not trainer.sanity_checking:
            self._publish(trainer, module, list(self._passes.values()))
        self._passes = {}
        if self._offload:
            offload_models()

    def _publish(self, trainer: Any, module: Any, passes: list[ScoringPass]) -> None:
        batches = zip(*self._ranks.gather([scoring.batches for scoring in passes]), strict=True)
        run = lightning_run.current_run(trainer)
        if run.stage != "fit" and trainer.ckpt_path is not None:
            epoch, step = self._loaded or (None, None)
            self._weights = epoch, step, str(trainer.ckpt_path)
        if run.stage != "fit" and self._weights is not None:
            run = replace(run, epoch=self._weights[0], step=self._weights[1], checkpoint=self._weights[2])
        for label, earlier in self.last_reports.items() if run.stage == "fit" else ():
            lightning_run.demote_checkpoints(trainer, self._publisher.never_ranked(label, earlier))
        self.last_reports = {}
        for scoring, by_rank in zip(passes, batches, strict=True):
            if not any(by_rank):
                warn(
                    WithheldWarning,
                    f"CaptionEvaluator saw no batch for {scoring.label!r} and logs no scores.",
                )
                continue
            if self._plan.takes_events:
                hit_limit = lightning_run.hit_batch_limit(trainer, scoring.loader, scoring.batches)
                if any(self._ranks.gather(hit_limit)):
                    scoring.score_only_what_was_seen()
            report = self.last_reports[scoring.label] = self._publisher.publish(run, scoring)
            headline = self._publisher.key(scoring.label, self._publisher.headline_of(scoring))
            scalars, always_zero = self._publisher.scalars(scoring, report)
            withheld = self._publisher.withheld(scoring, report)
            lightning_run.set_nan_for_missing_monitors(trainer, withheld)
            if run.stage == "fit":
                lightning_run.restore_patience(trainer, list(self._publisher.never_ranked(scoring.label, report)))
            self._logged[scoring.label] = [*scalars, *withheld, *always_zero]
            # They make no curve, but checkpointing may watch one.
            trainer.callback_metrics.update({key: torch.zeros((), device=module.device) for key in always_zero})
            for key, value in scalars.items():
                # All ranks hold the same value. Its maximum is exact, whereas its mean over three ranks would round.
                module.log(key, value, key == headline, sync_dist=True, reduce_fx="max", add_dataloader_idx=False)


def _sets(choice: ReferencesChoice) -> Sequence[Any]:
    return choice if isinstance(choice, list | tuple) else [choice]


def _shaped_as(choice: ReferencesChoice, checked: Iterator[Any]) -> Any:
    return [next(checked) for _ in choice] if isinstance(choice, list | tuple) else next(checked)
