"""Metrics that are fitted to captions."""
