"""Metrics of meaning, over text alone."""
