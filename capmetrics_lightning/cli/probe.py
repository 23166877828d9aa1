"""``capmetrics probe``."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.metric_choice import MetricChoice
from capmetrics_lightning.cli.output import Display, print_json
from capmetrics_lightning.cli.runs import load_references
from capmetrics_lightning.cli.terminal import progress_bar


@click.command()
@click.argument("references", type=options.CAPTIONS)
@options.metric_options
@click.option(
    "--kinds",
    metavar="NAMES",
    help="Some of swapped_roles, replaced_object, changed_count, changed_color, negation, repetition, shuffle and "
    "truncation, and for paragraphs invented_sentence, dropped_sentence, reordered_sentences and changed_detail, with "
    "commas between them. The default is all that suit the references.",
)
@click.option("--pairs", type=click.IntRange(1), default=200, show_default=True, help="The most pairs of each kind.")
@click.option(
    "--hold-out/--no-hold-out",
    default=True,
    help="Whether to take the intact caption out of the references (the default), which needs two or more a clip.",
)
@options.seed_option
@options.reference_options
@options.display_options
def probe(references: Path, **flags: Any) -> None:
    """Spoil references in known ways, and measure how often metrics prefer the intact caption.

    0.5 is chance. With --json, the pairs themselves are listed too.
    """
    display, by_id = options.take(Display, flags), load_references(references, flags)

    from capmetrics_lightning.analysis.probes import chosen_kinds, make_probes, probe_metrics

    named = None if flags["kinds"] is None else [kind.strip() for kind in flags["kinds"].split(",")]
    kinds = chosen_kinds(named, by_id)
    metrics = options.take(MetricChoice, flags).build()
    with progress_bar() as progress:
        task = progress.add_task("making probes", total=2)
        probes = make_probes(by_id, kinds=kinds, pairs=flags["pairs"], hold_out=flags["hold_out"], seed=flags["seed"])
        progress.update(task, description="scoring", advance=1)
        table = probe_metrics(probes, metrics, videos=by_id.locate_videos(flags["videos"]))
    made = Counter(probe.kind for probe in probes)
    counts = {kind: made[kind] for kind in kinds}
    if display.as_json:
        content = {
            "results": dict(table),
            "pairs": counts,
            "hold_out": flags["hold_out"],
            "seed": flags["seed"],
            "metrics": {metric.name: metric.settings for metric in metrics},
            "notes": table.notes,
            "probes": [{part: getattr(p, part) for part in ("kind", "id", "intact", "corrupted")} for p in probes],
        }
        print_json("probes", content)
        return
    grid = [[f"metric{display.scale}", *counts], ["pairs", *map(str, counts.values())]]
    grid += [[key, *(display.number(row.accuracy.get(kind)) for kind in counts)] for key, row in table.items()]
    display.print_grid(grid, table.notes)
