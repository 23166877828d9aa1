"""The loggers of a Hugging Face Trainer.

The Trainer calls them before its users' callbacks, so they have seen an evaluation's logs by the time that the scores
are added. So they are given the scores in a second step.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from capmetrics_lightning.evaluation.boards import Board, MLflowBoard, TensorBoard, WandbBoard
from capmetrics_lightning.evaluation.failures import warn_on_failure

SUPPORTED = ("wandb", "tensorboard", "mlflow")


@contextmanager
def open_boards(args: Any, state: Any) -> Iterator[list[Board]]:
    """Yield the boards that ``report_to`` names; none on other ranks than the first."""
    boards: list[Board] = []
    with ExitStack() as closing:
        for name in SUPPORTED if state.is_world_process_zero else ():
            if name in (args.report_to or ()):
                with warn_on_failure(f"reach {name}"):
                    boards.append(_board(name, args, state.global_step, closing))
        yield boards


def log_scalars(boards: list[Board], scores: Mapping[str, float]) -> None:
    """Log under the names that the Trainer gives its own values, such as ``eval/loss`` for ``eval_loss``."""
    grouped = {
        key.replace("_", "/", 1) if key.startswith(("eval_", "test_")) else f"train/{key}": value
        for key, value in scores.items()
    }
    for board in boards:
        with warn_on_failure("log the scores"):
            if isinstance(board, WandbBoard):
                board.log(grouped)
            elif isinstance(board, TensorBoard):
                for key, value in grouped.items():
                    board.writer().add_scalar(key, value, board.step)
            elif isinstance(board, MLflowBoard):
                client, run_id = board.run()
                for key, value in scores.items():
                    client.log_metric(run_id, key, value, step=board.step)


def tell_earlier_callbacks(
    trainer: Any, own: Any, args: Any, state: Any, control: Any, scores: Mapping[str, float], parts: Mapping[str, Any]
) -> None:
    """Send a log of the scores alone to the callbacks that come before ours, unless they have a board."""
    from transformers.integrations.integration_utils import get_reporting_integration_callbacks

    served = get_reporting_integration_callbacks([name for name in args.report_to or () if name in SUPPORTED])
    epoch = {} if state.epoch is None else {"epoch": state.epoch}
    listed = trainer.callback_handler.callbacks if trainer is not None else []
    for callback in listed[: listed.index(own)] if own in listed else ():
        if type(callback) not in served:
            with warn_on_failure(f"give the scores to {type(callback).__name__}"):
                callback.on_log(args, state, control, logs={**scores, **epoch}, **parts)


def _board(name: str, args: Any, step: int, closing: ExitStack) -> Board:
    if name == "wandb":
        import wandb

        run: Any = wandb.run

        def log(values: dict[str, Any]) -> None:
            run.log({**values, "train/global_step": step})

        return WandbBoard(lambda: run, log, lambda key, **table: log({key: wandb.Table(**table)}))
    if name == "mlflow":
        import mlflow

        active: Any = mlflow.active_run() or mlflow.last_active_run()
        return MLflowBoard(lambda: (mlflow.MlflowClient(), active.info.run_id), step)
    from torch.utils.tensorboard import SummaryWriter

    root = getattr(args, "logging_dir", None) or os.getenv("TENSORBOARD_LOGGING_DIR") or Path(args.output_dir, "runs")
    writer = closing.enter_context(SummaryWriter(f"{root}/captions"))
    return TensorBoard(lambda: writer, step)
