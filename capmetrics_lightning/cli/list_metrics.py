"""``capmetrics list``."""

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.output import print_json
from capmetrics_lightning.cli.terminal import in_flags, print_table


@click.command("list")
@options.json_option
def list_metrics(as_json: bool) -> None:
    """List the metrics, what each needs, and whether it is ready here.

    Nothing is downloaded or built.
    """
    from capmetrics_lightning.cli.readiness import readiness
    from capmetrics_lightning.metrics.registry import METRICS, metric_class

    listed, grid = {}, [["metric", "needs", "ready", "note"]]
    for name in METRICS:
        kind = metric_class(name)
        needs = ["references"] * kind.needs_references + ["videos"] * kind.needs_videos + ["events"] * kind.takes_events
        ready, note = readiness(name)
        listed[name] = {"needs": needs, "ready": ready, "note": in_flags(note)}
        grid.append([name, ", ".join(needs) or "-", "yes" if ready else "no", in_flags(note)])
    if as_json:
        print_json("metrics", {"metrics": listed})
    else:
        print_table(grid, numeric=False)
