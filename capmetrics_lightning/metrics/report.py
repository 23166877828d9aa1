"""The module that the pickled reports of release 0.1 name."""

from capmetrics_lightning.scoring.report import Report, Statistics

__all__ = ["Report", "Statistics"]
