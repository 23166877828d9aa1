"""``capmetrics upgrade``."""

from pathlib import Path

import click

from capmetrics_lightning.cli.terminal import say


@click.command()
@click.argument("checkpoint", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def upgrade(checkpoint: Path) -> None:
    """Rewrite a CHECKPOINT that holds metrics, rewards or callbacks of release 0.1, so that it loads.

    The original is kept as CHECKPOINT.original. Nothing that the file names is imported or run.
    """
    from capmetrics_lightning.upgrade.checkpoint import upgrade_checkpoint

    original, lost = upgrade_checkpoint(checkpoint)
    if original is None:
        say(f"{checkpoint} holds nothing of release 0.1, and is left as it is.")
    else:
        say(f"Upgraded {checkpoint}. The original is {original}.")
    if lost:
        say(f"A subclass of yours held internals that are gone: {', '.join(sorted(lost))}. Make that object anew.")
