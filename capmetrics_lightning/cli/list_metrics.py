"""``capmetrics list``."""

from typing import TYPE_CHECKING

import click

from capmetrics_lightning.cli import options
from capmetrics_lightning.cli.output import print_json
from capmetrics_lightning.cli.terminal import in_flags, print_table, say

if TYPE_CHECKING:
    from capmetrics_lightning.scoring.requirements import Readiness

_WIDTH = 100
_FIRST, _OTHERS, _LITERATURE = "Start here", "For other captions and questions", "Reproductions of the literature"
_RECOMMENDED = "bleu meteor rouge_l cider_d fidelity visual_fidelity detail siglip_score"
# None of these agrees better with people than a plain cosine, or it has not been shown to: docs/choosing-a-metric.md.
_REPRODUCTIONS = (
    "meteor_2005 rouge_n rouge_w rouge_s cider_plain bertscore smurf wmd wembsim spice clip_score ref_clip_score "
    "emscore emscore_ref pac_score video_pac_score vifidel tiger reo vilbertscore nneval lceval leic faier umic"
)
_GROUPS = dict.fromkeys(_RECOMMENDED.split(), _FIRST) | dict.fromkeys(_REPRODUCTIONS.split(), _LITERATURE)


@click.command("list")
@options.json_option
def list_metrics(as_json: bool) -> None:
    """List the metrics, what each needs, and whether it is ready here.

    Nothing is downloaded or built.
    """
    from capmetrics_lightning.scoring.registry import metric_names

    listed = {}
    grids = {group: [["metric", "needs", "status", "note"]] for group in (_FIRST, _OTHERS, _LITERATURE)}
    for name in metric_names():
        needs, (status, note) = _describe(name)
        group, note = _GROUPS.get(name, _OTHERS), in_flags(note)
        listed[name] = {"needs": needs, "ready": status == "ready", "status": status, "note": note, "group": group}
        grids[group].append([name, ", ".join(needs) or "-", status, note])
    if as_json:
        print_json("metrics", {"metrics": listed})
        return
    for group, grid in grids.items():
        say(group, bold=".+")
        print_table(grid, numeric=False, width=_WIDTH)
        say()


def _describe(name: str) -> tuple[list[str], "Readiness"]:
    from capmetrics_lightning.metrics.function import FunctionMetric
    from capmetrics_lightning.scoring.registry import make_metric, metric_class
    from capmetrics_lightning.scoring.requirements import Readiness

    try:
        kind = metric_class(name)
        # Only its parameters tell what a function reads.
        metric, found = (make_metric(name), Readiness("ready")) if kind is FunctionMetric else (kind, kind.readiness())
    except Exception as error:
        # One broken package must not hide the other metrics.
        return [], Readiness("broken", str(error))
    references = metric.needs_references and not metric.can_lack_references
    reads = {"references": references, "videos": metric.needs_videos, "events": metric.takes_events}
    return [what for what, is_read in reads.items() if is_read], found
