"""``capmetrics fit``."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.metric_choice import MetricChoice
from capmetrics_lightning.cli.runs import load_references
from capmetrics_lightning.cli.terminal import errors_in_flags, progress_bar, say

if TYPE_CHECKING:
    from capmetrics_lightning.metrics.learned.training import Epoch

_FIT_OPTIONS = ("machine_captions", "videos", "epochs", "batch_size", "learning_rate", "seed")
_FLAGS = {rf"\b{name}=(?=[ .]|$)": f"--{name.replace('_', '-')}" for name in _FIT_OPTIONS}


@click.command()
@click.argument("metric")
@click.argument("references", type=options.CAPTIONS)
@click.option("--output", "-o", type=options.OUTPUT_FILE, required=True, help="For --set METRIC.weights=FILE.")
@click.option(
    "--machine-captions",
    type=options.CAPTIONS,
    multiple=True,
    help="A system's captions of the same clips, for a metric that learns from them. May be repeated.",
)
@options.videos_option
@click.option("--epochs", type=click.IntRange(1), help="By default the metric's own, as for the next two.")
@click.option("--batch-size", type=click.IntRange(2), help="Examples a step.")
@click.option("--learning-rate", type=click.FloatRange(0, min_open=True), help="Adam's rate in the first epoch.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Fixes all that is drawn.")
@options.model_options
@options.reference_options
def fit(metric: str, references: Path, output: Path, machine_captions: tuple[Path, ...], **flags: Any) -> None:
    """Train a learned metric on human captions, and save its weights.

    METRIC is a learned metric such as lceval, or module:name for one of your own.
    """
    from capmetrics_lightning.scoring.names import METRICS
    from capmetrics_lightning.scoring.registry import metric_class

    choice = options.take(MetricChoice, {**flags, "metrics": [metric]})
    if choice.names() != [metric] or not metric_class(metric).can_be_fitted:
        learned_names = ", ".join(name for name in METRICS if metric_class(name).can_be_fitted)
        raise click.UsageError(f"{metric!r} cannot be fitted. These can: {learned_names}.")
    options.check_outputs([output], [references, *machine_captions])
    if any(assignment.startswith(f"{metric}.weights=") for assignment in flags["assignments"]):
        raise click.UsageError(f"Fitting starts from a new network. Leave out --set {metric}.weights.")
    _check_folder_of(output)
    clips = load_references(references, flags)
    learned: Any = choice.build()[0]
    with progress_bar() as progress:
        task = progress.add_task("preparing examples", total=None)

        def show(epoch: "Epoch") -> None:
            progress.update(task, description=f"loss {epoch.loss:.4f}", completed=epoch.number, total=epoch.epochs)

        given = {**flags, "machine_captions": machine_captions or None}
        arguments = {name: given[name] for name in _FIT_OPTIONS if given[name] is not None}
        with errors_in_flags(_FLAGS):
            learned.fit(clips, on_epoch=show, **arguments)
    learned.save(output)
    if record := getattr(learned, "training_record", None):
        held_out = "" if record["held_out_loss"] is None else f", and {record['held_out_loss']:.4f} on held-out clips"
        say(
            f"Fitted {metric} on {record['clips']} clips. Epoch {record['kept_epoch']} of {record['epochs']} is kept: "
            f"its loss is {record['loss']:.4f}{held_out}."
        )
    assignments = [f"{metric}.weights={output}", *flags["assignments"]]
    use = ["--metrics", metric, *(word for assignment in assignments for word in ("--set", assignment))]
    say(f"Score with: {shlex.join(use)}")


def _check_folder_of(output: Path) -> None:
    """Hours of training must not end in a file that cannot be written."""
    nearest = next(folder for folder in Path(output).resolve().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise click.UsageError(f"Cannot write {output}: {nearest} is not a folder that you may write to.")
