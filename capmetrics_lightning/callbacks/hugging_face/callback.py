"""The callback that generates and scores captions whenever a Hugging Face Trainer evaluates."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import torch

from capmetrics_lightning.analysis.slices import Groups
from capmetrics_lightning.callbacks.hugging_face import generation, loggers, sharding
from capmetrics_lightning.callbacks.hugging_face.calling_trainer import calling_trainer
from capmetrics_lightning.callbacks.hugging_face.model_inputs import ModelInputs, Row
from capmetrics_lightning.callbacks.hugging_face.rank_batches import RankBatches, RowBatch
from capmetrics_lightning.encoders.shared_model import offload_models
from capmetrics_lightning.evaluation.history import History
from capmetrics_lightning.evaluation.plan import Plan
from capmetrics_lightning.evaluation.publisher import Keep, Publisher, Run
from capmetrics_lightning.evaluation.ranks import Ranks
from capmetrics_lightning.evaluation.scoring_pass import ScoringPass
from capmetrics_lightning.evaluation.step_output import other_ids, read_step
from capmetrics_lightning.rewards.decoding import TokenDecoder
from capmetrics_lightning.scoring.registry import MetricLike
from capmetrics_lightning.scoring.report import Report
from capmetrics_lightning.support.device_memory import if_it_fits
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.options import whole_number
from capmetrics_lightning.support.pickling import Restorable
from capmetrics_lightning.support.storage import PathLike, join
from capmetrics_lightning.support.warning_types import SetupWarning, warn, warns_once
from capmetrics_lightning.text.cleaning import Clean
from capmetrics_lightning.text.tokenizers.choice import TokenizerChoice

if TYPE_CHECKING or find_spec("transformers"):
    from transformers import TrainerCallback
else:
    # `from capmetrics_lightning import *` must work without the extra.
    TrainerCallback = object

# Every evaluation logs a key with this ending, after its `metric_key_prefix`.
_SPEED_SUFFIX = "_steps_per_second"


class CaptionTrainerCallback(Restorable, TrainerCallback):
    """Generates and scores captions in each evaluation of ``Trainer``, ``Seq2SeqTrainer`` or one of TRL's trainers.

    The ranks share the rows. Scores such as ``eval_cider_d`` join the logs and the result of ``evaluate()``, in time
    for ``metric_for_best_model`` and early stopping, wherever the callback stands in the list.

    Args:
        references: References by id or their file. Without them, they come from the rows' ``"references"``.
        metrics: Registry names, metrics and functions; by default the usual ones of a captioning paper.
        dataset: The rows to caption: a list or a ``Dataset``. Or a mapping with such rows for each
            ``metric_key_prefix``, or for each name in the Trainer's ``eval_dataset``. Rows with one ``"id"`` are one
            clip. Where no id is looked up, they may have none.
        generate: A function of the model and a list of rows that returns their captions. By default the model
            generates from each row's ``"prompt"`` or ``"messages"``, and its ``"image"`` or ``"video"``.
        prompt: For rows that have none.
        videos: A folder or mapping by id, for rows without an image or video, and for the visual metrics.
        num_frames: How many frames of a video the model is shown.
        generation: Keywords for ``model.generate``. By default it does not sample, and writes up to 256 tokens.
        batch_size: By default, ``per_device_eval_batch_size``.
        decode: Turns token ids into captions; by default, the Trainer's ``processing_class``.
        clean: How the caption is found in a language model's output: True, a ``CaptionCleaner`` or a function. False
            scores captions and references as they are.
        tokenizer: For the metrics that were not given one; by default it follows each clip's references.
        headline: The key that ranks the worst clips and the passes; by default as in ``CaptionEvaluator``.
        intervals: Also log each score's 95% bootstrap bounds, as ``eval_cider_d_low`` and ``eval_cider_d_high``.
        floor: Also log what captions score that never saw their video, as ``eval_floor_cider_d``, and warn if the
            model does no better. It scores each pass a second time.
        slices: Also log the scores of groups of clips, as ``eval_slices_music_cider_d``; see ``CaptionEvaluator``.
        prefix: Goes into every key after ``eval``, so that two callbacks can stand side by side.
        output_dir: Where predictions and reports go; by default ``captions`` in the Trainer's ``output_dir``.
        save: Whether to write those files.
        keep: ``"best_and_last"`` deletes, while training, the files of all other passes.
        table_rows: How many clips each table in W&B, TensorBoard or MLflow shows; 0 for no tables.
        offload: Move the metrics' models to the host after each pass, unless a reward uses them.
        sanity_check: Caption one row before training, so that a mistake shows at once. By default this is done
            unless ``generate`` is given.

    Attributes:
        last_report: The report of the latest pass, on every rank.
    """

    # The epoch, step and checkpoint of the weights that the Trainer went back to after training.
    _best: tuple[float | None, int, str] | None = None

    def __init__(
        self,
        references: Any = None,
        metrics: Sequence[MetricLike] | None = None,
        *,
        dataset: Any,
        generate: Callable[[Any, list[Any]], Any] | None = None,
        prompt: str | None = None,
        videos: Any = None,
        num_frames: int = 8,
        generation: Mapping[str, Any] | None = None,
        batch_size: int | None = None,
        decode: Any = None,
        clean: Clean = True,
        tokenizer: TokenizerChoice | None = None,
        headline: str | None = None,
        intervals: bool = False,
        floor: bool = False,
        slices: Groups | None = None,
        prefix: str = "",
        output_dir: PathLike | None = None,
        save: bool = True,
        keep: Keep = "all",
        table_rows: int = 8,
        offload: bool = True,
        sanity_check: bool | None = None,
    ) -> None:
        import_extra("transformers", "trainer")
        self._plan = Plan([references], metrics, videos, decode, clean, tokenizer)
        (self._references,) = self._plan.reference_sets
        self._save_as(references=self._references, metrics=self._plan.given_metrics)
        self._publisher = Publisher(
            self._plan.possible_keys,
            headline=headline,
            intervals=intervals,
            floor=floor,
            slices=slices,
            output_dir=output_dir,
            save=save,
            keep=keep,
            table_rows=table_rows,
        )
        self._datasets = dict(dataset) if isinstance(dataset, Mapping) else {"eval": dataset}
        for rows in self._datasets.values():
            _check_rows(rows, needs_ids=references is not None or videos is not None)
        self._generate = generate
        located = getattr(self._references, "locate_videos", None) if videos is not None else None
        self._inputs = ModelInputs(prompt, located(videos) if located else videos, num_frames)
        self._generation = dict(generation or {})
        self._batch_size = None if batch_size is None else whole_number("batch_size", batch_size, 1)
        self._has_decoder = decode is not None
        self._prefix = prefix
        self._offload = offload
        self._sanity_check = generate is None if sanity_check is None else sanity_check
        self._first_set: str | None = None
        self._is_training = False
        self._scores: dict[str, float] = {}
        self._withheld: list[str] = []
        self.last_report: Report | None = None

    @warns_once
    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._is_training, self._best = True, None
        if args.eval_strategy == "no" and not args.eval_on_start:
            warn(
                SetupWarning,
                "CaptionTrainerCallback scores when the Trainer evaluates, and eval_strategy is 'no'. Set "
                "eval_strategy='epoch' or 'steps', and give the Trainer an eval_dataset.",
            )
        # A wiring mistake shows now and not after an epoch.
        if self._sanity_check:
            with torch.random.fork_rng([args.device] if args.device.type == "cuda" else []):
                for rows in self._datasets.values():
                    self._collect("eval", [rows[0]], args, parts["model"], parts.get("processing_class"), True)
            if self._offload:
                offload_models()

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._is_training = False
        if args.load_best_model_at_end and state.best_model_checkpoint is not None:
            step = state.best_global_step
            epoch = next((entry.get("epoch") for entry in state.log_history if entry["step"] == step), None)
            self._best = epoch, step, state.best_model_checkpoint

    @warns_once
    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **parts: Any) -> None:
        """Score here, since ``on_evaluate`` may come after that of an ``EarlyStoppingCallback``."""
        stage = next((key.removesuffix(_SPEED_SUFFIX) for key in logs if key.endswith(_SPEED_SUFFIX)), "train")
        if stage == "train":
            return
        self._scores, self._withheld = {}, []
        if (found := self._rows_for(stage)) is None:
            return
        label = self._publisher.key(found[0].replace("_", "/", 1), self._prefix)
        scoring = self._collect(label, found[1], args, parts["model"], parts.get("processing_class"))
        # The state goes into every checkpoint. Under the class's own name, resuming would build the callback anew.
        state_key = self._publisher.key("caption_history", self._prefix, *self._plan.keys[:1])
        stored = state.stateful_callbacks.get(state_key)
        self._publisher.history = History.from_state_dict(stored) if stored else History()
        with scoring.abandoning_on_error(), loggers.open_boards(args, state) as boards:
            epoch, step, checkpoint = self._best or (state.epoch or 0, state.global_step, None)
            run = Run(
                epoch if epoch is None else round(epoch, 2 if round(epoch, 2) % 1 else None),
                step,
                "fit" if self._is_training else "validate" if stage.startswith("eval") else "test",
                partial(join, args.output_dir, "captions"),
                boards,
                state.is_world_process_zero,
                checkpoint,
            )
            self.last_report = self._publisher.publish(run, scoring)
            scalars, always_zero = self._publisher.scalars(scoring, self.last_report)
            watched = _watched_keys(args)
            scalars |= {key: 0.0 for key in always_zero if key.replace("/", "_") in watched}
            self._scores = {key.replace("/", "_"): value for key, value in scalars.items()}
            self._withheld = [key.replace("/", "_") for key in self._publisher.withheld(scoring, self.last_report)]
            unranked = [key.replace("/", "_") for key in self._publisher.never_ranked(label, self.last_report)]
            if self._is_training and watched & set(unranked):
                # With no score to beat, the latest pass is the best, and early stopping counts none.
                state.best_metric = None
            loggers.log_scalars(boards, self._scores)
        if self._offload:
            offload_models()
        state.stateful_callbacks[state_key] = self._publisher.history.state_dict()
        logs.update(self._scores)
        state.log_history[-1].update(self._scores)
        loggers.tell_earlier_callbacks(calling_trainer(), self, args, state, control, self._scores, parts)

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **parts: Any) -> None:
        # Some trainers log a copy of their result.
        metrics.update(self._scores)
        # The Trainer raises if its metric_for_best_model is missing, and never takes NaN for the best.
        metrics.update({key: torch.nan for key in self._withheld if key in _watched_keys(args)})

    def _rows_for(self, stage: str) -> tuple[str, Any] | None:
        """Return the start of the keys and the rows for an evaluation with this ``metric_key_prefix``."""
        for name in (stage, stage.removeprefix("eval_")):
            if name in self._datasets:
                return stage, self._datasets[name]
        if stage.startswith("eval_") and "eval" in self._datasets:
            # The Trainer has several sets and the callback one, which is scored along with the first.
            self._first_set = self._first_set or stage
            return ("eval", self._datasets["eval"]) if stage == self._first_set else None
        warn(
            SetupWarning,
            f"CaptionTrainerCallback has no rows for {stage!r}, and scores nothing there. Pass a mapping as dataset=, "
            f"such as {{'eval': rows, {stage!r}: other_rows}}.",
        )
        return None

    def _collect(
        self, label: str, rows: Any, args: Any, model: Any, processor: Any, is_rehearsal: bool = False
    ) -> ScoringPass:
        if not self._has_decoder and hasattr(processor, "batch_decode"):
            self._plan.reader.decoder = TokenDecoder(processor)
        ranks = Ranks(args.world_size, args.device)
        scoring = ScoringPass(self._plan, label, self._references, ranks, is_rehearsal=is_rehearsal)
        trainer = calling_trainer()
        is_sharded = sharding.is_sharded(model, trainer)
        inputs = None if self._generate else partial(self._model_inputs, model, processor)
        batches = RankBatches(rows, self._batch_size or args.per_device_eval_batch_size, ranks, inputs)
        with scoring.abandoning_on_error(), ExitStack() as stack:
            for module in model.modules():
                stack.callback(setattr, module, "training", module.training)
            model.eval()
            stack.enter_context(torch.no_grad())
            if is_sharded:
                stack.enter_context(sharding.ready_to_generate(model, trainer))
            captions: dict[str, Any] | None
            for batch in batches.deal(in_step=is_sharded):
                if is_sharded:
                    # The others wait within the model's collectives, where only the end of this process reaches them.
                    captions = self._captions(batch, args, model, args.device)
                else:
                    captions = self._captions_unless_failed(batch, args, model, ranks)
                if captions is not None and batch.is_own:
                    with ranks.holding_errors():
                        step = read_step(None, captions, _columns(batch.rows), "generate=")
                        ids = scoring.add(step, None, first_row=batch.start)
                        if self._publisher.table_rows and "wandb" in (args.report_to or ()):
                            scoring.previews.remember(ids, step.videos)
            ranks.raise_held_error()
        return scoring

    def _model_inputs(self, model: Any, processor: Any, rows: list[Row]) -> Mapping[str, Any]:
        if processor is None:
            raise ValueError("To generate captions, give the Trainer a processing_class, or the callback generate=.")
        return self._inputs(model, processor, rows)

    def _captions_unless_failed(self, batch: RowBatch, args: Any, model: Any, ranks: Ranks) -> dict[str, Any] | None:
        generate = partial(self._captions, batch, args, model, None)
        with ranks.holding_errors():
            if (captions := if_it_fits(generate)) is not None:
                return captions
            # The metrics' models have come to the device since the first batch.
            offload_models()
            return generate()
        return None

    def _captions(self, batch: RowBatch, args: Any, model: Any, device: torch.device | None) -> dict[str, Any]:
        rows = batch.rows
        if self._generate is not None:
            generated = self._generate(model, rows)
        else:
            generated = generation.generate(model, batch.inputs, args, self._generation, device)
        kind = next((kind for kind in ("video", "image") if rows[0].get(kind) is not None), None)
        media = None if kind is None else [row.get(kind) for row in rows]
        return {"videos": media, **(generated if isinstance(generated, Mapping) else {"captions": generated})}


def _columns(rows: list[Row]) -> dict[str, list[Any]]:
    return {name: [row[name] for row in rows] for name in ("id", "references") if name in rows[0]}


def _watched_keys(args: Any) -> set[str]:
    """The Trainer takes its ``metric_for_best_model`` with or without the prefix."""
    return {args.metric_for_best_model, f"eval_{args.metric_for_best_model}"}


def _check_rows(rows: Any, *, needs_ids: bool) -> None:
    if isinstance(rows, str) or not (hasattr(rows, "__len__") and hasattr(rows, "__getitem__")) or not len(rows):
        raise TypeError(f"dataset must be a list or a Dataset with a length and one or more rows, not {rows!r:.80}.")
    first = rows[0]
    if not isinstance(first, Mapping) or ("id" not in first and (needs_ids or other_ids(first))):
        found = f"the keys {list(first)}" if isinstance(first, Mapping) else f"a {type(first).__name__}"
        raise ValueError(f"Each row of dataset must be a dict with an 'id', but the first has {found}.")
