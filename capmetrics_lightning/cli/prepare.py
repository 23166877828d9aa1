"""``capmetrics prepare``."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.metric_choice import MetricChoice
from capmetrics_lightning.cli.runs import load_references
from capmetrics_lightning.cli.terminal import progress_bar, say
from capmetrics_lightning.support.escaping import printable
from capmetrics_lightning.support.warning_types import CacheWarning

_VIDEOS_A_STEP = 32


@contextmanager
def _cache_is_required(required: bool = True) -> Iterator[None]:
    """Scoring can do without a cache, but here it is the whole purpose."""
    with warnings.catch_warnings():
        if required:
            warnings.simplefilter("error", CacheWarning)
        yield


@click.group()
def prepare() -> None:
    """Build caches, frequency tables and video features ahead of a job.

    Caches go to the folder that CAPMETRICS_CACHE names, or else to the user's cache folder.
    """


@prepare.command()
def meteor() -> None:
    """Index METEOR's paraphrases and compile its aligner."""
    from capmetrics_lightning.metrics.counting import METEOR
    from capmetrics_lightning.support.disk_cache import cache_directory

    with _cache_is_required():
        METEOR().score(["a man rides a bike"], [["a guy is riding a bicycle"]])
    say(f"METEOR is ready; its caches are in {cache_directory()}.")


@prepare.command()
@click.argument("references", type=options.CAPTIONS, required=False)
@click.option("--output", "-o", type=options.OUTPUT_FILE, help="The table, for --set cider_d.frequencies=FILE.")
@options.tokenizer_option
@options.reference_options
def frequencies(references: Path | None, output: Path | None, tokenizer: str | None, **flags: Any) -> None:
    """Count CIDEr's document frequencies in REFERENCES.

    Without REFERENCES, it caches the table that frequencies=coco-val names.
    """
    if references is None and (tokenizer or any(flags.values())):
        raise click.UsageError("--tokenizer, --split and the names of fields go with REFERENCES.")
    if references is not None and output is None:
        raise click.UsageError("Name the table's file with --output.")
    options.check_outputs([output], [references])
    clips = None if references is None else load_references(references, flags)

    from capmetrics_lightning.metrics.lexical.frequencies import DocumentFrequencies
    from capmetrics_lightning.support.disk_cache import cache_directory

    with progress_bar() as progress, _cache_is_required(output is None):
        progress.add_task("counting", total=None)
        if clips is None:
            table = DocumentFrequencies.coco_val()
        else:
            table = DocumentFrequencies.build(clips, tokenizer=tokenizer or "auto")
    if output is not None:
        table.save(output)
    say(f"{len(table)} n-grams of {table.documents} clips are in {output or cache_directory()}.")


@prepare.command()
@click.argument("videos", type=options.INPUT_FOLDER)
@click.argument("references", type=options.CAPTIONS, required=False)
@click.option("--metrics", "-m", multiple=True, metavar="NAMES", help="Whose frames to encode; by default clip_score.")
@options.model_options
@options.reference_options
def features(videos: Path, references: Path | None, **flags: Any) -> None:
    """Encode the folder VIDEOS into --feature-cache.

    With REFERENCES, just their clips or timed events. Give the job the same --feature-cache, model and frame options.
    For a metric that hears, such as audiovisual, it also transcribes them.
    """
    if flags["feature_cache"] is None:
        raise click.UsageError("Name the folder for the features with --feature-cache.")
    known = None if references is None else load_references(references, flags)

    from capmetrics_lightning.encoders.video import VideoEncoder
    from capmetrics_lightning.video.errors import VideoError
    from capmetrics_lightning.video.folder import media_in
    from capmetrics_lightning.video.inputs import check_videos

    if known is None:
        if not (files := media_in(videos)):
            raise ValueError(f"The folder {videos} holds no videos, images or folders of frames.")
        clips = check_videos(files, [file.name for file in files], len(files))
    else:
        clips = check_videos(known.locate_videos(videos), list(known), len(known))
    built = options.take(MetricChoice, flags).build(default=["clip_score"])
    metrics: list[Any] = [metric for metric in built if isinstance(getattr(metric, "encoder", None), VideoEncoder)]
    if not metrics:
        raise ValueError(
            f"There is nothing to prepare: with these options, {', '.join(metric.name for metric in built)} would "
            "encode no frames. Name a metric that does with --metrics, and give it no features of your own."
        )
    unreadable: dict[int, VideoError] = {}
    with progress_bar() as progress, _cache_is_required():
        for metric in metrics:
            task = progress.add_task(printable(metric.name), total=len(clips))
            source = getattr(metric, "frame_source", metric.encoder)
            for start in range(0, len(clips), _VIDEOS_A_STEP):
                part = clips[start : start + _VIDEOS_A_STEP]
                results = source.encode_videos(part, metric.sampling, metric.device, keep_errors=True)
                unreadable |= {at: one for at, one in enumerate(results, start) if isinstance(one, VideoError)}
                progress.advance(task, len(part))
            if hasattr(metric, "general_pictures"):
                metric.general_pictures()
    say(f"The features of {len(clips) - len(unreadable)} clips are in {flags['feature_cache']}.")
    if unreadable:
        raise ValueError(f"{len(unreadable)} of {len(clips)} clips cannot be read. {unreadable[min(unreadable)]}")
