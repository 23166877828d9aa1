"""``python -m capmetrics_lightning`` is the ``capmetrics`` command."""

import gc

from capmetrics_lightning.cli.main import main


def run() -> None:
    """Run the command as a process of its own."""
    # Searching torch's objects for cycles, again and again and once more at exit, would add seconds to every run.
    gc.set_threshold(100_000)
    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
