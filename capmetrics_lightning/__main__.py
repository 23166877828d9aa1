"""``python -m capmetrics_lightning`` is the ``capmetrics`` command."""

from capmetrics_lightning.cli.main import main

if __name__ == "__main__":
    main()
