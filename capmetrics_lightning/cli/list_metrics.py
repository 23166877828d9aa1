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
    from capmetrics_lightning.scoring.registry import metric_names

    listed, grid = {}, [["metric", "needs", "ready", "note"]]
    for name in metric_names():
        needs, ready, note = _describe(name)
        listed[name] = {"needs": needs, "ready": ready, "note": in_flags(note)}
        grid.append([name, ", ".join(needs) or "-", "yes" if ready else "no", in_flags(note)])
    if as_json:
        print_json("metrics", {"metrics": listed})
    else:
        print_table(grid, numeric=False)


def _describe(name: str) -> tuple[list[str], bool, str]:
    from capmetrics_lightning.metrics.function import FunctionMetric
    from capmetrics_lightning.scoring.registry import make_metric, metric_class

    try:
        kind = metric_class(name)
        # Only its parameters tell what a function reads.
        metric, (ready, note) = (make_metric(name), (True, "")) if kind is FunctionMetric else (kind, kind.readiness())
    except Exception as error:
        # One broken package must not hide the other metrics.
        return [], False, str(error)
    reads = {"references": metric.needs_references, "videos": metric.needs_videos, "events": metric.takes_events}
    return [what for what, is_read in reads.items() if is_read], ready, note
